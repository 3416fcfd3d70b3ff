package jobs

import (
	"slices"
	"time"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/shape"
)

// leveled turns the steps of compaction.Leveled into jobs.
type leveled struct{ policy compaction.Leveled }

func (l leveled) Layout() Layout { return Layout{SSTableBytes: l.policy.TableBytes} }

func (leveled) Arrange(runs []shape.Run) []shape.Run { return runs }

func (l leveled) Backlog(runs []shape.Run) float64 {
	return float64(runsAtLevel0(runs))/3/float64(l.policy.L0Runs) - 1
}

func (l leveled) Due(f Family) (*Job, time.Duration) {
	step, due := l.policy.Pick(describeLeveled(f.Runs))
	if !due {
		return nil, 0
	}
	var inputs []shape.Run
	for _, in := range step.Inputs {
		run := f.Runs[in.Run]
		run.SSTables = run.SSTables[in.From:in.To]
		inputs = append(inputs, run)
	}
	if step.Era != 0 {
		return &Job{Reason: ReasonSeal, Seals: inputs, Into: shape.Run{Era: step.Era, Level: inputs[0].Level}}, 0
	}
	oldest := f.Runs[step.Inputs[0].Run]
	job := &Job{
		Reason: ReasonLevel, FromLevel: inputs[len(inputs)-1].Level,
		Into: shape.Run{Level: step.Level, Era: oldest.Era}, Older: f.Runs[:step.Inputs[0].Run],
	}
	staysAtItsLevel := oldest.Level == step.Level
	if staysAtItsLevel || len(inputs[0].SSTables) == len(oldest.SSTables) {
		job.Into.ID = oldest.ID
	}
	job.plan(inputs, l.Layout(), func(in input) bool { return f.MustFilter && (in.run > 0 || !staysAtItsLevel) })
	return job, 0
}

func describeLeveled(runs []shape.Run) []compaction.LeveledRun {
	described := make([]compaction.LeveledRun, len(runs))
	for i, run := range runs {
		sstables := make([]compaction.SSTable, len(run.SSTables))
		for j, t := range run.SSTables {
			sstables[j] = compaction.SSTable{Lower: t.Bounds.Lower, Upper: t.Bounds.Upper, Bytes: t.Bytes}
		}
		described[i] = compaction.LeveledRun{Level: run.Level, Era: run.Era, SSTables: sstables}
	}
	return described
}

// Manual keeps eras apart: it purges the sealed ones in place, oldest first, so that the deletes in newer
// ones have nothing left to hide. Then it merges the open runs.
func (l leveled) Manual(f Family, pending func(*shape.SSTable) bool) *Job {
	open := 0
	for ; l.policy.Eras && open < len(f.Runs) && f.Runs[open].Era != 0; open++ {
		if from := slices.IndexFunc(f.Runs[open].SSTables, pending); from >= 0 {
			job := inPlace(f, l.Layout(), open, from, pending)
			job.Reason, job.Purges = ReasonManual, true
			return job
		}
	}
	level, size := 1, float64(shape.Bytes(shape.SSTables(f.Runs[open:])))
	for size > base.LevelBytes(l.policy.L1Bytes, level) {
		level++
	}
	job := mergeToBottom(f.Runs[open:], pending, level)
	if job != nil && open > 0 {
		job.Older, job.Purges = f.Runs[:open], true
	}
	return job
}
