// Package cache bounds the memory that is kept of sstables.
//
// A cached value lives in a [Slot] that its user owns, so a hit takes no hashing and no lock. A reader
// pins the [Entry] that it looks at. Its memory is reused once it is evicted and the last pin is gone.
package cache

import (
	"sync"
	"sync/atomic"

	"github.com/tidemark/tidemark/internal/offheap"
)

// heapWeight is how often a byte on Go's heap counts, since the collector lets the heap double.
const heapWeight = 2

// Slot is the place of one cached value. The zero Slot is empty.
type Slot[T any] struct{ entry atomic.Pointer[Entry[T]] }

// Entry is a value, and the memory that it points into.
type Entry[T any] struct {
	pins   atomic.Int32 // The cache holds one. At 0 the memory is gone.
	used   atomic.Bool
	Value  T
	Memory []byte // From package offheap, or nil.

	slot *Slot[T]
}

// NewEntry returns a pinned entry that owns memory.
func NewEntry[T any](memory []byte) *Entry[T] {
	e := &Entry[T]{Memory: memory}
	e.pins.Store(1)
	return e
}

// Unpin gives a pin back. The entry may be nil.
func (e *Entry[T]) Unpin() {
	if e != nil && e.pins.Add(-1) == 0 {
		offheap.Free(e.Memory)
	}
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
	if e != nil && !e.used.Load() {
		e.used.Store(true)
	}
	return e
}

// Put caches a pinned entry, if the slot is empty. heapBytes is what its value holds on Go's heap.
// The caller keeps its pin.
func (s *Slot[T]) Put(c *Cache, e *Entry[T], heapBytes int64) {
	size := heapWeight * heapBytes
	if offheap.Holds(cap(e.Memory)) {
		size += int64(cap(e.Memory))
	} else {
		size += heapWeight * int64(cap(e.Memory))
	}
	if size > c.capacity {
		return
	}
	e.slot = s
	if s.entry.CompareAndSwap(nil, e) {
		e.pins.Add(1)
		c.admit(resident{e, size})
	}
}

// evict empties the entry's slot, unless the entry was read since the last try.
func (e *Entry[T]) evict(force bool) bool {
	if e.used.Swap(false) && !force {
		return false
	}
	e.slot.entry.Store(nil)
	e.Unpin()
	return true
}

type resident struct {
	entry interface{ evict(force bool) bool }
	size  int64
}

// Cache evicts the oldest values that have not been read again, when it is over its capacity.
type Cache struct {
	capacity int64

	mu     sync.Mutex
	queue  []resident // Oldest first.
	size   int64
	closed bool
}

// New returns a cache that holds up to capacity bytes.
func New(capacity int64) *Cache { return &Cache{capacity: capacity} }

// Capacity returns the most that the cache holds.
func (c *Cache) Capacity() int64 { return c.capacity }

// Bytes returns the size of what is cached.
func (c *Cache) Bytes() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.size
}

func (c *Cache) admit(added resident) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		added.entry.evict(true)
		return
	}
	c.size += added.size
	// Each entry is spared at most once, or busy readers could keep this going.
	for chances := len(c.queue); c.size > c.capacity; chances-- {
		oldest := c.queue[0]
		c.queue[0] = resident{}
		c.queue = c.queue[1:]
		if oldest.entry.evict(chances <= 0) {
			c.size -= oldest.size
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
	c.size = 0
	c.closed = true
}
