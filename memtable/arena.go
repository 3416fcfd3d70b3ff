package memtable

import (
	"sync/atomic"

	"github.com/tidemark/tidemark/internal/offheap"
)

const (
	minChunkBytes = 256
	offsetBits    = 20
	maxChunkBytes = 1 << offsetBits
	refBits       = 44
)

// ref locates bytes in an arena: the chunk's index from 1, then the offset. Zero is none.
type ref uint64

// arena hands out bytes that never move. Its chunks grow with it, so a quiet memtable holds little.
type arena struct {
	offHeap bool
	chunks  atomic.Pointer[[][]byte]
	_       linePadding
	used    atomic.Int64
	room    []byte // The rest of the current chunk.
	next    ref    // Where room starts.
	_       linePadding
}

// linePadding keeps the fields that every write changes out of the cache lines that every read needs.
type linePadding [64]byte

func (a *arena) alloc(size int) (ref, []byte) {
	used := a.used.Add(int64(size))
	if size > len(a.room) {
		chunkBytes := minChunkBytes
		for chunkBytes < maxChunkBytes && int64(chunkBytes) < used/8 {
			chunkBytes *= 2
		}
		if size > chunkBytes/8 { // Sharing a chunk could waste much of it.
			at, chunk := a.addChunk(size)
			a.used.Add(int64(cap(chunk) - size))
			return at, chunk
		}
		a.next, a.room = a.addChunk(chunkBytes)
	}
	at, data := a.next, a.room[:size:size]
	a.next += ref(size)
	a.room = a.room[size:]
	return at, data
}

// addChunk returns memory that lasts as long as the arena, and may hold anything.
func (a *arena) addChunk(size int) (ref, []byte) {
	var chunks [][]byte
	if current := a.chunks.Load(); current != nil {
		chunks = *current
	}
	var chunk []byte
	if a.offHeap {
		chunk = offheap.Alloc(size)
	} else {
		chunk = make([]byte, size)
	}
	chunks = append(chunks, chunk) // Readers of the shorter slice never look at the new element.
	a.chunks.Store(&chunks)
	return ref(len(chunks)) << offsetBits, chunk
}

// from returns the bytes from at to the end of its chunk.
func (a *arena) from(at ref) []byte {
	return (*a.chunks.Load())[at>>offsetBits-1][at&(maxChunkBytes-1):]
}

func (a *arena) free() {
	chunks := a.chunks.Swap(nil)
	if chunks == nil || !a.offHeap {
		return
	}
	for _, chunk := range *chunks {
		offheap.Free(chunk)
	}
}
