package cq

import (
	"fmt"
	"math"
	"slices"
)

// Truncate forgets every entry at or after phyOffset, for a commit log that has lost its tail. It is durable when it
// returns. A queue that it empties stays at its first dropped offset, and records at or after phyOffset are new again,
// also in deleted topics. Below the mark it gives [ErrExpired]; at or after [Store.Dispatched] it changes nothing.
//
// Reads go on meanwhile, and see the queues cut one after another. If it fails part of the way, the next write or
// the next Open finishes it.
func (s *Store) Truncate(phyOffset int64) error {
	s.upkeep.Lock()
	defer s.upkeep.Unlock()
	receipt, err := s.withWriter(func() error { return s.truncate(phyOffset) })
	if err != nil {
		return err
	}
	return s.db.SyncTo(receipt) // Even with nothing to do: an earlier call may have failed before its sync.
}

func (s *Store) truncate(phyOffset int64) error {
	if mark := s.MinPhyOffset(); phyOffset < mark {
		return fmt.Errorf("%w: cannot truncate to physical offset %d, below the mark %d", ErrExpired, phyOffset, mark)
	}
	st := s.state
	if phyOffset >= st.dispatched {
		return nil
	}
	st.dispatched, st.truncating = phyOffset, true
	if err := s.commitState(st); err != nil {
		return err
	}
	return s.finishTruncation()
}

func (s *Store) commitState(st state) error {
	s.writer.setState(st)
	if err := s.commit(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state = st
	return nil
}

// finishTruncation does the work that the state asks for, in batches of bounded size. It can be run again.
func (s *Store) finishTruncation() error {
	st := s.state
	if !st.truncating {
		return nil
	}
	queues := s.endingBetween(s.queues.slots, st.dispatched, math.MaxInt64)
	sortByNumber(queues)
	for page := range slices.Chunk(queues, pageQueues) {
		if err := s.cutQueues(page, st.dispatched); err != nil {
			return err
		}
	}
	if err := s.lowerDeletions(st.dispatched); err != nil {
		return err
	}
	st.truncating = false
	return s.commitState(st)
}

func (s *Store) cutQueues(queues []*queue, phyOffset int64) error {
	shorter := make([]*queue, len(queues))
	for i, q := range queues {
		var stored extent
		var kept []Entry
		err := s.read(q.name(), func(r *reader) (err error) {
			stored, kept, err = r.cut(phyOffset)
			return err
		})
		if err != nil {
			return err
		}
		firstGone := stored.next / chunkEntries
		if len(kept) > 0 && stored.next%chunkEntries != 0 {
			s.writer.setChunk(q.number, kept) // Not a merge, which would leave the dropped slots filled.
			firstGone++
		}
		s.writer.deleteChunks(extent{number: q.number, tail: q.tail}, firstGone)
		s.writer.setQueue(q.name(), q.number, stored.tail)
		shorter[i] = newQueue(q.name(), stored)
	}
	return s.commitAndReplace(func() {
		for _, q := range shorter {
			s.queues.put(q)
		}
	})
}

// cut returns what is left of the queue before phyOffset, and the live entries of its last chunk.
func (r *reader) cut(phyOffset int64) (_ extent, lastChunk []Entry, err error) {
	if err := r.findFirst(); err != nil {
		return extent{}, nil, err
	}
	if r.firstPhy >= phyOffset {
		// The entry before, if any, has expired, and so lay somewhere below the mark.
		return emptyExtent(r.number, r.first, r.mark-1), nil, nil
	}
	next, err := r.search(func(e *Entry) bool { return e.PhyOffset >= phyOffset })
	if err != nil {
		return extent{}, nil, err
	}
	if lastChunk, err = r.appendEntries(nil, max(r.first, (next-1)/chunkEntries*chunkEntries), next); err != nil {
		return extent{}, nil, err
	}
	if len(lastChunk) == 0 {
		return extent{}, nil, errMissing
	}
	return extent{r.number, r.head, tail{next, lastChunk[len(lastChunk)-1].PhyOffset}}, lastChunk, nil
}

// lowerDeletions makes records at or after phyOffset new again, in deleted topics and queues too.
func (s *Store) lowerDeletions(phyOffset int64) error {
	return present.scan(s.meta, prefixRange(deletionPrefix), func(key, value []byte) error {
		del, err := parseDeletion(key, value)
		if err != nil || del.ignoreBefore <= phyOffset {
			return err
		}
		del.ignoreBefore = phyOffset
		s.writer.setDeletion(key, del)
		if s.writer.batch.Len() < pageQueues {
			return nil
		}
		return s.commit()
	})
}
