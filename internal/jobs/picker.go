// Package jobs turns a policy's verdict and a family's garbage into jobs: plain values that say which
// sstables to merge, link or drop. It is pure: no locks, no files and no clock.
//
// A family runs one job at a time, so a job's inputs and the runs older than them stay as they are
// while it runs. Only new runs can appear.
package jobs

import (
	"time"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/shape"
)

// Family is what a picker knows of a family.
type Family struct {
	Runs     []shape.Run // Oldest first.
	TideMark uint64
	// MustFilter is set for a family with a filter. An sstable that was only moved might never meet it,
	// and so is rewritten.
	MustFilter bool
	// ShortOfRoom keeps the jobs that collect garbage as small as they can be.
	ShortOfRoom bool
	// SinceLast gives the time since a level was last compacted.
	SinceLast func(level int) time.Duration
}

// Layout says how a family's entries are cut into sstables.
type Layout struct {
	SSTableBytes int64
	// Ordered sstables are cut only between positions, and a gap in the positions starts a new run.
	Ordered bool
}

// linkBytes is the size from which an sstable is better linked than merged with its neighbours.
func (l Layout) linkBytes() int64 { return l.SSTableBytes / base.SmallSSTableShare }

// Picker is a policy with its defaults filled in.
type Picker interface {
	Layout() Layout
	// Due returns the job that the policy asks for. If there is none, it says how long until time alone
	// could make one due, or 0.
	Due(f Family) (*Job, time.Duration)
	// Manual returns the next job that takes pending sstables through the filter, or nil if none is left.
	Manual(f Family, pending func(*shape.SSTable) bool) *Job
	// Backlog says how far compaction is behind: at 0 or less writers go freely, and at 1 they wait.
	Backlog(runs []shape.Run) float64
	// Arrange restores the policy's order in runs, which it may change, after an edit.
	Arrange(runs []shape.Run) []shape.Run
}

// NewPicker returns the picker for a policy. memtableBytes scales its defaults. needsFilter is nil unless
// the family is ordered.
func NewPicker(policy compaction.Policy, memtableBytes int64, needsFilter func(first, last uint64) bool) (Picker, error) {
	switch p := policy.(type) {
	case nil:
		return NewPicker(compaction.Leveled{}, memtableBytes, needsFilter)
	case compaction.Leveled:
		if needsFilter != nil {
			return nil, base.Invalid("an ordered family needs the policy compaction.Tiered")
		}
		p.L0Runs, p.L1Bytes, p.TableBytes = base.LeveledDefaults(p.L0Runs, p.L1Bytes, p.TableBytes, memtableBytes)
		return leveled{p}, nil
	case compaction.Tiered:
		if needsFilter != nil {
			return ordered{tiered{policy: p, isOrdered: true}, needsFilter}, nil
		}
		return tiered{policy: p}, nil
	case *compaction.Leveled:
		if p != nil {
			return NewPicker(*p, memtableBytes, needsFilter)
		}
	case *compaction.Tiered:
		if p != nil {
			return NewPicker(*p, memtableBytes, needsFilter)
		}
	}
	return nil, base.Invalid("a policy of type %T: give a compaction.Leveled or compaction.Tiered value", policy)
}

// runsAtLevel0 counts the newest runs that are at level 0.
func runsAtLevel0(runs []shape.Run) (count int) {
	for count < len(runs) && runs[len(runs)-1-count].Level == 0 {
		count++
	}
	return count
}
