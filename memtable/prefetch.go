package memtable

import (
	"encoding/binary"

	"github.com/tidemark/tidemark/sstable"
)

// prefetchKeys is how many keys are fetched together.
//
// A memtable is far larger than the processor's caches, and work on one key is a chain of misses that
// each wait for the last. The functions here only read. They take the same step for many keys in a
// row, so that the misses overlap and the real work finds its memory at hand.
const prefetchKeys = 32

// prefetch prepares for finding up to prefetchKeys keys by their hashes.
func (m *Memtable) prefetch(hashes []uint32) {
	x := m.index.Load()
	var slots [prefetchKeys]uint64
	for i, hash := range hashes {
		slots[i] = x.slots[hash&uint32(len(x.slots)-1)].Load()
	}
	for i, hash := range hashes {
		if uint32(slots[i]>>32) == hash && slots[i] != 0 {
			x.nodes[uint32(slots[i])-1].newest.Load()
		}
	}
}

// prefetchParts prepares for reading the parts of up to prefetchKeys keys. Its result means nothing,
// but keeps the compiler from leaving out the reads.
//
//go:noinline
func (m *Memtable) prefetchParts(items []item) (sum byte) {
	nodes := m.index.Load().nodes
	var chains [prefetchKeys]ref
	for i, it := range items {
		chains[i] = nodes[it.node].newestVersion()
	}
	for left := chains[:len(items)]; len(left) > 0; {
		next := left[:0]
		for _, at := range left {
			version := m.arena.from(at)
			sum += version[min(len(version)-1, 64)]
			older := ref(binary.LittleEndian.Uint64(version))
			if sstable.Kind(version[8]&3) == sstable.KindMerge && older != 0 {
				next = append(next, older)
			}
		}
		left = next
	}
	return sum
}

// prefetchLongKeys prepares for reading up to prefetchKeys keys. Its result means nothing either.
//
//go:noinline
func (m *Memtable) prefetchLongKeys(items []item) (sum byte) {
	nodes := m.index.Load().nodes
	var stored [prefetchKeys]ref
	for i, it := range items {
		stored[i] = nodes[it.node].whole
	}
	for _, at := range stored[:len(items)] {
		if at > inlineKeyBytes {
			sum += m.arena.from(at)[inlineKeyBytes]
		}
	}
	return sum
}
