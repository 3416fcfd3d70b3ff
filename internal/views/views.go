// Package views holds what reads see of each family: its memtables and runs at one moment. A read pins a
// view, and what it pins is freed or deleted only after it has let go.
package views

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tidemark/tidemark/internal/manifest"
	"github.com/tidemark/tidemark/internal/runs"
)

// View is where a family's data is. It never changes: a freeze, a range delete or an edit makes another.
type View struct {
	Contents
	refs atomic.Int32 // One for being current, and one for each reader.
}

// Contents is what a view holds. It owns one reference to each part.
type Contents struct {
	Info           manifest.Info
	Active, Frozen Layer
	Runs           *runs.Pinned
	// Epoch rises whenever writes may have gone anywhere but into Active.
	Epoch uint64
}

// Ref adds a reference. The caller must know that another is held meanwhile.
func (v *View) Ref() { v.refs.Add(1) }

// Release gives a reference back.
func (v *View) Release() {
	if v.refs.Add(-1) > 0 {
		return
	}
	v.Active.Memtable.unref()
	v.Frozen.Memtable.unref()
	v.Runs.Unref()
}

func newView(c Contents) *View {
	c.Active.Memtable.ref()
	c.Frozen.Memtable.ref()
	c.Runs.Ref()
	v := &View{Contents: c}
	v.refs.Store(1)
	return v
}

// Slot is the place of a family's current view.
type Slot struct {
	// Guarded by Set.mu.
	view         *View  // nil once removed.
	pinsAtChange uint64 // The pins up to this serial read an earlier view.

	removed  atomic.Bool
	tideMark atomic.Uint64
}

// IsRemoved reports whether the family was dropped, or the database closed.
func (s *Slot) IsRemoved() bool { return s.removed.Load() }

// TideMark returns that of the current view, or of the last.
func (s *Slot) TideMark() uint64 { return s.tideMark.Load() }

// Set is the views of a database. It is safe for concurrent use, and its zero value is empty.
type Set struct {
	mu        sync.RWMutex // Never held across I/O.
	slots     map[uint32]*Slot
	pins      uint64 // Counts the calls of Pin.
	newestPin *Pin
	// visible is the sequence number of the last write that reads may see.
	visible atomic.Uint64

	retiredBytes atomic.Int64
}

// Slot returns the slot of a family, or nil.
func (s *Set) Slot(id uint32) *Slot {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.slots[id]
}

// Add gives a family its first view.
func (s *Set) Add(first Contents) {
	slot := &Slot{view: newView(first)}
	slot.tideMark.Store(first.Info.TideMark)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slots == nil {
		s.slots = map[uint32]*Slot{}
	}
	s.slots[first.Info.ID] = slot
}

// Remove takes a family's view away.
func (s *Set) Remove(id uint32) {
	s.mu.Lock()
	slot := s.slots[id]
	s.handToPins(slot)
	last := slot.view
	slot.view = nil
	slot.removed.Store(true)
	delete(s.slots, id)
	s.mu.Unlock()
	last.Release()
}

// Publish lets reads see the writes up to seq.
func (s *Set) Publish(seq uint64) { s.visible.Store(seq) }

// Change gives each of the slots that is not removed a changed copy of its view, all in one step.
// If seq is not 0, Publish is part of that step.
func (s *Set) Change(slots []*Slot, seq uint64, change func(i int, c *Contents)) {
	replaced := make([]*View, 0, len(slots))
	s.mu.Lock()
	for i, slot := range slots {
		if old := slot.view; old != nil {
			s.handToPins(slot)
			contents := old.Contents
			change(i, &contents)
			slot.view = newView(contents)
			slot.tideMark.Store(contents.Info.TideMark)
			replaced = append(replaced, old)
		}
	}
	if seq != 0 {
		s.Publish(seq)
	}
	s.mu.Unlock()
	for _, old := range replaced {
		old.Release()
	}
}

// Now returns a family as it is, for the caller to release, or false if it is removed. It takes the view
// and the sequence number under one lock: read apart, they race with a flush.
func (s *Set) Now(slot *Slot) (Moment, bool) {
	s.mu.RLock()
	m := slot.momentAt(s.visible.Load())
	s.mu.RUnlock()
	return m, m.View != nil
}

// Together returns some families, or with nil all, as they are at one moment. They come in order of ID,
// without those that are removed. The caller releases each.
func (s *Set) Together(slots []*Slot) []Moment {
	s.mu.RLock()
	if slots == nil {
		for _, slot := range s.slots {
			slots = append(slots, slot)
		}
	}
	seq, moments := s.visible.Load(), make([]Moment, 0, len(slots))
	for _, slot := range slots {
		if m := slot.momentAt(seq); m.View != nil {
			moments = append(moments, m)
		}
	}
	s.mu.RUnlock()
	slices.SortFunc(moments, func(a, b Moment) int { return cmp.Compare(a.Info.ID, b.Info.ID) })
	return moments
}

// momentAt needs Set.mu.
func (s *Slot) momentAt(seq uint64) Moment {
	if s.view != nil {
		s.view.Ref()
	}
	return Moment{s.view, seq}
}
