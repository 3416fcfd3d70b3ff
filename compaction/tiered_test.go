package compaction_test

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/tidemark/tidemark/compaction"
)

type policyCase struct {
	Name   string
	Config struct {
		GoalBytes      int64 `json:"goal_bytes"`
		ScoreThreshold int   `json:"score_threshold"`
		TimeThreshold  int64 `json:"time_threshold_s"`
		MaxInputs      int   `json:"max_inputs"`
		MaxScore       int   `json:"max_score"`
	}
	Level     int
	SinceLast int64 `json:"seconds_since_last"`
	Rowsets   []compaction.Run
	Want      struct {
		Kind   string
		Inputs []int
	}
}

func TestPickLevelFollowsDoris(t *testing.T) {
	data, err := os.ReadFile("../../shared/testdata/binlog-policy-cases.json")
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("the policy cases are not beside the checkout")
	}
	var file struct{ Cases []policyCase }
	if err := errors.Join(err, json.Unmarshal(data, &file)); err != nil || len(file.Cases) != 60 {
		t.Fatalf("read %d cases, want 60: %v", len(file.Cases), err)
	}
	kinds := map[compaction.Kind]string{compaction.None: "none", compaction.Rewrite: "rewrite", compaction.Quick: "quick"}
	for _, c := range file.Cases {
		policy := compaction.Tiered{
			GoalBytes:      c.Config.GoalBytes,
			ScoreThreshold: c.Config.ScoreThreshold,
			TimeThreshold:  time.Duration(c.Config.TimeThreshold) * time.Second,
			MaxInputs:      c.Config.MaxInputs,
			MaxScore:       c.Config.MaxScore,
		}
		kind, inputs := policy.PickLevel(c.Rowsets, c.Level, time.Duration(c.SinceLast)*time.Second)
		if kinds[kind] != c.Want.Kind || !slices.Equal(inputs, c.Want.Inputs) {
			t.Errorf("%s: got %s %v, want %s %v", c.Name, kinds[kind], inputs, c.Want.Kind, c.Want.Inputs)
		}
	}
}

// level returns gapless runs of the given sizes, starting at version first.
func level(n int, first uint64, sizes ...int64) []compaction.Run {
	runs := make([]compaction.Run, len(sizes))
	for i, size := range sizes {
		runs[i] = compaction.Run{First: first + uint64(i), Last: first + uint64(i), Level: n, Bytes: size, Score: 1}
	}
	return runs
}

func TestPickLevelDefaultsAndLimitsTurnedOff(t *testing.T) {
	type tiered = compaction.Tiered
	const goal = 128 << 20
	small := func(count int) []compaction.Run { return level(0, 1, make([]int64, count)...) }
	for name, c := range map[string]struct {
		policy tiered
		runs   []compaction.Run
		idle   time.Duration
		kind   compaction.Kind
		inputs int
	}{
		"below every default":     {tiered{}, small(99), time.Hour - 1, compaction.None, 0},
		"default score":           {tiered{}, small(100), 0, compaction.Rewrite, 100},
		"default time":            {tiered{}, small(2), time.Hour, compaction.Rewrite, 2},
		"default size":            {tiered{}, level(0, 1, goal-1, 1), 0, compaction.Rewrite, 2},
		"default input cap":       {tiered{}, small(2001), 0, compaction.Rewrite, 2000},
		"score off":               {tiered{ScoreThreshold: -1}, small(100), 0, compaction.None, 0},
		"time off":                {tiered{TimeThreshold: -1}, small(2), time.Hour, compaction.None, 0},
		"size off":                {tiered{GoalBytes: -1}, level(0, 1, goal, goal), 0, compaction.None, 0},
		"caps off":                {tiered{MaxInputs: -1, MaxScore: -1}, small(2001), 0, compaction.Rewrite, 2001},
		"score cap":               {tiered{MaxScore: 3}, small(5), time.Hour, compaction.Rewrite, 3},
		"gap":                     {tiered{}, append(small(2), level(0, 4, 1)...), time.Hour, compaction.None, 0},
		"quick at the last level": {tiered{}, level(2, 0, 1, goal, 1), 0, compaction.Quick, 2},
		"a tie goes to the batch": {tiered{}, level(2, 0, 1, goal, 1, 1), time.Hour, compaction.Rewrite, 2},
		"no quick below the last": {tiered{MaxLevel: 3}, level(2, 0, 1, goal), 0, compaction.Rewrite, 2},
		"one level only":          {tiered{MaxLevel: -1}, level(0, 0, 1, goal), 0, compaction.Quick, 2},
	} {
		kind, inputs := c.policy.PickLevel(c.runs, c.runs[0].Level, c.idle)
		if kind != c.kind || len(inputs) != c.inputs {
			t.Errorf("%s: got kind %d with %d inputs, want %d with %d", name, kind, len(inputs), c.kind, c.inputs)
		}
	}
}

