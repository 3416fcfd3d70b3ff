package commit

import (
	"sync/atomic"

	"github.com/tidemark/tidemark/internal/budget"
	"github.com/tidemark/tidemark/internal/views"
	"github.com/tidemark/tidemark/sstable"
)

// Target is a family as the committer knows it. Its exported fields are set once.
type Target struct {
	ID   uint32
	Name string
	Slot *views.Slot
	// Compaction is what its writers wait for when it has too many runs.
	Compaction budget.Work
	// Join is the memtable's option. It may be nil.
	Join func(key []byte, parts [][]byte, kind sstable.Kind) ([]byte, bool)
	// OnDelete is called, under the committer's lock, at the first delete since WatchForDeletes.
	OnDelete func()

	watching atomic.Bool
	iterated atomic.Bool // Since a writer last counted it.

	// Guarded by Committer.mu.
	memtable    *views.Memtable // nil until the first write since the last freeze.
	unpublished bool
	lastSeq     uint64 // Of the last write to one key.
	iterations  int    // How often an iterator came between two writes since the last freeze, up to minIterations.
	// What the last memtable says of the next: when it was frozen, its size, and its iterations.
	frozenAt         uint64
	frozenKeys       int
	frozenIterations int
}

// WatchForDeletes asks for one more call of OnDelete. It reports whether deletes may have passed without one.
func (t *Target) WatchForDeletes() (missed bool) { return !t.watching.Swap(true) }

func (t *Target) noteDelete() {
	if t.watching.Load() {
		t.watching.Store(false)
		t.OnDelete()
	}
}

// minIterations is 2, since one scan is no sign that another will follow.
const minIterations = 2

// isIteratedBetweenWrites reports whether writers should keep the memtable sorted, so that the next iterator
// need not sort it. It needs Committer.mu.
func (t *Target) isIteratedBetweenWrites() bool {
	if t.iterations < minIterations && t.iterated.Load() {
		t.iterated.Store(false)
		t.iterations++
	}
	return t.frozenIterations+t.iterations >= minIterations
}

// NoteIterator says that an iterator was made.
func (t *Target) NoteIterator() {
	if !t.iterated.Load() {
		t.iterated.Store(true)
	}
}

func slotsOf(targets []*Target) []*views.Slot {
	slots := make([]*views.Slot, len(targets))
	for i, t := range targets {
		slots[i] = t.Slot
	}
	return slots
}
