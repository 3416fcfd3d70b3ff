package memtable

import (
	"encoding/binary"
	"slices"
	"sync/atomic"

	"github.com/tidemark/tidemark/sstable"
)

const (
	// A version in the arena is: older version u64 | sequence<<2|kind u64 | length u32 | value.
	versionHeaderBytes = 20
	// keyOverheadBytes is what a key costs in the indexes, on average over their growth.
	keyOverheadBytes = 64
	// minJoinOperands is above the 128 that fill a chunk of a consume queue, which are best left apart.
	minJoinOperands = 256
)

// kindJoined is an operand that stands for all the older ones in the memtable too.
const kindJoined sstable.Kind = 3

// Options configure a [Memtable]. A nil pointer or a zero field means the default.
type Options struct {
	// ExpectedKeys saves growing the index.
	ExpectedKeys int
	// OffHeap keeps the memory out of the garbage collector's reach. [Memtable.Free] must then be called.
	OffHeap bool
	// Join is offered the parts of a key that has gathered hundreds of operands, so that reads need not
	// merge them again and again. It returns one operand if kind is KindMerge, and else a value; or false.
	Join func(key []byte, parts [][]byte, kind sstable.Kind) (joined []byte, ok bool)
}

// Memtable is a set of keys, each with a chain of versions, and deleted ranges.
type Memtable struct {
	arena   arena
	index   atomic.Pointer[index]
	keys    atomic.Uint32 // How many of the index's nodes are in use.
	order   order
	deleted deletedRanges
	join    func(key []byte, parts [][]byte, kind sstable.Kind) ([]byte, bool)
}

// Write sets, deletes or adds an operand to one key.
type Write struct {
	Kind       sstable.Kind
	Key, Value []byte
}

// New returns an empty memtable.
func New(opts *Options) *Memtable {
	if opts == nil {
		opts = &Options{}
	}
	m := &Memtable{arena: arena{offHeap: opts.OffHeap}, join: opts.Join}
	m.index.Store(m.newIndex(opts.ExpectedKeys))
	return m
}

// Keys returns the number of distinct keys. It is safe beside the writer.
func (m *Memtable) Keys() int { return int(m.keys.Load()) }

// Bytes returns the memory that the writes so far take. It is safe beside the writer.
func (m *Memtable) Bytes() int64 { return m.arena.used.Load() + int64(m.Keys())*keyOverheadBytes }

// Free gives the memory of an OffHeap memtable back. Nothing may use the memtable afterwards, and the
// bytes that reads returned no longer hold.
func (m *Memtable) Free() { m.arena.free() }

// Add copies some writes, which take the sequence numbers from seq on. Those start at 1 and must rise.
// Many writes in one call are faster than one each.
func (m *Memtable) Add(seq uint64, writes ...Write) {
	if len(writes) == 1 { // It has no other misses to overlap with.
		m.add(seq, &writes[0], hashKey(writes[0].Key))
		return
	}
	var hashes [prefetchKeys]uint32
	for some := range slices.Chunk(writes, prefetchKeys) {
		for i := range some {
			hashes[i] = hashKey(some[i].Key)
		}
		m.prefetch(hashes[:len(some)])
		for i := range some {
			m.add(seq, &some[i], hashes[i])
			seq++
		}
	}
}

func (m *Memtable) add(seq uint64, w *Write, hash uint32) {
	m.deleted.noteWrite(w.Key)
	n := m.nodeFor(w.Key, hash)
	operands := uint64(0)
	if w.Kind == sstable.KindMerge {
		operands = min(n.operands()+1, maxOperands)
	}
	m.push(n, seq, w.Kind, w.Value, operands)
	// Trying only at each doubling keeps the cost linear, also where joining does not help.
	if operands >= minJoinOperands && operands&(operands-1) == 0 && m.join != nil {
		m.joinOperands(n, seq, w.Key)
	}
}

// push gives a key a newer version.
func (m *Memtable) push(n *node, seq uint64, kind sstable.Kind, value []byte, operands uint64) {
	at, version := m.arena.alloc(versionHeaderBytes + len(value))
	binary.LittleEndian.PutUint64(version, uint64(n.newestVersion()))
	binary.LittleEndian.PutUint64(version[8:], seq<<2|uint64(kind))
	binary.LittleEndian.PutUint32(version[16:], uint32(len(value)))
	copy(version[versionHeaderBytes:], value)
	n.newest.Store(operands<<refBits | uint64(at))
}

// joinOperands adds a version that sums up a key's parts, if it is much smaller than they are.
func (m *Memtable) joinOperands(n *node, seq uint64, key []byte) {
	parts, kind := View{m, m.deleted}.appendParts(nil, seq, n)
	size := 0
	for _, part := range parts {
		size += versionHeaderBytes + len(part)
	}
	joined, ok := m.join(key, parts, kind)
	switch {
	case !ok || len(joined) > size/8:
	case kind == sstable.KindMerge:
		m.push(n, seq, kindJoined, joined, 0)
	default:
		m.push(n, seq, sstable.KindSet, joined, 0)
	}
}