func TestPickLevelTakesTheRightRuns(t *testing.T) {
	const goal = 100
	policy := compaction.Tiered{GoalBytes: goal, ScoreThreshold: 5, MaxInputs: 4, MaxScore: 20}
	scored := func(runs []compaction.Run, scores ...int) []compaction.Run {
		for i, score := range scores {
			runs[i].Score = score
		}
		return runs
	}
	mixed := slices.Concat(level(2, 0, goal), level(1, 1, 60, 60), level(0, 3, 1, 1))
	for name, c := range map[string]struct {
		runs   []compaction.Run
		level  int
		idle   time.Duration
		kind   compaction.Kind
		inputs []int
	}{
		"an empty level":                      {level(0, 1, goal, goal), 1, time.Hour, compaction.None, nil},
		"one run is never rewritten":          {level(0, 1, 10*goal), 0, time.Hour, compaction.None, nil},
		"one byte short":                      {level(0, 1, goal-2, 1), 0, 0, compaction.None, nil},
		"only the level's own runs":           {mixed, 1, 0, compaction.Rewrite, []int{1, 2}},
		"other levels add no bytes":           {mixed, 0, 0, compaction.None, nil},
		"the oldest, up to the cap":           {level(0, 1, 30, 30, 30, 30, 30), 0, 0, compaction.Rewrite, []int{0, 1, 2, 3}},
		"runs past the cap add no bytes":      {level(0, 1, 1, 1, 1, 1, goal), 0, 0, compaction.None, nil},
		"files count towards the score":       {scored(level(1, 1, 1, 1), 4, 1), 1, 0, compaction.Rewrite, []int{0, 1}},
		"a heavy run is not skipped":          {scored(level(1, 1, 1, 1, 1, 1), 3, 3, 19, 1), 1, 0, compaction.Rewrite, []int{0, 1}},
		"the Base is never rewritten":         {level(2, 0, 1, 60, 60), 2, 0, compaction.Rewrite, []int{1, 2}},
		"the Base alone":                      {level(2, 0, goal), 2, time.Hour, compaction.None, nil},
		"no Base, no quick compaction":        {level(2, 1, goal, goal), 2, 0, compaction.Rewrite, []int{0, 1}},
		"a small run ends the finished ones":  {level(2, 0, 1, goal, goal, 1, goal), 2, 0, compaction.Quick, []int{0, 1, 2}},
		"a high score finishes a run":         {scored(level(2, 0, 1, 1), 1, 5), 2, 0, compaction.Quick, []int{0, 1}},
		"a heavier batch goes first":          {level(2, 0, 1, goal, 40, 40, 40), 2, 0, compaction.Rewrite, []int{2, 3, 4}},
		"the Base weighs 1 whatever it holds": {scored(level(2, 0, 1, goal, 40, 40, 40), 1000), 2, 0, compaction.Rewrite, []int{2, 3, 4}},
	} {
		if kind, inputs := policy.PickLevel(c.runs, c.level, c.idle); kind != c.kind || !slices.Equal(inputs, c.inputs) {
			t.Errorf("%s: got kind %d of %v, want %d of %v", name, kind, inputs, c.kind, c.inputs)
		}
	}
}
