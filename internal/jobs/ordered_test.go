package jobs_test

import (
	"encoding/binary"
	"slices"
	"testing"
	"time"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/jobs"
	"github.com/tidemark/tidemark/internal/shape"
)

// rowset returns a run of one sstable that holds those versions.
func rowset(level int, first, last uint64, bytes int64) shape.Run {
	sstable := &shape.SSTable{ID: first, Stamps: shape.Stamps{first, last}}
	sstable.Bytes, sstable.Entries = bytes, 1
	sstable.Bounds = base.Span{Lower: binary.BigEndian.AppendUint64(nil, first), Upper: base.Successor(binary.BigEndian.AppendUint64(nil, last))}
	return shape.Run{ID: first, Level: level, SSTables: []*shape.SSTable{sstable}}
}

// policy is Tiered, for an ordered family if it has needsFilter.
type policy struct {
	compaction.Tiered
	needsFilter func(first, last uint64) bool
}

func never(_, _ uint64) bool { return false }

func tieredPicker(t *testing.T, of policy) jobs.Picker {
	t.Helper()
	p, err := jobs.NewPicker(of.Tiered, 1<<20, of.needsFilter)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestOrderedSortsRunsAndLiftsWhatFillsAGap(t *testing.T) {
	runs := []shape.Run{rowset(1, 5, 6, 1), rowset(7, 20, 21, 1), rowset(0, 9, 9, 1), rowset(0, 3, 4, 1), rowset(0, 1, 2, 1), rowset(0, 7, 8, 1)}
	var got []uint64
	for _, run := range tieredPicker(t, policy{needsFilter: never}).Arrange(runs) {
		got = append(got, run.ID, uint64(run.Level))
	}
	if want := []uint64{1, 1, 3, 1, 5, 1, 7, 0, 9, 0, 20, 2}; !slices.Equal(got, want) {
		t.Errorf("first versions and levels are %v, want %v", got, want)
	}
}

func TestOrderedBacklogCountsOnlyRunsThatCanMerge(t *testing.T) {
	for stride, stalls := range map[uint64]bool{1: true, 2: false} {
		var runs []shape.Run
		for i := range uint64(500) {
			runs = append(runs, rowset(0, 1+i*stride, 1+i*stride, 1))
		}
		if backlog := tieredPicker(t, policy{needsFilter: never}).Backlog(runs); (backlog >= 1) != stalls || (backlog > 0) != stalls {
			t.Errorf("with a version in every %d, the backlog is %v", stride, backlog)
		}
	}
}

func TestTieredJobs(t *testing.T) {
	const goal, large = 1000, 400
	tiers := policy{Tiered: compaction.Tiered{GoalBytes: goal, ScoreThreshold: 3}}
	plain := policy{tiers.Tiered, never}
	marked := policy{tiers.Tiered, func(first, last uint64) bool { return first <= 2 && 2 <= last }}
	allMarked := policy{tiers.Tiered, func(_, _ uint64) bool { return true }}
	fewInputs := policy{compaction.Tiered{ScoreThreshold: 3, MaxInputs: 2}, never}
	lowScore := policy{Tiered: compaction.Tiered{ScoreThreshold: 3, MaxScore: 2}}
	threeLarge := []shape.Run{rowset(0, 1, 1, large), rowset(0, 2, 2, large), rowset(0, 3, 3, large)}
	type job struct {
		reason                   jobs.Reason
		level, linked, rewritten int
	}
	for name, c := range map[string]struct {
		policy policy
		runs   []shape.Run
		want   job
	}{
		"large sstables are linked": {plain, threeLarge, job{jobs.ReasonLevel, 1, 3, 0}},
		"unless they have marks":    {marked, threeLarge, job{jobs.ReasonLevel, 1, 2, 1}},
		"a stretch after a gap":     {plain, []shape.Run{rowset(0, 1, 1, 1), rowset(0, 3, 3, 1), rowset(0, 4, 4, 1), rowset(0, 5, 5, 1)}, job{jobs.ReasonLevel, 1, 0, 3}},
		"a level of lower score":    {plain, []shape.Run{rowset(1, 1, 1, goal), rowset(1, 2, 2, goal), rowset(0, 3, 3, 1), rowset(0, 4, 4, 1)}, job{jobs.ReasonLevel, 2, 2, 0}},
		"quick keeps marked files":  {marked, []shape.Run{rowset(2, 1, 1, 1), rowset(2, 2, 2, goal)}, job{jobs.ReasonQuick, 2, 2, 0}},
		"finished without a Base":   {allMarked, []shape.Run{rowset(2, 5, 5, goal), rowset(2, 6, 6, large)}, job{jobs.ReasonLevel, 2, 1, 1}},
		"finished behind a Base":    {allMarked, []shape.Run{rowset(2, 1, 1, 1), rowset(2, 2, 2, large), rowset(2, 3, 3, goal)}, job{jobs.ReasonLevel, 2, 0, 2}},
		"inputs capped below score": {fewInputs, threeLarge, job{jobs.ReasonLevel, 1, 0, 2}},
		"score capped below score":  {lowScore, threeLarge, job{jobs.ReasonLevel, 1, 0, 2}},
		"a cap is no trigger":       {fewInputs, threeLarge[:2], job{}},
		"quick on plain keys":       {tiers, []shape.Run{rowset(2, 5, 6, 1), rowset(2, 1, 2, goal)}, job{jobs.ReasonQuick, 2, 2, 0}},
		"shared keys are merged":    {tiers, []shape.Run{rowset(2, 1, 5, 1), rowset(2, 2, 6, goal)}, job{jobs.ReasonLevel, 2, 0, 2}},
	} {
		var got job
		if j, _ := tieredPicker(t, c.policy).Due(jobs.Family{Runs: c.runs, SinceLast: func(int) time.Duration { return 0 }}); j != nil {
			got = job{j.Reason, j.Into.Level, len(j.Links), len(j.Rewritten())}
		}
		if got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
