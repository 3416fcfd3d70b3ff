package lsm

import (
	"cmp"
	"slices"
	"sync"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/views"
)

// Snapshot reads families as they all were at one moment. Until it is closed it keeps that
// moment's files and memtables, which [Metrics] shows as pinned.
type Snapshot struct {
	db *DB
	// whole is set for a snapshot of all families, in which one made later is empty.
	whole bool

	mu      sync.RWMutex
	moments []views.Moment // By family ID.
	closed  bool
}

// Snapshot returns a snapshot of some families, or of all if none is given.
func (db *DB) Snapshot(families ...*Family) (*Snapshot, error) {
	var slots []*views.Slot
	for _, f := range families {
		if f == nil || f.db != db {
			return nil, errForeignFamily
		}
		slots = append(slots, f.target.Slot)
	}
	s := &Snapshot{db: db, whole: slots == nil, moments: db.views.Together(slots)}
	db.snapshots.Add(1)
	err := db.life.Err()
	if err == nil && len(s.moments) < len(families) {
		err = families[slices.IndexFunc(slots, (*views.Slot).IsRemoved)].errDropped()
	}
	if err != nil {
		_ = s.Close() // It is new, so this cannot fail.
		return nil, err
	}
	return s, nil
}

// Get is [Family.Get] as of the snapshot.
func (s *Snapshot) Get(f *Family, key []byte) ([]byte, error) {
	m, err := s.momentOf(f)
	switch {
	case err != nil:
		return nil, err
	case m.View == nil:
		return nil, ErrNotFound
	}
	defer m.Release()
	return f.get(m, key)
}

// NewIter is [Family.NewIter] as of the snapshot. The iterator may outlive it.
func (s *Snapshot) NewIter(f *Family, lower, upper []byte) (*Iter, error) {
	m, err := s.momentOf(f)
	switch {
	case err != nil:
		return nil, err
	case m.View == nil:
		return &Iter{family: f}, nil
	}
	return f.newIter(m, lower, upper), nil
}

// Close releases what the snapshot holds.
func (s *Snapshot) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return ErrClosed
	}
	for _, m := range s.moments {
		m.Release()
	}
	s.closed = true
	s.moments = nil
	s.db.snapshots.Add(-1)
	return nil
}

// momentOf returns a moment for the caller to release, or the zero one if f did not exist yet.
func (s *Snapshot) momentOf(f *Family) (views.Moment, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	switch {
	case s.closed || s.db.life.Err() != nil:
		return views.Moment{}, ErrClosed
	case f == nil || f.db != s.db:
		return views.Moment{}, errForeignFamily
	}
	i, found := slices.BinarySearchFunc(s.moments, f.target.ID, func(m views.Moment, id uint32) int { return cmp.Compare(m.Info.ID, id) })
	switch {
	case found:
		s.moments[i].Ref()
		return s.moments[i], nil
	case !s.whole:
		return views.Moment{}, base.Invalid("family %q is not in the snapshot", f.Name())
	case f.target.Slot.IsRemoved():
		return views.Moment{}, f.errDropped()
	}
	return views.Moment{}, nil
}
