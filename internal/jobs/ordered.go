package jobs

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/internal/shape"
)

// ordered is the tiered policy for a family whose keys are written once, and whose stamps are positions.
// Its runs share no key, so they are kept in order of position whatever order they came in, and no run
// spans a gap.
type ordered struct {
	tiered
	needsFilter func(first, last uint64) bool
}

// Arrange sorts the runs by position, and gives each at least the level of its newer neighbour:
// alone at a lower level, a run that filled a gap would never be picked.
func (o ordered) Arrange(runs []shape.Run) []shape.Run {
	slices.SortFunc(runs, func(a, b shape.Run) int { return cmp.Compare(a.FirstPosition(), b.FirstPosition()) })
	for i := len(runs) - 1; i >= 0; i-- {
		runs[i].Level = min(runs[i].Level, o.maxLevel()) // It may come from a replica with more levels.
		if i+1 < len(runs) && adjoin(runs[i], runs[i+1]) {
			runs[i].Level = max(runs[i].Level, runs[i+1].Level)
		}
	}
	return runs
}

func adjoin(older, newer shape.Run) bool { return older.LastPosition()+1 == newer.FirstPosition() }

// Backlog is that of the worst stretch. Runs that gaps keep apart must not hold up writers, who
// alone can fill the gaps.
func (o ordered) Backlog(runs []shape.Run) (worst float64) {
	for from, to := range stretches(runs) {
		worst = max(worst, o.tiered.Backlog(runs[from:to]))
	}
	return worst
}

// stretches yields the ranges of indexes of runs with no gap between them.
func stretches(runs []shape.Run) iter.Seq2[int, int] {
	return func(yield func(from, to int) bool) {
		for from, to := 0, 1; from < len(runs); from, to = to, to+1 {
			for to < len(runs) && adjoin(runs[to-1], runs[to]) {
				to++
			}
			if !yield(from, to) {
				return
			}
		}
	}
}

// Manual rewrites each run in place, since merging them could span a gap.
func (o ordered) Manual(f Family, pending func(*shape.SSTable) bool) *Job {
	for i := range f.Runs {
		if job := mergeToBottom(f.Runs[i:i+1], pending, 0); job != nil {
			return job
		}
	}
	return nil
}

func (o ordered) Due(f Family) (job *Job, later time.Duration) {
	described := o.describe(f.Runs, func(i int) (first, last uint64) { return f.Runs[i].FirstPosition(), f.Runs[i].LastPosition() })
	if len(described) > 0 && described[0].First <= max(f.TideMark, 1) {
		described[0].First = 0 // It holds the start of the family.
	}
	for from, to := range stretches(f.Runs) {
		if to-from == 1 {
			continue
		}
		job, wait := o.pickStretch(f, described[from:to], from, o.mustFilter(described[from:to]))
		if job != nil {
			return job, 0
		}
		later = Sooner(later, wait)
	}
	return nil, later
}

// mustFilter returns the test of which of a stretch's sstables a merge must rewrite for the filter's sake.
// Without a Base, finished runs are inputs of every merge at the last level. needsFilter may go on saying
// yes after the filter has run, so those runs are spared, or each merge would copy the whole stretch again.
func (o ordered) mustFilter(stretch []compaction.Run) func(input) bool {
	var spared uint64 // The last position of the newest finished run.
	for _, run := range stretch {
		if stretch[0].First != 0 && run.Level == o.maxLevel() && run.Bytes >= o.goalBytes() {
			spared = run.Last
		}
	}
	return func(in input) bool {
		return in.Stamps.Newest() > spared && o.needsFilter(in.Stamps.Oldest(), in.Stamps.Newest())
	}
}
