package memtable

import (
	"slices"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/sstable"
)

const (
	seekWindow = 12
	maxWindow  = 384
)

// Iter walks the keys of a view, in either direction. A move reports whether it found a key, and Next,
// Prev, Key and Parts need one. It stops at every key that has parts, and at some that have none: deleted
// keys, and those written after its sequence number. It is not safe for concurrent use.
type Iter struct {
	view   View
	seq    uint64
	window []item // The tree has no cursor, so keys are copied out of it, ascending.
	at     int
}

// NewIter returns an iterator over the writes at or before seq. SeekGE(nil) moves it to the first key.
func (v View) NewIter(seq uint64) *Iter {
	if m := v.memtable; m != nil {
		m.order.mu.Lock()
		defer m.order.mu.Unlock()
		m.catchUp()
	}
	return &Iter{view: v, seq: seq}
}

// SeekGE moves to the first key at or after key.
func (it *Iter) SeekGE(key []byte) bool { return it.load(atOrAfter, key, seekWindow) }

// SeekLT moves to the last key before key.
func (it *Iter) SeekLT(key []byte) bool { return it.load(before, key, seekWindow) }

// Last moves to the last key.
func (it *Iter) Last() bool { return it.load(fromLast, nil, seekWindow) }

// Next moves to the next key.
func (it *Iter) Next() bool {
	if span, ok := it.emptied(); ok {
		return span.Upper != nil && it.SeekGE(span.Upper)
	}
	if it.at+1 == len(it.window) {
		return it.load(after, it.Key(), 2*len(it.window))
	}
	it.at++
	return true
}

// Prev moves to the previous key.
func (it *Iter) Prev() bool {
	if span, ok := it.emptied(); ok {
		return it.SeekLT(span.Lower)
	}
	if it.at == 0 {
		return it.load(before, it.Key(), 2*len(it.window))
	}
	it.at--
	return true
}

func (it *Iter) load(from scan, key []byte, size int) bool {
	if it.view.memtable == nil {
		return false
	}
	size = min(size, maxWindow)
	buffer := slices.Grow(it.window[:0], size)
	it.window = buffer[:len(it.view.memtable.fill(buffer[:0:size], from, key))]
	it.at = 0
	if from == before || from == fromLast {
		slices.Reverse(it.window)
		it.at = len(it.window) - 1
	}
	return len(it.window) > 0
}

// Key returns the current key.
func (it *Iter) Key() []byte { return it.view.memtable.keyOf(it.window[it.at]) }

// Parts appends the current key's parts, newest first.
func (it *Iter) Parts(dst [][]byte) ([][]byte, sstable.Kind) {
	return it.view.appendParts(dst, it.seq, &it.view.memtable.index.Load().nodes[it.window[it.at].node])
}

// emptied returns the part of a deleted range around the current key into which nothing was written afterwards.
func (it *Iter) emptied() (base.Span, bool) {
	if it.view.deleted.tree == nil {
		return base.Span{}, false
	}
	f, covered := it.view.deleted.find(it.Key())
	if !covered {
		return base.Span{}, false
	}
	gap, ok := f.refills.gapAround(it.Key())
	return f.Intersect(gap), ok
}
