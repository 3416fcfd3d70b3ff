package commit

import (
	"sync"
	"sync/atomic"

	"github.com/tidemark/tidemark/internal/batch"
	"github.com/tidemark/tidemark/internal/views"
)

const (
	// MaxHistoryBytes is how much history is kept for a transaction. One that needs more is ended.
	MaxHistoryBytes = 64 << 20
	// entryBytes is what an entry takes beside its writes.
	entryBytes = 64
)

// history is the keys that were written since the oldest open transaction began. Its entries link from
// old to new and only transactions point to old ones, so the collector frees what none of them needs.
type history struct {
	views *views.Set
	open  atomic.Int32 // All that a writer looks at while there is no transaction.

	mu             sync.Mutex // It comes after Committer.mu, and before the views' lock.
	oldest, newest *Txn
	last           *entry // nil while no transaction is open.
	bytes          int64  // Of all entries ever.
}

// entry is the writes that became visible in one step.
type entry struct {
	seq    uint64 // A moment at or after it shows them.
	writes []byte // In the format of package batch, without values.
	next   atomic.Pointer[entry]
}

// begin counts the transaction before it takes its moment, and a writer publishes before it looks at the
// count. So each write is in the moment, or else in the history.
func (h *history) begin(t *Txn) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.open.Add(1)
	h.views.Pin(&t.pin)
	if h.newest == nil {
		h.oldest, h.last = t, new(entry)
	} else {
		h.newest.newer = t
	}
	t.older = h.newest
	h.newest = t
	t.bytesAtBegin = h.bytes
	t.checked.Store(h.last)
}

func (h *history) end(t *Txn) {
	if t.checked.Load() == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if t.checked.Load() != nil {
		h.remove(t, errEnded)
	}
}

func (h *history) endAll(cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for h.oldest != nil {
		h.remove(h.oldest, cause)
	}
}

// remove needs h.mu.
func (h *history) remove(t *Txn, cause error) {
	t.cause = cause
	t.checked.Store(nil)
	h.views.Unpin(&t.pin)
	if t.older == nil {
		h.oldest = t.newer
	} else {
		t.older.newer = t.newer
	}
	if t.newer == nil {
		h.newest = t.older
	} else {
		t.newer.older = t.older
	}
	t.older, t.newer = nil, nil
	if h.open.Add(-1) == 0 {
		h.last = nil
	}
}

// add keeps the keys of some writes that have been published. It needs Committer.mu.
func (h *history) add(seq uint64, writes []byte) {
	if h.open.Load() == 0 || len(writes) == 0 {
		return
	}
	added := &entry{seq: seq, writes: withoutValues(writes)}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.bytes += int64(entryBytes + len(added.writes))
	for h.oldest != nil && h.bytes-h.oldest.bytesAtBegin > MaxHistoryBytes {
		h.remove(h.oldest, errTooOld)
	}
	if h.last != nil {
		h.last.next.Store(added)
		h.last = added
	}
}

// withoutValues stops once it has more than any transaction may keep.
func withoutValues(writes []byte) []byte {
	keys := make([]byte, 0, min(len(writes), 64))
	var op batch.Op
	for len(writes) > 0 && len(keys) <= MaxHistoryBytes {
		writes, _ = op.Decode(writes) // They were encoded here.
		if op.Kind != batch.KindDeleteRange {
			op.Value = nil
		}
		keys = batch.Append(keys, op.Kind, op.Family, op.Key, op.Value)
	}
	return keys
}
