package binlog

import (
	"cmp"
	"errors"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/lsm"
)

// view is a log at one moment: its rows, delete vectors, versions and floor.
type view struct {
	log         *Log
	family      *lsm.Family
	snapshot    *lsm.Snapshot
	held        rangeSet // or as much of it as the view was made for
	marked      rangeSet // a superset of the versions with a delete vector
	floor       uint64
	lastExpired versionOrigin
}

// view returns a view of all versions. It costs in proportion to the log's gaps.
func (l *Log) view() (*view, error) {
	return l.viewOf(func(rangeSet, uint64) (Range, error) { return Range{1, maxVersion}, nil })
}

// viewOf returns a view of the range that pick chooses, under l.mu, from the held versions and the floor.
func (l *Log) viewOf(pick func(held rangeSet, floor uint64) (Range, error)) (*view, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil, lsm.ErrClosed
	}
	if l.halfReset != nil {
		return nil, l.halfReset
	}
	snapshot, err := l.store.db.Snapshot(l.family, l.store.meta)
	if err != nil {
		return nil, err
	}
	// An Expire in progress may have raised the tide mark already. Read after the snapshot, the
	// floor is never below what the snapshot hides.
	floor := max(l.floor, l.family.TideMark())
	v := &view{log: l, family: l.family, snapshot: snapshot, floor: floor, lastExpired: l.lastExpired}
	if marked := l.marked.Load(); marked != nil {
		v.marked = *marked
	}
	r, err := pick(l.held.from(floor), floor)
	if err != nil {
		v.close()
		return nil, err
	}
	v.held = l.held.within(Range{max(r.First, floor), r.Last})
	return v, nil
}

// close releases the snapshot. That fails only once the store is closed, which has released it too.
func (v *view) close() { _ = v.snapshot.Close() }

func (v *view) header(version uint64) (header, error) {
	value, err := v.snapshot.Get(v.family, versionKey(version))
	return foundHeader(version, value, err)
}

func foundHeader(version uint64, value []byte, err error) (header, error) {
	if errors.Is(err, lsm.ErrNotFound) {
		return header{}, base.Corruptf("version %d has no header", version)
	} else if err != nil {
		return header{}, err
	}
	return decodeHeader(value)
}

// eachEntry visits the stored entries of a range.
func (v *view) eachEntry(r Range, visit func(key, value []byte) error) error {
	it, err := v.entries(r)
	if err != nil {
		return err
	}
	return eachEntry(it, visit)
}

func (v *view) entries(r Range) (*lsm.Iter, error) {
	return v.snapshot.NewIter(v.family, versionKey(r.First), versionKey(r.Last+1))
}

// eachVector visits the stored delete vectors of the held versions in a range.
func (v *view) eachVector(r Range, visit func(commitID, deleteVector) error) (err error) {
	vectors, err := v.scanVectors(r)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, vectors.close()) }()
	for {
		id, err := vectors.peek()
		if err != nil || !vectors.valid {
			return err
		}
		vector, err := vectors.take(id)
		if err == nil && v.held.has(id.version) {
			err = visit(id, vector)
		}
		if err != nil {
			return err
		}
	}
}

// piece is held versions that are stored together: in one sstable, or in memory.
type piece struct {
	Range
	extent *lsm.Extent // nil for memory
}

// whole reports whether the piece is all of an sstable.
func (p piece) whole() bool {
	return p.extent != nil && p.Range == Range{p.extent.First, p.extent.Last}
}

// piecesOf returns where some held versions are stored, in ascending order. What no sstable holds is in memory.
func (v *view) piecesOf(versions rangeSet) ([]piece, error) {
	extents, err := v.snapshot.Extents(v.family)
	if err != nil {
		return nil, err
	}
	var pieces []piece
	add := func(stored Range, extent *lsm.Extent) {
		for _, r := range versions.within(stored) {
			pieces = append(pieces, piece{r, extent})
		}
	}
	next := uint64(1)
	for i, e := range extents {
		add(Range{next, e.First - 1}, nil)
		add(Range{e.First, e.Last}, &extents[i])
		next = e.Last + 1
	}
	add(Range{next, maxVersion}, nil)
	return pieces, nil
}
