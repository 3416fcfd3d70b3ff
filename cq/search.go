package cq

import (
	"errors"
	"fmt"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/lsm"
)

// Boundary says which side of a time [Store.SeekTime] looks for.
type Boundary int

const (
	// Lower finds the first offset stored at or after the time, or else the queue's next offset.
	Lower Boundary = iota
	// Upper finds the last offset stored at or before the time, or else gives [lsm.ErrNotFound].
	Upper
)

// Bounds returns the offsets of a queue's live entries, [first, next). An unknown queue is [0, 0), and one whose
// entries have all expired stays at [next, next).
func (s *Store) Bounds(q Queue) (first, next int64, err error) {
	err = s.read(q, func(r *reader) error {
		err := r.findFirst()
		first, next = r.first, r.next
		return err
	})
	if err != nil {
		return 0, 0, err
	}
	return first, next, nil
}

// NextOffset returns the offset that a queue's next record must have, which is 0 for an unknown queue.
// Unlike [Store.Bounds] it never reads the disk, so a writer can ask for every record.
func (s *Store) NextOffset(q Queue) int64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if found := s.queues.find(q); found != nil {
		return found.next
	}
	return 0
}

// SeekTime finds an offset among a queue's live entries by store time. It bisects, so where times fall it finds some
// offset at which they cross unixMilli, not always the first or last.
func (s *Store) SeekTime(q Queue, unixMilli int64, b Boundary) (int64, error) {
	if b != Lower && b != Upper {
		return 0, base.Invalid("boundary %d is neither Lower nor Upper", b)
	}
	var offset int64
	err := s.read(q, func(r *reader) (err error) {
		if err := r.findFirst(); err != nil {
			return err
		}
		offset, err = r.search(func(e *Entry) bool {
			return e.StoreTime > unixMilli || b == Lower && e.StoreTime == unixMilli
		})
		if err != nil || b == Lower {
			return err
		}
		offset--
		if offset < r.first {
			return fmt.Errorf("%w: %s has no live entry at or before time %d", lsm.ErrNotFound, q.describe(), unixMilli)
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return offset, nil
}

// search returns the first live offset whose entry has reached some point, or r.next. findFirst must come before it.
func (r *reader) search(reached func(*Entry) bool) (int64, error) {
	return bisect(r.first, r.next, func(offset int64) (bool, error) {
		entries, err := r.peek(offset, offset+1)
		return err == nil && reached(&entries[0]), err
	})
}

func bisect(low, high int64, reached func(offset int64) (bool, error)) (int64, error) {
	for low < high {
		middle := low + (high-low)/2
		switch ok, err := reached(middle); {
		case err != nil:
			return 0, err
		case ok:
			high = middle
		default:
			low = middle + 1
		}
	}
	return low, nil
}

// findFirst makes r.first exact. Heads are moved on demand, so that expiry need not read every queue.
func (r *reader) findFirst() error {
	if r.lastPhy < r.mark {
		r.first = r.next
		return nil
	}
	if r.firstPhy >= r.mark {
		return nil
	}
	var firstPhy int64
	sawMissing := false
	first, err := bisect(r.first, r.next, func(offset int64) (bool, error) {
		entries, err := r.peek(offset, offset+1)
		if errors.Is(err, errMissing) {
			sawMissing = true
			return false, nil
		}
		if err != nil || entries[0].PhyOffset < r.mark {
			return false, err
		}
		firstPhy = entries[0].PhyOffset
		return true, nil
	})
	if err != nil {
		return err
	}
	if first == r.next || sawMissing && r.store.MinPhyOffset() != r.mark {
		return errMissing
	}
	r.head = head{first, firstPhy}
	r.keepHead()
	return nil
}

// keepHead stores the head that findFirst found, to save later readers the search. It is harmless if the queue has
// been replaced, since r.queue is then no longer in the index.
func (r *reader) keepHead() {
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	if r.queue.number == r.number && r.queue.first <= r.first {
		r.queue.head = r.head
	}
}
