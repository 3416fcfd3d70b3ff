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
	iterated atomic.Bool // Since the last freeze.

	// Guarded by Committer.mu.
	memtable    *views.Memtable // nil until the first write since the last freeze.
	unpublished bool
	lastSeq     uint64 // Of the last write to one key.
	// What the last memtable says of the next: when it was frozen, its size, and whether it was iterated.
	frozenAt    uint64
	frozenKeys  int
	wasIterated bool
}

// WatchForDeletes asks for one more call of OnDelete. It reports whether deletes may have passed without one.
func (t *Target) WatchForDeletes() (missed bool) { return !t.watching.Swap(true) }

func (t *Target) noteDelete() {
	if t.watching.Load() {
		t.watching.Store(false)
		t.OnDelete()
	}
}

// NoteIterator has writers keep the family's memtables sorted for a while, so that the next iterator need not.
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
