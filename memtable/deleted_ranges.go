package memtable

import (
	"bytes"
	"iter"

	"github.com/google/btree"

	"github.com/tidemark/tidemark/internal/base"
)

// fragmentBytes is the cost of the two fragments that one range delete can add, without their keys.
const fragmentBytes = 256

// fragment is a span, and the newest range delete that covered it.
type fragment struct {
	base.Span
	seq     uint64
	refills *refills // Of that whole range.
}

// deletedRanges is disjoint fragments. A new delete replaces what it covers, so trimming the front of a
// queue again and again keeps one fragment. Views keep older states through the tree's copy-on-write.
type deletedRanges struct {
	tree *btree.BTreeG[fragment]
	hull base.Span // Encloses them all.
}

// DeleteRange deletes the keys in [lower, upper), also those that older memtables or sstables hold. nil is
// unbounded. It takes the sequence number seq, and only later views show it.
func (m *Memtable) DeleteRange(seq uint64, lower, upper []byte) {
	if span := (base.Span{Lower: lower, Upper: upper}); !span.Empty() {
		m.deleted.add(fragment{span.Clone(), seq, new(refills)})
		m.arena.used.Add(int64(fragmentBytes + len(lower) + len(upper)))
	}
}

func (d *deletedRanges) add(added fragment) {
	if d.tree == nil {
		d.tree = btree.NewG(4, func(a, b fragment) bool { return bytes.Compare(a.Lower, b.Lower) < 0 })
		d.hull = added.Span
	}
	var overlapped []fragment
	d.ascend(added.Lower, func(f fragment) bool {
		if added.Above(f.Lower) {
			return false
		}
		overlapped = append(overlapped, f)
		return true
	})
	for _, f := range overlapped {
		d.tree.Delete(f)
		if bytes.Compare(f.Lower, added.Lower) < 0 {
			d.tree.ReplaceOrInsert(fragment{base.Span{Lower: f.Lower, Upper: added.Lower}, f.seq, f.refills})
		}
		if added.Upper != nil && !f.Above(added.Upper) {
			d.tree.ReplaceOrInsert(fragment{base.Span{Lower: added.Upper, Upper: f.Upper}, f.seq, f.refills})
		}
	}
	d.tree.ReplaceOrInsert(added)
	d.hull = d.hull.Union(added.Span)
}

func (d *deletedRanges) noteWrite(key []byte) {
	if d.tree == nil {
		return
	}
	if f, covered := d.find(key); covered {
		f.refills.add(key)
	}
}

func (d deletedRanges) clone() deletedRanges {
	if d.tree != nil {
		d.tree = d.tree.Clone()
	}
	return d
}

func (d *deletedRanges) find(key []byte) (found fragment, ok bool) {
	if d.tree == nil || !d.hull.Contains(key) {
		return found, false
	}
	d.tree.DescendLessOrEqual(fragment{Span: base.Span{Lower: key}}, func(f fragment) bool {
		if !f.Above(key) {
			found, ok = f, true
		}
		return false
	})
	return found, ok
}

// ascend visits the fragments that end after key.
func (d *deletedRanges) ascend(key []byte, visit func(fragment) bool) {
	from, covered := d.find(key)
	if !covered {
		from.Lower = key
	}
	d.tree.AscendGreaterOrEqual(from, visit)
}

// DeletedRanges yields the bounds of the deleted ranges that end after from, in order. A nil upper bound
// is none. The caller must not change them.
func (v View) DeletedRanges(from []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(lower, upper []byte) bool) {
		if v.deleted.tree != nil && !v.deleted.hull.Above(from) {
			v.deleted.ascend(from, func(f fragment) bool { return yield(f.Lower, f.Upper) })
		}
	}
}
