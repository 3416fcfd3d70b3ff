package views

// Pin keeps all families readable as they were at one moment. Making one costs the same however many
// families there are, since it takes a family's view only when that is about to be replaced.
// The zero Pin is ready for [Set.Pin]. It must not be copied afterwards.
type Pin struct {
	// Seq is the last write that it shows.
	Seq uint64

	// Guarded by Set.mu.
	serial       uint64 // Counts the pins from 1; 0 once released.
	older, newer *Pin
	replaced     map[*Slot]*View
}

// Pin sets p to this moment. Unpin must follow.
func (s *Set) Pin(p *Pin) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pins++
	*p = Pin{Seq: s.visible.Load(), serial: s.pins, older: s.newestPin}
	if p.older != nil {
		p.older.newer = p
	}
	s.newestPin = p
}

// Unpin releases what p holds. It may run beside At.
func (s *Set) Unpin(p *Pin) {
	s.mu.Lock()
	if p.older != nil {
		p.older.newer = p.newer
	}
	if p.newer != nil {
		p.newer.older = p.older
	} else if s.newestPin == p {
		s.newestPin = p.older
	}
	replaced := p.replaced
	p.serial, p.older, p.newer, p.replaced = 0, nil, nil, nil
	s.mu.Unlock()
	for _, view := range replaced {
		view.Release()
	}
}

// At returns a family as it was at a pin, for the caller to release. One that was added later is as it
// was added. At reports false if the family had been removed by then, or after Unpin.
func (s *Set) At(p *Pin, slot *Slot) (Moment, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	view := p.replaced[slot]
	if p.serial > slot.pinsAtChange {
		view = slot.view
	}
	if view == nil {
		return Moment{}, false
	}
	view.Ref()
	return Moment{view, p.Seq}, true
}

// handToPins gives a view that is about to be replaced to the pins that read it. It needs Set.mu.
func (s *Set) handToPins(slot *Slot) {
	for p := s.newestPin; p != nil && p.serial > slot.pinsAtChange; p = p.older {
		if p.replaced == nil {
			p.replaced = map[*Slot]*View{}
		}
		slot.view.Ref()
		p.replaced[slot] = slot.view
	}
	slot.pinsAtChange = s.pins
}
