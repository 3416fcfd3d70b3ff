package memtable

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"sync/atomic"
	"unsafe"

	"github.com/tidemark/tidemark/internal/offheap"
)

const inlineKeyBytes = 16

var hashSeed = maphash.MakeSeed()

func hashKey(key []byte) uint32 { return uint32(maphash.Bytes(hashSeed, key)) }

// node is one key. A short key lies wholly inside it, which saves a cache miss per look-up.
type node struct {
	prefix [inlineKeyBytes]byte // Padded with zeros.
	whole  ref                  // A short key's length, or where the arena has a long key: length u32 | key.
	newest atomic.Uint64        // The number of operands in a row at its end, then the ref of its newest version.
}

const maxOperands = 1<<(64-refBits) - 1

func (n *node) newestVersion() ref { return ref(n.newest.Load() & (1<<refBits - 1)) }

func (n *node) operands() uint64 { return n.newest.Load() >> refBits }

func (n *node) key(a *arena) []byte {
	if n.whole <= inlineKeyBytes {
		return n.prefix[:n.whole:n.whole]
	}
	stored := a.from(n.whole)
	end := 4 + binary.LittleEndian.Uint32(stored)
	return stored[4:end:end]
}

func (n *node) setKey(a *arena, key []byte) {
	n.whole = ref(copy(n.prefix[:], key))
	if len(key) > inlineKeyBytes {
		var stored []byte
		n.whole, stored = a.alloc(4 + len(key))
		binary.LittleEndian.PutUint32(stored, uint32(len(key)))
		copy(stored[4:], key)
	}
}

// index is an open-addressed hash table. When full it is replaced by a larger copy; a reader still
// in the old one misses only writes that are newer than its sequence number.
type index struct {
	slots []atomic.Uint64 // hash<<32 | the node's position from 1.
	nodes []node          // In order of arrival.
}

func (m *Memtable) newIndex(keys int) *index {
	slots := 1 << bits.Len(uint(max(keys*4/3, 7)))
	x := &index{slots: allocArray[atomic.Uint64](&m.arena, slots), nodes: allocArray[node](&m.arena, slots/4*3)}
	clear(x.slots)
	return x
}

// allocArray returns count elements that may hold anything. They contain no pointers, so they may lie in a chunk.
func allocArray[T atomic.Uint64 | node](a *arena, count int) []T {
	size := count * int(unsafe.Sizeof(*new(T)))
	if !indexMayLeaveHeap || !a.offHeap || !offheap.Holds(size) {
		return make([]T, count)
	}
	_, chunk := a.addChunk(size)
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(chunk))), count)
}

// find returns key's node, or else the free slot where it belongs.
func (x *index) find(a *arena, hash uint32, key []byte) (*node, *atomic.Uint64) {
	mask := uint32(len(x.slots) - 1)
	for i := hash & mask; ; i = (i + 1) & mask {
		slot := x.slots[i].Load()
		if slot == 0 {
			return nil, &x.slots[i]
		}
		if uint32(slot>>32) != hash {
			continue
		}
		if n := &x.nodes[uint32(slot)-1]; bytes.Equal(n.key(a), key) {
			return n, nil
		}
	}
}

func (m *Memtable) doubled(x *index) *index {
	bigger := m.newIndex(len(x.nodes) + 1)
	copy(bigger.nodes, x.nodes)
	mask := uint32(len(bigger.slots) - 1)
	for i := range x.slots {
		slot := x.slots[i].Load()
		if slot == 0 {
			continue
		}
		to := uint32(slot>>32) & mask
		for bigger.slots[to].Load() != 0 {
			to = (to + 1) & mask
		}
		bigger.slots[to].Store(slot)
	}
	return bigger
}

// nodeFor returns key's node, adding it if needed.
func (m *Memtable) nodeFor(key []byte, hash uint32) *node {
	x := m.index.Load()
	n, slot := x.find(&m.arena, hash, key)
	if n != nil {
		return n
	}
	count := m.keys.Load()
	if int(count) == len(x.nodes) {
		x = m.doubled(x)
		m.index.Store(x)
		_, slot = x.find(&m.arena, hash, key)
	}
	n = &x.nodes[count]
	*n = node{}
	n.setKey(&m.arena, key)
	slot.Store(uint64(hash)<<32 | uint64(count+1))
	m.keys.Store(count + 1)
	return n
}
