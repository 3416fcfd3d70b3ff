package compaction_test

import (
	"fmt"
	"testing"

	"github.com/tidemark/tidemark/compaction"
)

// run returns a run of one sstable that spans all keys.
func run(level int, era uint64, bytes int64) compaction.LeveledRun {
	return compaction.LeveledRun{Level: level, Era: era, SSTables: []compaction.SSTable{{Bytes: bytes}}}
}

func TestLeveledSteps(t *testing.T) {
	const mib = 1 << 20
	type runs = []compaction.LeveledRun
	plain, eras := compaction.Leveled{L0Runs: 2}, compaction.Leveled{L0Runs: 2, Eras: true}
	for name, c := range map[string]struct {
		policy compaction.Leveled
		runs   runs
		want   string
	}{
		"nothing is due":             {plain, runs{run(1, 0, mib), run(0, 0, mib)}, "nothing"},
		"level 0 joins level 1":      {plain, runs{run(1, 0, mib), run(0, 0, mib), run(0, 0, mib)}, "[0 1 2] to level 1"},
		"level 1 is over its size":   {plain, runs{run(2, 0, mib), run(1, 0, 129*mib)}, "[0 1] to level 2"},
		"small runs join each other": {plain, runs{run(1, 0, mib), run(0, 0, 900), run(0, 0, 500)}, "[1 2] to level 0"},
		"but not a much larger one":  {plain, runs{run(1, 0, mib), run(0, 0, 9000), run(0, 0, 500)}, "nothing"},
		"unless they are too many":   {plain, runs{run(1, 0, mib), run(0, 0, 27_000), run(0, 0, 9000), run(0, 0, 2000), run(0, 0, 500)}, "[3 4] to level 0"},
		"a sixth is sealed":          {eras, runs{run(1, 4, 50*mib), run(1, 0, 9*mib), run(0, 0, mib)}, "[1 2] to era 5"},
		"a sealed era becomes a run": {eras, runs{run(1, 4, 90*mib), run(1, 5, 9*mib), run(0, 5, mib)}, "[1 2] to level 1"},
		"no era takes younger data":  {eras, runs{run(1, 4, 90*mib), run(0, 0, mib), run(0, 0, mib)}, "[1 2] to level 1"},
		"small eras are joined":      {eras, runs{run(1, 1, 5*mib), run(1, 2, 5*mib), run(1, 3, 90*mib)}, "[1] to era 1"},
		"eras stay without Eras":     {plain, runs{run(1, 1, 5*mib), run(1, 2, 5*mib), run(1, 3, 90*mib)}, "nothing"},
	} {
		got := "nothing"
		if step, due := c.policy.Pick(c.runs); due {
			var inputs []int
			for _, in := range step.Inputs {
				inputs = append(inputs, in.Run)
			}
			got = fmt.Sprint(inputs, " to level ", step.Level)
			if step.Era != 0 {
				got = fmt.Sprint(inputs, " to era ", step.Era)
			}
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

// It plays the policy on sizes alone: a family that grows a thousandfold, and then keeps its size.
func TestErasStayFewAndASteadyFamilyIsMergedOnce(t *testing.T) {
	const flushBytes, growingFlushes = 4 << 20, 1000
	policy := compaction.Leveled{Eras: true, L1Bytes: 1 << 40, L0Runs: 1000}
	var runs []compaction.LeveledRun
	var total, rewritten int64
	for flush := range 4 * growingFlushes {
		if flush == 3*growingFlushes {
			rewritten = 0
		}
		runs = append(runs, run(0, 0, flushBytes))
		total += flushBytes
		for total-runs[0].SSTables[0].Bytes >= growingFlushes*flushBytes {
			total -= runs[0].SSTables[0].Bytes
			runs = runs[1:]
		}
		for step, due := policy.Pick(runs); due; step, due = policy.Pick(runs) {
			from, to := step.Inputs[0].Run, step.Inputs[len(step.Inputs)-1].Run+1
			merged := run(step.Level, runs[from].Era, 0)
			for i := from; i < to; i++ {
				merged.SSTables[0].Bytes += runs[i].SSTables[0].Bytes
				runs[i].Era = step.Era
			}
			if step.Era == 0 {
				rewritten += merged.SSTables[0].Bytes
				runs = append(append(runs[:from:from], merged), runs[to:]...)
			}
		}
		sealed := 0
		for sealed < len(runs) && runs[sealed].Era != 0 {
			sealed++
		}
		if sealed > 9 || flush > 20 && sealed < 4 {
			t.Fatalf("after %d flushes there are %d eras", flush, sealed)
		}
	}
	if rewritten > growingFlushes*flushBytes*12/10 {
		t.Errorf("in steady service, %d flushed bytes were rewritten as %d", int64(growingFlushes*flushBytes), rewritten)
	}
}
