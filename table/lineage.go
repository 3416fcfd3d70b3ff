package table

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"

	"github.com/tidemark/tidemark/internal/base"
)

// lineage says who wrote which versions of a table, oldest first. An author is a random number that a table
// draws when it is opened or replaced, so two tables that have the same author for a version have the same
// history up to it. That tells a late replica from a stranger when their logs have no version in common.
type lineage []stretch

// stretch is the versions from first up to the next stretch.
type stretch struct{ first, author uint64 }

const (
	unknownAuthor = 0 // of versions that were replayed, or are older than the lineage
	maxStretches  = 1024
)

func newAuthor() uint64 { return rand.Uint64() | 1 }

func (l lineage) authorOf(version uint64) uint64 {
	for _, s := range slices.Backward(l) {
		if s.first <= version {
			return s.author
		}
	}
	return unknownAuthor
}

// continuedBy returns the lineage in which author writes from version on, or nil if l says so already.
func (l lineage) continuedBy(author, version uint64) lineage {
	if l.authorOf(version) == author {
		return nil
	}
	kept := slices.DeleteFunc(slices.Clone(l), func(s stretch) bool { return s.first >= version })
	return append(kept[max(len(kept)+1-maxStretches, 0):], stretch{version, author})
}

// partsFrom returns the first version, up to last, for which both know an author and disagree, or else 0.
func (l lineage) partsFrom(other lineage, last uint64) (first uint64) {
	for _, s := range slices.Concat(l, other) {
		ours, theirs := l.authorOf(s.first), other.authorOf(s.first)
		if ours != theirs && ours != unknownAuthor && theirs != unknownAuthor && s.first <= last {
			first = s.first
			last = s.first
		}
	}
	return first
}

func (l lineage) appendTo(dst []byte) []byte {
	for _, s := range l {
		dst = binary.BigEndian.AppendUint64(binary.AppendUvarint(dst, s.first), s.author)
	}
	return dst
}

// decodeLineage reads all that is left.
func decodeLineage(d *base.Decoder) (l lineage) {
	for len(d.Rest) > 0 {
		l = append(l, stretch{d.Uvarint(), d.Uint64()})
		d.Require(len(l) <= maxStretches)
	}
	return l
}

func readLineage(catalog stored, rows *generation) (lineage, error) {
	value, err := catalog.get(rows.lineageKey)
	d := base.Decoder{Rest: value}
	l := decodeLineage(&d)
	if d.Failed {
		return nil, base.Corruptf("the lineage of table %q is malformed", rows.table)
	}
	return l, err
}
