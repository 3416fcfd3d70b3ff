package cq

import (
	"fmt"
	"log/slog"
	"slices"
	"time"
)

const pollInterval = 250 * time.Millisecond

// MinPhyOffset returns the mark: entries are live while their physical offset is at or above it.
func (s *Store) MinPhyOffset() int64 {
	if entries := s.entries.Load(); entries != nil {
		return int64(entries.TideMark())
	}
	return 0
}

// Expire raises the mark to minPhyOffset, durably; a lower one changes nothing. Reads hide the entries below it at
// once, and their space comes back in the background.
//
// The mark never falls, and hides later records below it too. So the logger is warned of a mark beyond the last record.
func (s *Store) Expire(minPhyOffset int64) error {
	if err := s.checkWritable(); err != nil || minPhyOffset <= s.MinPhyOffset() {
		return err
	}
	s.upkeep.Lock()
	defer s.upkeep.Unlock()
	var slots []*queue
	_, err := s.withWriter(func() error {
		s.writer.comingMark = max(s.writer.comingMark, minPhyOffset)
		slots = s.queues.slots
		if end := s.state.dispatched; 0 < end && end < minPhyOffset {
			s.warn("cq: expiring beyond the last record; records below the new mark will never be readable",
				slog.Int64("mark", minPhyOffset), slog.Int64("dispatched", end))
		}
		return nil
	})
	if err != nil {
		return err
	}

	// A queue's end must be in its record before the engine may drop its last chunk. Appends go on meanwhile, and
	// record the end of any queue that they leave below comingMark.
	for page := range slices.Chunk(s.endingBetween(slots, s.MinPhyOffset(), minPhyOffset), pageQueues) {
		if err := s.recordEnds(page); err != nil {
			return err
		}
	}
	return s.entries.Load().RaiseTideMark(uint64(minPhyOffset))
}

// endingBetween returns the queues whose last physical offset is in [low, high).
func (s *Store) endingBetween(slots []*queue, low, high int64) (queues []*queue) {
	for page := range slices.Chunk(slots, pageQueues) {
		s.mu.RLock()
		for _, q := range page {
			if q != nil && low <= q.lastPhy && q.lastPhy < high {
				queues = append(queues, q)
			}
		}
		s.mu.RUnlock()
	}
	return queues
}

func (s *Store) recordEnds(queues []*queue) error {
	_, err := s.withWriter(func() error {
		for _, q := range queues {
			s.writer.setQueue(q.name(), q.number, q.tail)
		}
		_, err := s.db.CommitToFreeRoom(&s.writer.batch) // Raising the mark syncs it.
		return err
	})
	return err
}

// startPolling follows the supplier now, and from then on in the background.
func (s *Store) startPolling() {
	s.life.Repeat(nil, s.logger, "cq: cannot raise the mark, and will keep trying", func() (time.Duration, error) {
		return pollInterval, s.followSupplier()
	})
}

func (s *Store) followSupplier() error {
	if s.supplier == nil {
		return nil
	}
	minPhyOffset, err := callSupplier(s.supplier)
	if err != nil {
		return err
	}
	return s.Expire(minPhyOffset)
}

// callSupplier keeps a panic from ending the process on a goroutine where the user could not recover it.
func callSupplier(supplier func() int64) (minPhyOffset int64, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("cq: Options.MinPhyOffset panicked: %v", cause)
		}
	}()
	return supplier(), nil
}
