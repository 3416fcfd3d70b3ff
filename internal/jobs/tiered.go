package jobs

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/shape"
)

// minBacklogRuns keeps a low score threshold from stalling writers at every flush.
const minBacklogRuns = 8

// tiered applies compaction.Tiered to a plain family, where a run's place in age stands for its positions.
type tiered struct {
	policy    compaction.Tiered
	isOrdered bool
}

func (t tiered) maxLevel() int { return max(cmp.Or(t.policy.MaxLevel, base.DefaultMaxLevel), 0) }

// goalBytes is the size of a finished run, also where size triggers no merge.
func (t tiered) goalBytes() int64 { return cmp.Or(max(t.policy.GoalBytes, 0), base.DefaultGoalBytes) }

func (t tiered) Layout() Layout {
	return Layout{SSTableBytes: max(min(t.goalBytes(), base.DefaultGoalBytes)/2, 1), Ordered: t.isOrdered}
}

func (tiered) Arrange(runs []shape.Run) []shape.Run { return runs }

func (t tiered) Backlog(runs []shape.Run) float64 {
	threshold := cmp.Or(t.policy.ScoreThreshold, base.DefaultScoreThreshold)
	if threshold < 0 {
		return 0
	}
	return float64(runsAtLevel0(runs))/2/float64(max(threshold, minBacklogRuns)) - 1
}

func (t tiered) Manual(f Family, pending func(*shape.SSTable) bool) *Job {
	return mergeToBottom(f.Runs, pending, t.maxLevel())
}

func (t tiered) Due(f Family) (*Job, time.Duration) {
	described := t.describe(f.Runs, func(i int) (first, last uint64) { return uint64(i), uint64(i) })
	return t.pickStretch(f, described, 0, func(input) bool { return f.MustFilter })
}

func (t tiered) describe(runs []shape.Run, positions func(i int) (first, last uint64)) []compaction.Run {
	described := make([]compaction.Run, len(runs))
	for i, run := range runs {
		first, last := positions(i)
		described[i] = compaction.Run{First: first, Last: last, Level: min(run.Level, t.maxLevel()), Bytes: run.Bytes(), Score: run.Score()}
	}
	return described
}

// pickStretch applies the rule to runs with no gap between them, which start at f.Runs[offset].
// It tries their levels from the highest score down.
func (t tiered) pickStretch(f Family, stretch []compaction.Run, offset int, mustRewrite func(input) bool) (job *Job, later time.Duration) {
	scores := map[int]int{}
	for _, run := range stretch {
		if run.First == 0 && run.Level == t.maxLevel() {
			run.Score = 1 // The Base.
		}
		scores[run.Level] += run.Score
	}
	byScore := func(a, b int) int { return cmp.Or(scores[b]-scores[a], a-b) }
	for _, level := range slices.SortedFunc(maps.Keys(scores), byScore) {
		kind, picked := t.policyAt(scores[level]).PickLevel(stretch, level, f.SinceLast(level))
		if kind != compaction.None {
			from := offset + picked[0]
			job = &Job{FromLevel: level, Older: f.Runs[:from]}
			t.fill(job, kind, f.Runs[from:from+len(picked)], mustRewrite)
			return job, 0
		}
		wait := cmp.Or(t.policy.TimeThreshold, base.DefaultTimeThreshold) - f.SinceLast(level)
		if wait > 0 && scores[level] > 1 {
			later = Sooner(later, wait)
		}
	}
	return nil, later
}

// policyAt returns the policy for a level with that score. Once the level has reached the threshold,
// a batch that is as large as the caps allow is due: caps below the threshold would otherwise keep it waiting.
func (t tiered) policyAt(score int) compaction.Tiered {
	p := t.policy
	threshold := cmp.Or(p.ScoreThreshold, base.DefaultScoreThreshold)
	if score < threshold {
		return p
	}
	for _, limit := range []int{cmp.Or(p.MaxInputs, base.DefaultMaxInputs), cmp.Or(p.MaxScore, base.DefaultMaxScore)} {
		if limit > 1 {
			threshold = min(threshold, limit)
		}
	}
	p.ScoreThreshold = threshold
	return p
}

// fill plans a job on inputs. Quick becomes a rewrite if they really share keys.
func (t tiered) fill(job *Job, kind compaction.Kind, inputs []shape.Run, mustRewrite func(input) bool) {
	job.Into = shape.Run{ID: inputs[0].ID, Level: max(min(job.FromLevel+1, t.maxLevel()), inputs[0].Level)}
	if sstables := shape.SSTables(inputs); kind == compaction.Quick && len(clusters(inputs)) == len(sstables) {
		job.Reason, job.Links, job.Into.Overlapping = ReasonQuick, sstables, true
		return
	}
	job.Reason = ReasonLevel
	job.plan(inputs, t.Layout(), mustRewrite)
}

// Sooner returns the shorter of two waits, where 0 is for ever.
func Sooner(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}
