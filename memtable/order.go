package memtable

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/google/btree"
)

const (
	treeDegree     = 32
	minResortItems = 8
	maxResortDepth = 128
	// maxUnsortedKeys is how far KeepSorted lets the tree fall behind.
	maxUnsortedKeys = 512
	// probeNode stands for the key that a seek is looking for.
	probeNode = math.MaxUint32
)

// item is a key in the tree. It carries 16 of the key's bytes, so most comparisons end there.
type item struct {
	high, low uint64
	node      uint32
}

func makeItem(prefix *[inlineKeyBytes]byte, node uint32) item {
	return item{binary.BigEndian.Uint64(prefix[:]), binary.BigEndian.Uint64(prefix[8:]), node}
}

// order is the keys in sorted order, as far as any iterator has needed them.
type order struct {
	mu    sync.Mutex
	tree  *btree.BTreeG[item]
	probe []byte
	// sorted is how many keys the tree has. The writer reads it without the lock.
	sorted atomic.Uint32
}

func comparePrefixes(a, b item) int {
	switch {
	case a.high < b.high, a.high == b.high && a.low < b.low:
		return -1
	case a.high > b.high, a.low > b.low:
		return 1
	}
	return 0
}

func (m *Memtable) compare(a, b item) int {
	if order := comparePrefixes(a, b); order != 0 {
		return order
	}
	return bytes.Compare(m.keyOf(a), m.keyOf(b))
}

func (m *Memtable) keyOf(it item) []byte {
	if it.node == probeNode {
		return m.order.probe
	}
	return m.index.Load().nodes[it.node].key(&m.arena)
}

// sortedItems returns the keys that arrived at position from or later, in key order.
func (m *Memtable) sortedItems(from int) []item {
	items := make([]item, m.Keys()-from)
	nodes := m.index.Load().nodes[from:]
	for i := range items {
		items[i] = makeItem(&nodes[i].prefix, uint32(from+i))
	}
	m.sort(items, 0)
	return items
}

// sort orders items that carry their keys' bytes from depth on. Where many tie, it goes on with the
// next bytes, which reads each key once where comparing them would read it again and again.
func (m *Memtable) sort(items []item, depth int) {
	slices.SortFunc(items, comparePrefixes)
	for len(items) > 0 {
		shared, count := items[0], 1
		for count < len(items) && comparePrefixes(items[count], shared) == 0 {
			count++
		}
		tied := items[:count]
		items = items[count:]
		if count < minResortItems || depth >= maxResortDepth {
			slices.SortFunc(tied, m.compare)
			continue
		}
		for i, it := range tied {
			if i%prefetchKeys == 0 {
				m.prefetchLongKeys(tied[i:min(i+prefetchKeys, len(tied))])
			}
			key := m.keyOf(it)
			var next [inlineKeyBytes]byte
			copy(next[:], key[min(depth+inlineKeyBytes, len(key)):])
			tied[i] = makeItem(&next, it.node)
		}
		m.sort(tied, depth+inlineKeyBytes)
		for i := range tied {
			tied[i].high, tied[i].low = shared.high, shared.low
		}
	}
}

// KeepSorted sorts the newest keys, if there are many. A writer that calls it after its writes spares the
// next iterator that work.
func (m *Memtable) KeepSorted() {
	if m.keys.Load()-m.order.sorted.Load() >= maxUnsortedKeys && m.order.mu.TryLock() {
		defer m.order.mu.Unlock()
		m.catchUp()
	}
}

// catchUp puts the keys that have arrived since the last call into the tree. It needs order.mu.
func (m *Memtable) catchUp() {
	o := &m.order
	if o.tree == nil {
		o.tree = btree.NewG(treeDegree, func(a, b item) bool { return m.compare(a, b) < 0 })
	}
	for _, it := range m.sortedItems(o.tree.Len()) { // In order, each descent finds its path in cache.
		o.tree.ReplaceOrInsert(it)
	}
	o.sorted.Store(uint32(o.tree.Len()))
}

// scan says which keys to take from the tree.
type scan int

const (
	atOrAfter scan = iota
	after
	before
	fromLast
)

// fill appends keys in the order of the scan, until window is full.
func (m *Memtable) fill(window []item, from scan, key []byte) []item {
	var prefix [inlineKeyBytes]byte
	copy(prefix[:], key)
	pivot := makeItem(&prefix, probeNode)
	o := &m.order
	o.mu.Lock()
	defer o.mu.Unlock()
	o.probe = key
	skipPivot := from == after || from == before
	take := func(it item) bool {
		if !skipPivot || m.compare(it, pivot) != 0 {
			window = append(window, it)
		}
		skipPivot = false
		return len(window) < cap(window)
	}
	switch from {
	case atOrAfter, after:
		o.tree.AscendGreaterOrEqual(pivot, take)
	case before:
		o.tree.DescendLessOrEqual(pivot, take)
	case fromLast:
		o.tree.Descend(take)
	}
	o.probe = nil
	return window
}
