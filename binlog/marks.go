package binlog

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/tidemark/tidemark/lsm"
)

// MarkDeleted adds rows to a held version's delete vector, which says that they were logged but
// never took effect. No later read shows them, and a rewrite drops them. A mark cannot be undone.
func (l *Log) MarkDeleted(version uint64, rows ...uint32) (err error) {
	defer l.annotate(&err)
	if err := l.lockWriter(); err != nil {
		return err
	}
	defer l.endWrite(&err)
	if err := requireHeld(l.held, l.floor, Range{version, version}); err != nil {
		return err
	}
	h, err := l.header(version)
	if err != nil {
		return err
	}
	if err := checkIndexes(rows, h.rows); err != nil {
		return err
	}
	return l.writeMarks(commitID{version, h.digest}, newMarks(rows))
}

// commitID is what marks are stored under. It has the digest because a clone stores marks before
// rows: if the clone is cut and other rows take that version, the marks must not hide them.
type commitID struct {
	version uint64
	digest  digest
}

func (d *decoder) commitID() commitID {
	id := commitID{d.uint64(), digest(d.uint64())}
	d.require(id.version >= 1 && id.version <= maxVersion)
	return id
}

// marks is one commit's delete vector: row indexes, ascending.
type marks []uint32

func newMarks(rows []uint32) marks {
	rows = slices.Clone(rows)
	slices.Sort(rows)
	return slices.Compact(rows)
}

func (m marks) appendTo(dst []byte) []byte {
	dst = append(dst, recordFormat)
	next := uint32(0)
	for _, row := range m {
		dst, next = binary.AppendUvarint(dst, uint64(row-next)), row+1
	}
	return dst
}

func decodeMarks(value []byte) (m marks, err error) {
	d := decodeRecord(value)
	for next := uint32(0); len(d.data) > 0; next++ {
		next += uint32(d.uvarint(MaxCommitRows))
		d.require(next < MaxCommitRows)
		m = append(m, next)
	}
	return m, d.finish("delete vector")
}

// hides reports whether a row is marked. Rows must be asked for in ascending order.
func (m *marks) hides(index uint32) bool {
	for len(*m) > 0 && (*m)[0] < index {
		*m = (*m)[1:]
	}
	return len(*m) > 0 && (*m)[0] == index
}

func (l *Log) storedMarks(id commitID) (marks, error) {
	if !l.mayBeMarked(Range{id.version, id.version}) {
		return nil, nil
	}
	value, err := l.store.meta.Get(l.keys.marks(id))
	if errors.Is(err, lsm.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return decodeMarks(value)
}

// grownMarks returns the union of m and the stored marks, or nil if m adds none.
func (l *Log) grownMarks(id commitID, m marks) (marks, error) {
	if len(m) == 0 {
		return nil, nil
	}
	stored, err := l.storedMarks(id)
	if m = newMarks(append(stored, m...)); err != nil || len(m) == len(stored) {
		return nil, err
	}
	return m, nil
}

// addMarks puts m into batch, if it adds any. The caller holds l.writer until it has applied the batch.
func (l *Log) addMarks(batch *lsm.Batch, id commitID, m marks) (added bool, err error) {
	if m, err = l.grownMarks(id, m); m == nil {
		return false, err
	}
	l.noteMarked(id.version)
	batch.Set(l.store.meta, l.keys.marks(id), m.appendTo(nil))
	return true, nil
}

func (l *Log) writeMarks(id commitID, m marks) error {
	var batch lsm.Batch
	if added, err := l.addMarks(&batch, id, m); !added {
		return err
	}
	return l.commit(&batch)
}

// mayBeMarked never says no for a marked version. It takes no lock, since the engine asks it while
// holding its own.
func (l *Log) mayBeMarked(r Range) bool { return l.marked.Load().touches(r) }

func (l *Log) noteMarked(version uint64) {
	if marked := *l.marked.Load(); !marked.has(version) {
		marked = addRoughly(slices.Clone(marked), version)
		l.marked.Store(&marked)
	}
}

// addRoughly adds a version to a set that trades precision for a bounded size.
func addRoughly(s rangeSet, version uint64) rangeSet {
	const maxRanges = 128
	if s = s.add(Range{version, version}); len(s) > maxRanges {
		return s.coarsen()
	}
	return s
}
