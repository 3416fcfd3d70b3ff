package binlog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/lsm"
)

// MarkDeleted adds rows to a held version's delete vector, which says that they were logged but
// never took effect. No later read shows them, and a rewrite drops them. That cannot be undone.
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
	var batch lsm.Batch
	if err := l.addToVector(&batch, commitID{version, h.digest}, newDeleteVector(rows)); err != nil {
		return err
	}
	return l.commit(&batch)
}

// commitID is what delete vectors are stored under. It has the digest because a clone stores them before
// rows: if the clone is cut and other rows take that version, a vector must not hide them.
type commitID struct {
	version uint64
	digest  digest
}

func decodeCommitID(d *base.Decoder) commitID {
	id := commitID{d.Uint64(), digest(d.Uint64())}
	d.Require(id.version >= 1 && id.version <= maxVersion)
	return id
}

// deleteVector is the rows of one commit that never took effect: their indexes, ascending.
type deleteVector []uint32

func newDeleteVector(rows []uint32) deleteVector {
	rows = slices.Clone(rows)
	slices.Sort(rows)
	return slices.Compact(rows)
}

func (m deleteVector) appendTo(dst []byte) []byte {
	dst = append(dst, recordFormat)
	next := uint32(0)
	for _, row := range m {
		dst = binary.AppendUvarint(dst, uint64(row-next))
		next = row + 1
	}
	return dst
}

func decodeDeleteVector(value []byte) (m deleteVector, err error) {
	d := decodeRecord(value)
	for next := uint32(0); len(d.Rest) > 0; next++ {
		next += uint32(d.UvarintUpTo(MaxCommitRows))
		d.Require(next < MaxCommitRows)
		m = append(m, next)
	}
	return m, d.finish("delete vector")
}

// hides reports whether a row is marked. Rows must be asked for in ascending order.
func (m *deleteVector) hides(index uint32) bool {
	for len(*m) > 0 && (*m)[0] < index {
		*m = (*m)[1:]
	}
	return len(*m) > 0 && (*m)[0] == index
}

// chunkRows is how many rows of a commit share one stored record of its delete vector. Adding a row
// rewrites only that record. Format 1 kept the whole vector in the first.
const chunkRows = 256

// storedVector returns a commit's whole delete vector.
func (l *Log) storedVector(id commitID, rows uint32) (vector deleteVector, err error) {
	if !l.mayBeMarked(Range{id.version, id.version}) {
		return nil, nil
	}
	for chunk := uint32(0); chunk*chunkRows < rows; chunk++ {
		stored, err := l.storedChunk(id, chunk)
		if err != nil {
			return nil, err
		}
		vector = append(vector, stored...)
	}
	return newDeleteVector(vector), nil
}

func (l *Log) storedChunk(id commitID, chunk uint32) (deleteVector, error) {
	value, err := l.store.meta.Get(l.keys.vectorChunk(id, chunk))
	if errors.Is(err, lsm.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return decodeDeleteVector(value)
}

// eachGrownChunk visits the chunks to which some rows add anything, with those rows in them.
func (l *Log) eachGrownChunk(id commitID, rows deleteVector, visit func(chunk uint32, grown deleteVector)) (err error) {
	mayBeStored := len(rows) > 0 && l.mayBeMarked(Range{id.version, id.version})
	for len(rows) > 0 {
		chunk := rows[0] / chunkRows
		count, _ := slices.BinarySearch(rows, (chunk+1)*chunkRows)
		var stored deleteVector
		if mayBeStored {
			stored, err = l.storedChunk(id, chunk)
		}
		if err != nil {
			return err
		}
		if grown := newDeleteVector(append(stored, rows[:count]...)); len(grown) > len(stored) {
			visit(chunk, grown)
		}
		rows = rows[count:]
	}
	return nil
}

// checkMayGrow refuses more marks for a commit that a store with fixed vectors holds. The caller holds l.writer.
func (l *Log) checkMayGrow(id commitID) error {
	if !l.store.fixedVectors || !l.held.has(id.version) {
		return nil
	}
	h, err := l.header(id.version)
	if err == nil && h.digest == id.digest {
		return fmt.Errorf("%w: version %d has taken effect, so no more of its rows can be marked", ErrConflict, id.version)
	}
	return err
}

// addToVector puts into batch the rows that a commit's delete vector lacks. The caller holds l.writer until
// it has committed the batch.
func (l *Log) addToVector(batch *lsm.Batch, id commitID, rows deleteVector) error {
	grows := false
	err := l.eachGrownChunk(id, rows, func(chunk uint32, grown deleteVector) {
		grows = true
		batch.Set(l.store.meta, l.keys.vectorChunk(id, chunk), grown.appendTo(nil))
	})
	if err != nil || !grows {
		return err
	}
	l.noteMarked(id.version)
	return l.checkMayGrow(id)
}

// vectorScanner walks the stored delete vectors in order of version.
type vectorScanner struct {
	it    *lsm.Iter // nil if there are none
	valid bool
	keys  metaKeys
}

func (v *view) scanVectors(r Range) (vectorScanner, error) {
	if !v.marked.touches(r) {
		return vectorScanner{}, nil
	}
	keys := v.log.keys
	it, err := v.snapshot.NewIter(v.log.store.meta, keys.vectorsFrom(r.First), keys.vectorsFrom(r.Last+1))
	if err != nil {
		return vectorScanner{}, err
	}
	return vectorScanner{it: it, valid: it.First(), keys: keys}, nil
}

// peek returns the commit of the next vector, or the zero commitID at the end.
func (s *vectorScanner) peek() (commitID, error) {
	switch {
	case s.valid:
		return s.keys.commitOfChunk(s.it.Key())
	case s.it != nil:
		return commitID{}, s.it.Err()
	}
	return commitID{}, nil
}

// take returns a commit's vector, and moves past it. Commits must be asked for in ascending order.
func (s *vectorScanner) take(commit commitID) (vector deleteVector, err error) {
	for {
		id, err := s.peek()
		if err != nil {
			return nil, err
		}
		if !s.valid || id.version > commit.version || id.version == commit.version && id.digest > commit.digest {
			return newDeleteVector(vector), nil
		}
		if id == commit {
			chunk, err := decodeDeleteVector(s.it.Value())
			if err != nil {
				return nil, err
			}
			vector = append(vector, chunk...)
		}
		s.valid = s.it.Next()
	}
}

func (s *vectorScanner) close() error {
	if s.it == nil {
		return nil
	}
	return closeIter(s.it)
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
	s = s.add(Range{version, version})
	if len(s) > maxRanges {
		return s.coarsen()
	}
	return s
}
