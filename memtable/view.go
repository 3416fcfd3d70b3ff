package memtable

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/tidemark/tidemark/sstable"
)

// View reads a memtable. The zero View is empty.
type View struct {
	memtable *Memtable
	deleted  deletedRanges
}

// View returns a reader of the memtable. Only the writer may call it. The view shows later calls of Add,
// but not of DeleteRange. So it serves the sequence numbers from the last DeleteRange up to the next.
func (m *Memtable) View() View { return View{m, m.deleted.clone()} }

// Get gives visit the parts of key written at or before seq, newest first. If visit returns false, Get
// stops and returns KindSet. An absent key has no parts and KindMerge, or KindDelete in a deleted range.
func (v View) Get(seq uint64, key []byte, visit func(part []byte) bool) sstable.Kind {
	if v.memtable == nil {
		return sstable.KindMerge
	}
	return v.get(seq, key, hashKey(key), visit)
}

// GetMany is Get for each of some keys, and sets each one's kind. It is faster than as many calls.
func (v View) GetMany(seq uint64, keys [][]byte, kinds []sstable.Kind, visit func(i int, part []byte) bool) {
	if v.memtable == nil {
		clear(kinds[:len(keys)])
		return
	}
	var hashes [prefetchKeys]uint32
	next := 0
	for some := range slices.Chunk(keys, prefetchKeys) {
		for i, key := range some {
			hashes[i] = hashKey(key)
		}
		v.memtable.prefetch(hashes[:len(some)])
		for i, key := range some {
			kinds[next] = v.get(seq, key, hashes[i], func(part []byte) bool { return visit(next, part) })
			next++
		}
	}
}

func (v View) get(seq uint64, key []byte, hash uint32, visit func(part []byte) bool) sstable.Kind {
	m := v.memtable
	var newest ref
	if n, _ := m.index.Load().find(&m.arena, hash, key); n != nil {
		newest = n.newestVersion()
	}
	return v.walk(seq, key, newest, visit)
}

// Each visits every key of a memtable that takes no more writes, in order. It is faster than an iterator.
func (v View) Each(visit func(key []byte, parts [][]byte, kind sstable.Kind) error) error {
	m := v.memtable
	if m == nil {
		return nil
	}
	nodes := m.index.Load().nodes
	var parts [][]byte
	for items := range slices.Chunk(m.sortedItems(0), prefetchKeys) {
		m.prefetchParts(items)
		for _, it := range items {
			var kind sstable.Kind
			parts, kind = v.appendParts(parts[:0], math.MaxUint64, &nodes[it.node])
			if err := visit(nodes[it.node].key(&m.arena), parts, kind); err != nil {
				return err
			}
		}
	}
	return nil
}

func (v View) appendParts(dst [][]byte, seq uint64, n *node) ([][]byte, sstable.Kind) {
	kind := v.walk(seq, n.key(&v.memtable.arena), n.newestVersion(), func(part []byte) bool {
		dst = append(dst, part)
		return true
	})
	return dst, kind
}

// walk follows a key's versions from the one at at.
func (v View) walk(seq uint64, key []byte, at ref, visit func(part []byte) bool) sstable.Kind {
	covering, covered := v.deleted.find(key)
	for at != 0 {
		version := v.memtable.arena.from(at)
		at = ref(binary.LittleEndian.Uint64(version))
		tag := binary.LittleEndian.Uint64(version[8:])
		if tag>>2 > seq {
			continue
		}
		kind := sstable.Kind(tag & 3)
		if kind == sstable.KindDelete || tag>>2 < covering.seq {
			return sstable.KindDelete
		}
		end := versionHeaderBytes + int(binary.LittleEndian.Uint32(version[16:]))
		if !visit(version[versionHeaderBytes:end:end]) || kind == sstable.KindSet {
			return sstable.KindSet
		}
		if kind == kindJoined {
			break
		}
	}
	if covered {
		return sstable.KindDelete
	}
	return sstable.KindMerge
}
