package lsm

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/tidemark/tidemark/internal/memtable"
	"github.com/tidemark/tidemark/internal/picker"
)

// Family is one sorted map in a database. Empty keys and empty values are legal.
type Family struct {
	db     *DB
	id     uint32
	name   string
	opts   FamilyOptions
	picker picker.Picker

	life context.Context // Ends when the family is dropped or the database closed.
	end  context.CancelCauseFunc

	memtable  *memtable.Memtable // Takes the writes; nil until the first. Guarded by db.commitMu.
	republish bool               // Its view lacks the memtable or a range delete. Likewise.
	dropped   bool               // Likewise.

	view     *view // Guarded by db.viewMu; nil once dropped or closed.
	tideMark atomic.Uint64
	jobs     familyJobs
}

// Name returns the family's name.
func (f *Family) Name() string { return f.name }

// Get returns a copy of key's value, or [ErrNotFound].
func (f *Family) Get(key []byte) ([]byte, error) {
	m, err := f.now()
	if err != nil {
		return nil, err
	}
	defer m.release()
	return m.get(key)
}

// VisitParts gives visit the stored parts of key, until it returns false: the merge operands, newest
// first, and then the value under them. It merges nothing, copies nothing, and shows parts below the
// tide mark too. The bytes hold only during the visit, and must not be changed.
func (f *Family) VisitParts(key []byte, visit func(part []byte) bool) error {
	m, err := f.now()
	if err != nil {
		return err
	}
	defer m.release()
	_, err = m.visitParts(key, visit)
	return err
}

// NewIter returns an iterator over the keys in [lower, upper) as they are now. nil is unbounded.
func (f *Family) NewIter(lower, upper []byte) (*Iter, error) {
	m, err := f.now()
	if err != nil {
		return nil, err
	}
	return newIter(m, lower, upper), nil
}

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
	if cap(b.data) <= maxGroupBytes {
		b.Reset()
		singleWrites.Put(b)
	}
	return err
}
