// Package shape describes a family on disk: an ordered list of runs, oldest first, each a list of
// sstables with disjoint keys. Its values are immutable once shared.
package shape

import (
	"bytes"
	"errors"
	"slices"
	"sort"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/sstable"
)

// MaxErases is how many of an sstable's deleted ranges its description repeats.
const MaxErases = 4

// Place is where an sstable lies. A file may hold many, end to end.
type Place struct {
	File   uint64
	Offset int64
	// FileBytes is the size of the whole file.
	FileBytes int64
}

// SSTable describes one sstable. It repeats the properties, so that picking a job opens no file.
type SSTable struct {
	// ID stays the same when the sstable is moved to another file.
	ID uint64
	Place

	Bytes            int64
	Checksum         uint32
	Entries, Deletes int64
	DeletedRanges    int
	Bounds           base.Span
	Stamps           Stamps

	// SweptMark is the tide mark under which a compaction wrote it. What is below that mark and
	// still here would survive another rewrite too.
	SweptMark uint64
	// Erases repeats its first deleted ranges, so that older sstables inside them can be dropped unread.
	Erases []base.Span
}

// Describe returns the description of an sstable with those properties.
func Describe(id uint64, place Place, p sstable.Properties) *SSTable {
	return &SSTable{
		ID: id, Place: place, Bytes: p.Bytes, Checksum: p.Checksum, Entries: p.Entries, Deletes: p.Deletes,
		DeletedRanges: p.DeletedRanges, Bounds: base.Span{Lower: p.Lower, Upper: p.Upper}, Stamps: p.Stamps,
	}
}

// Matches reports whether p are the properties of this sstable.
func (t *SSTable) Matches(p sstable.Properties) bool {
	return t.Bytes == p.Bytes && t.Checksum == p.Checksum && t.Entries == p.Entries && t.Deletes == p.Deletes &&
		t.DeletedRanges == p.DeletedRanges && t.Bounds.Equal(base.Span{Lower: p.Lower, Upper: p.Upper}) && slices.Equal(t.Stamps, p.Stamps)
}

// Run is sstables with disjoint keys, in key order.
type Run struct {
	// ID names the run from one manifest edit to the next. It is not 0.
	ID    uint64
	Level int
	// Era is 0 unless the run is in a sealed era.
	Era uint64
	// Overlapping is set on the output of a quick compaction. It only sets the score.
	Overlapping bool
	SSTables    []*SSTable
}

// Bytes returns the size of the run's sstables.
func (r Run) Bytes() int64 { return Bytes(r.SSTables) }

// Score is the run's weight to a tiered policy.
func (r Run) Score() int {
	if r.Overlapping {
		return len(r.SSTables)
	}
	return 1
}

// Bounds returns a span that encloses the run, which must have an sstable.
func (r Run) Bounds() base.Span {
	return base.Span{Lower: r.SSTables[0].Bounds.Lower, Upper: r.SSTables[len(r.SSTables)-1].Bounds.Upper}
}

// FirstPosition returns the lowest position in a run of an ordered family, whose stamps are positions.
func (r Run) FirstPosition() uint64 { return r.SSTables[0].Stamps.Oldest() }

// LastPosition returns the highest.
func (r Run) LastPosition() uint64 { return r.SSTables[len(r.SSTables)-1].Stamps.Newest() }

// Within returns the range of indexes of the sstables that overlap span.
func (r Run) Within(span base.Span) (from, to int) {
	from = sort.Search(len(r.SSTables), func(i int) bool { return !r.SSTables[i].Bounds.Above(span.Lower) })
	rest := r.SSTables[from:]
	return from, from + sort.Search(len(rest), func(i int) bool { return span.Above(rest[i].Bounds.Lower) })
}

// Holder returns the sstable whose bounds contain key, or nil.
func (r Run) Holder(key []byte) *SSTable {
	i := sort.Search(len(r.SSTables), func(i int) bool { return !r.SSTables[i].Bounds.Above(key) })
	if i < len(r.SSTables) && r.SSTables[i].Bounds.Contains(key) {
		return r.SSTables[i]
	}
	return nil
}

// Check returns what is wrong with a run that came from outside.
func (r Run) Check() error {
	if r.ID == 0 || r.Level < 0 || len(r.SSTables) == 0 {
		return errors.New("a run is empty or has no place")
	}
	for i, t := range r.SSTables {
		if t.Bytes <= 0 || t.Offset < 0 || t.FileBytes < t.Bytes || t.Offset > t.FileBytes-t.Bytes || t.Bounds.Empty() || !t.Stamps.Sound() {
			return errors.New("an sstable's description is impossible")
		}
		if i > 0 && !r.SSTables[i-1].Bounds.Above(t.Bounds.Lower) {
			return errors.New("two sstables of a run overlap")
		}
	}
	return nil
}

// Bytes returns the size of some sstables.
func Bytes(sstables []*SSTable) (total int64) {
	for _, t := range sstables {
		total += t.Bytes
	}
	return total
}

// SSTables returns the sstables of all runs.
func SSTables(runs []Run) (sstables []*SSTable) {
	for _, run := range runs {
		sstables = append(sstables, run.SSTables...)
	}
	return sstables
}

// Sort puts sstables in order of their first keys.
func Sort(sstables []*SSTable) {
	slices.SortFunc(sstables, func(a, b *SSTable) int { return bytes.Compare(a.Bounds.Lower, b.Bounds.Lower) })
}

// NextID returns an ID that no run has.
func NextID(runs []Run) (id uint64) {
	for _, run := range runs {
		id = max(id, run.ID)
	}
	return id + 1
}

// Overlaps reports whether any sstable of runs overlaps span.
func Overlaps(runs []Run, span base.Span) bool {
	return slices.ContainsFunc(runs, func(run Run) bool {
		from, to := run.Within(span)
		return from < to
	})
}

// MayHold reports whether key is inside the bounds of any sstable of runs.
func MayHold(runs []Run, key []byte) bool {
	return slices.ContainsFunc(runs, func(run Run) bool { return run.Holder(key) != nil })
}
