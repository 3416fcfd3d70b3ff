package lsm

import (
	"context"
	"sync"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/commit"
	"github.com/tidemark/tidemark/internal/jobs"
	"github.com/tidemark/tidemark/internal/views"
)

// Family is one sorted map in a database. Empty keys and empty values are legal.
type Family struct {
	db     *DB
	opts   FamilyOptions
	picker jobs.Picker
	target commit.Target

	life context.Context // Ends when the family is dropped or the database closed.
	end  context.CancelCauseFunc

	compactor compactor
}

// Name returns the family's name.
func (f *Family) Name() string { return f.target.Name }

// Get returns a copy of key's value, or [ErrNotFound].
func (f *Family) Get(key []byte) ([]byte, error) {
	m, err := f.now()
	if err != nil {
		return nil, err
	}
	defer m.Release()
	return f.get(m, key)
}

// VisitParts gives visit the stored parts of key, until it returns false: the merge operands, newest
// first, and then the value under them. It merges nothing, copies nothing, and shows parts below the
// tide mark too. The bytes hold only during the visit, and must not be changed.
func (f *Family) VisitParts(key []byte, visit func(part []byte) bool) error {
	m, err := f.now()
	if err != nil {
		return err
	}
	defer m.Release()
	_, err = m.Get(key, visit)
	return err
}

// NewIter returns an iterator over the keys in [lower, upper) as they are now. nil is unbounded.
func (f *Family) NewIter(lower, upper []byte) (*Iter, error) {
	m, err := f.now()
	if err != nil {
		return nil, err
	}
	return f.newIter(m, lower, upper), nil
}

// now returns the family as it is, for the caller to release.
func (f *Family) now() (views.Moment, error) {
	m, exists := f.db.views.Now(f.target.Slot)
	if err := f.db.life.Err(); err != nil {
		if exists {
			m.Release()
		}
		return views.Moment{}, err
	}
	if !exists {
		return views.Moment{}, f.errDropped()
	}
	return m, nil
}

func (f *Family) errDropped() error { return base.Dropped(f.Name()) }

// Set stores a value.
func (f *Family) Set(key, value []byte) error {
	b := singleWrites.Get().(*Batch)
	b.Set(f, key, value)
	return f.applySingle(b)
}

// Delete removes a key. It need not exist.
func (f *Family) Delete(key []byte) error {
	b := singleWrites.Get().(*Batch)
	b.Delete(f, key)
	return f.applySingle(b)
}

var singleWrites = sync.Pool{New: func() any { return new(Batch) }}

func (f *Family) applySingle(b *Batch) error {
	err := f.db.Apply(b)
	if cap(b.writes.Data) <= commit.MaxGroupBytes {
		b.Reset()
		singleWrites.Put(b)
	}
	return err
}
