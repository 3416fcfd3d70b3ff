// Package offheap hands out memory that the garbage collector neither scans nor counts. On Go's heap,
// caches and memtables would let the process grow to twice their budgets.
//
// Memory is never unmapped, only given back to the system page by page. So a slice that is used after
// Free reads wrong bytes, but cannot crash the program.
package offheap

import (
	"math/bits"
	"sync"
)

const (
	// PageBytes is the least that a buffer outside Go's heap takes.
	PageBytes = 4 << 10
	// Smaller and larger requests are served by Go's heap.
	minBytes = PageBytes/2 + 1
	maxBytes = 64 << 20
	// slabBytes is how much address space is mapped at a time.
	slabBytes = 16 << 20
	// maxIdleBytes is how much freed memory stays resident, so that reusing it costs no page faults.
	maxIdleBytes = 32 << 20
)

// class is the free buffers of one size.
type class struct {
	resident, released [][]byte
}

var pool struct {
	mu        sync.Mutex
	classes   [64]class
	slab      []byte // What is left of the last one.
	idleBytes int
}

// Holds reports whether a buffer of that size lies outside Go's heap.
func Holds(size int) bool { return size >= minBytes && size <= maxBytes }

// classOf rounds a size up to whole pages, in four steps to each doubling.
func classOf(size int) (index, classBytes int) {
	pages := (size - 1) / PageBytes
	shift := max(bits.Len(uint(pages))-3, 0)
	steps := pages >> shift
	return 4*shift + steps, (steps + 1) << shift * PageBytes
}

// Alloc returns size bytes, which may hold anything. The capacity says how much memory they take.
func Alloc(size int) []byte {
	if !Holds(size) {
		return make([]byte, size)
	}
	index, classBytes := classOf(size)
	pool.mu.Lock()
	defer pool.mu.Unlock()
	c := &pool.classes[index]
	switch {
	case len(c.resident) > 0:
		pool.idleBytes -= classBytes
		return pop(&c.resident)[:size]
	case len(c.released) > 0:
		return pop(&c.released)[:size]
	case classBytes > len(pool.slab):
		pool.slab = mapMemory(max(classBytes, slabBytes))
	}
	buffer := pool.slab[:size:classBytes]
	pool.slab = pool.slab[classBytes:]
	return buffer
}

// Free takes back what Alloc returned.
func Free(buffer []byte) {
	buffer = buffer[:cap(buffer)]
	if poisonFreed {
		for i := range buffer {
			buffer[i] = 0xdb
		}
	}
	if !Holds(len(buffer)) {
		return
	}
	index, _ := classOf(len(buffer))
	pool.mu.Lock()
	defer pool.mu.Unlock()
	pool.classes[index].resident = append(pool.classes[index].resident, buffer)
	pool.idleBytes += len(buffer)
	releaseDownTo(maxIdleBytes)
}

// Trim gives all freed memory back to the system.
func Trim() {
	pool.mu.Lock()
	defer pool.mu.Unlock()
	releaseDownTo(0)
}

// releaseDownTo takes from the class with the most idle memory, so that a size which is no longer
// asked for cannot crowd out the others.
func releaseDownTo(idleBytes int) {
	for pool.idleBytes > idleBytes {
		fullest := &pool.classes[0]
		for i := range pool.classes {
			if pool.classes[i].idleBytes() > fullest.idleBytes() {
				fullest = &pool.classes[i]
			}
		}
		buffer := pop(&fullest.resident)
		releasePages(buffer)
		fullest.released = append(fullest.released, buffer)
		pool.idleBytes -= len(buffer)
	}
}

func (c *class) idleBytes() int {
	if len(c.resident) == 0 {
		return 0
	}
	return len(c.resident) * len(c.resident[0])
}

func pop(buffers *[][]byte) []byte {
	last := len(*buffers) - 1
	buffer := (*buffers)[last]
	*buffers = (*buffers)[:last]
	return buffer
}
