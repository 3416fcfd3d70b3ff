// Package cache bounds the memory that is kept of sstables.
//
// A cached value lives in a [Slot] that its user owns, so a hit takes no hashing and no lock. A reader
// pins the [Entry] that it looks at. Its memory is reused once it is evicted and the last pin is gone.
package cache

import (
	"encoding/binary"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/tidemark/tidemark/internal/offheap"
)

const (
	// The collector lets Go's heap double, so what a cache holds there counts twice, beyond this much.
	heapAllowanceBytes = 16 << 20
	lineBytes          = 64
)

// Slot is the place of one cached value. The zero Slot is empty.
type Slot[T any] struct {
	entry atomic.Pointer[Entry[T]]
	// firstPage is the start of the entry's memory, if that is outside Go's heap. It is set after entry, and cleared before it.
	firstPage atomic.Pointer[page]
}

type page [offheap.PageBytes / 8]atomic.Uint64

// Entry is a value, and the memory that it points into.
type Entry[T any] struct {
	pins  atomic.Int32 // The cache holds one. At 0 the memory is gone.
	lives atomic.Int32 // How many more times eviction passes it over.
	// Worth is how many lives a read gives it. It is 1 unless it is raised before Put.
	Worth  int32
	Value  T
	Memory []byte // From package offheap, or nil.

	slot *Slot[T]
}

// NewEntry returns a pinned entry that owns memory.
func NewEntry[T any](memory []byte) *Entry[T] {
	e := &Entry[T]{Worth: 1, Memory: memory}
	e.pins.Store(1)
	return e
}

// Unpin gives a pin back. The entry may be nil.
func (e *Entry[T]) Unpin() {
	if e != nil && e.pins.Add(-1) == 0 {
		offheap.Free(e.Memory)
	}
}

// Prefetch has the processor fetch the entry, and at the same time some bytes in the first page of its memory.
// It needs no pin, since memory that was freed meanwhile is still mapped.
func (s *Slot[T]) Prefetch(from, to int) {
	e, p := s.entry.Load(), s.firstPage.Load()
	if e == nil || p == nil {
		return
	}
	e.pins.Load()
	for at := from; at < to; at += lineBytes {
		p[at/8].Load()
	}
}

// CopyLine copies the line at an offset in the first page of the entry's memory, and reports whether it could.
// It costs less than a pin: if the slot holds the same entry afterwards, the memory was not freed meanwhile.
func (s *Slot[T]) CopyLine(line *[lineBytes]byte, at int) bool {
	e := s.touch()
	p := s.firstPage.Load()
	return e != nil && p != nil && s.copyLineOf(e, p, line, at)
}

// copyLineOf is CopyLine for an entry and its page that the slot held a moment ago.
func (s *Slot[T]) copyLineOf(e *Entry[T], p *page, line *[lineBytes]byte, at int) bool {
	words := p[at/8:][:lineBytes/8]
	for i := range words {
		binary.NativeEndian.PutUint64(line[8*i:], words[i].Load())
	}
	return s.entry.Load() == e
}

// Pin returns the slot's entry for the caller to unpin, or nil.
func (s *Slot[T]) Pin() *Entry[T] {
	e := s.touch()
	for e != nil {
		pins := e.pins.Load()
		if pins == 0 {
			return nil
		}
		if e.pins.CompareAndSwap(pins, pins+1) {
			break
		}
	}
	return e
}

// Get returns the value of an entry that has no Memory and so needs no pin, or nil.
func (s *Slot[T]) Get() *T {
	if e := s.touch(); e != nil {
		return &e.Value
	}
	return nil
}

func (s *Slot[T]) touch() *Entry[T] {
	e := s.entry.Load()
	if e != nil && e.lives.Load() != e.Worth {
		e.lives.Store(e.Worth)
	}
	return e
}

// Put caches a pinned entry, if the slot is empty. heapBytes is what its value holds on Go's heap.
// The caller keeps its pin.
func (s *Slot[T]) Put(c *Cache, e *Entry[T], heapBytes int64) {
	added := resident{entry: e, bytes: heapBytes + int64(cap(e.Memory)), heapBytes: heapBytes}
	isOffHeap := offheap.Holds(cap(e.Memory))
	if !isOffHeap {
		added.heapBytes = added.bytes
	}
	e.slot = s
	if charge(added.bytes, added.heapBytes) > c.capacity || !s.entry.CompareAndSwap(nil, e) {
		return
	}
	if isOffHeap {
		s.firstPage.Store((*page)(unsafe.Pointer(unsafe.SliceData(e.Memory))))
	}
	e.pins.Add(1)
	c.admit(added)
}

// evict empties the entry's slot, unless the entry has a life left.
func (e *Entry[T]) evict(force bool) bool {
	if lives := e.lives.Load(); lives > 0 && !force {
		e.lives.Store(lives - 1)
		return false
	}
	e.slot.firstPage.Store(nil)
	e.slot.entry.Store(nil)
	e.Unpin()
	return true
}

type resident struct {
	entry            interface{ evict(force bool) bool }
	bytes, heapBytes int64 // The second is part of the first.
}

func charge(bytes, heapBytes int64) int64 { return bytes + max(heapBytes-heapAllowanceBytes, 0) }

// Cache evicts the oldest values that have not been read again, when it is over its capacity.
type Cache struct {
	capacity int64

	mu               sync.Mutex
	queue            []resident // Oldest first.
	bytes, heapBytes int64
	closed           bool
}

// New returns a cache that holds up to capacity bytes.
func New(capacity int64) *Cache { return &Cache{capacity: capacity} }

// Capacity returns the most that the cache holds.
func (c *Cache) Capacity() int64 { return c.capacity }

// Bytes returns the size of what is cached.
func (c *Cache) Bytes() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return charge(c.bytes, c.heapBytes)
}

func (c *Cache) admit(added resident) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		added.entry.evict(true)
		return
	}
	c.bytes += added.bytes
	c.heapBytes += added.heapBytes
	// Each entry is spared at most once, or busy readers could keep this going.
	for chances := len(c.queue); charge(c.bytes, c.heapBytes) > c.capacity; chances-- {
		oldest := c.queue[0]
		c.queue[0] = resident{}
		c.queue = c.queue[1:]
		if oldest.entry.evict(chances <= 0) {
			c.bytes -= oldest.bytes
			c.heapBytes -= oldest.heapBytes
		} else {
			c.queue = append(c.queue, oldest)
		}
	}
	c.queue = append(c.queue, added)
}

// Close evicts everything, and keeps nothing from then on.
func (c *Cache) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.queue {
		r.entry.evict(true)
	}
	c.queue = nil
	c.bytes, c.heapBytes = 0, 0
	c.closed = true
}
