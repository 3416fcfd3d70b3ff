package views

import (
	"sync/atomic"

	"github.com/tidemark/tidemark/memtable"
)

// Memtable is a memtable whose memory is reused once its writer has retired it and no view holds it.
type Memtable struct {
	*memtable.Memtable
	set  *Set
	refs atomic.Int32
}

// Layer is a memtable as one view reads it. The zero Layer is empty.
type Layer struct {
	memtable.View
	Memtable *Memtable
}

// NewMemtable returns a memtable that the caller must retire.
func (s *Set) NewMemtable(opts memtable.Options) *Memtable {
	opts.OffHeap = true
	m := &Memtable{Memtable: memtable.New(&opts), set: s}
	m.refs.Store(1)
	return m
}

// Layer returns the memtable as it is now. Only its writer may call it.
func (m *Memtable) Layer() Layer { return Layer{m.View(), m} }

// Retire gives the writer's reference back.
func (m *Memtable) Retire() {
	m.set.retiredBytes.Add(m.Bytes())
	m.unref()
}

// RetiredBytes returns the size of the retired memtables that reads still hold.
func (s *Set) RetiredBytes() int64 { return s.retiredBytes.Load() }

// Bytes returns the memory of the layer's memtable.
func (l Layer) Bytes() int64 {
	if l.Memtable == nil {
		return 0
	}
	return l.Memtable.Bytes()
}

func (m *Memtable) ref() {
	if m != nil {
		m.refs.Add(1)
	}
}

func (m *Memtable) unref() {
	if m != nil && m.refs.Add(-1) == 0 {
		m.set.retiredBytes.Add(-m.Bytes())
		m.Free()
	}
}
