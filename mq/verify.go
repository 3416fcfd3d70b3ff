package mq

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tidemark/tidemark/cq"
	"github.com/tidemark/tidemark/lsm"
)

// Verify reads the whole store. Besides all that [cq.Store.Verify] checks, every live offset must have its message,
// every delayed message its timer, and no position may be ahead of its queue. What it finds is [lsm.ErrCorrupt].
func (s *Store) Verify(ctx context.Context) error {
	if err := s.index.Verify(ctx); err != nil {
		return err
	}
	return s.check(ctx, inspection{
		lostMessage: func(q Queue, e cq.Entry) error {
			return fmt.Errorf("%w: %s lacks the message at offset %d", lsm.ErrCorrupt, describe(q), e.Offset)
		},
		lostTimer: func(m *Message, _ int64) error {
			return fmt.Errorf("%w: a delayed message for %s has no timer", lsm.ErrCorrupt, describe(m.Queue))
		},
		positionAhead: func(p Position) error {
			return fmt.Errorf("%w: group %q is at offset %d, beyond the end of %s", lsm.ErrCorrupt, p.Group, p.Next, describe(p.Queue))
		},
	})
}

// Mend makes a store whole again from which salvage has dropped damaged keys, and returns how many messages were lost
// from its queues. Its index must be sound. Read passes over the offsets of the lost messages from then on. A position
// that is ahead of its queue moves back to the end, and a delayed message that lost its timer gets a new one.
func (s *Store) Mend(ctx context.Context) (lost int64, err error) {
	if err := s.enterToWrite(); err != nil {
		return 0, err
	}
	defer s.life.Leave()
	w := &s.writer
	err = s.check(ctx, inspection{
		lostMessage: func(q Queue, e cq.Entry) error {
			lost++
			return s.bodies.Set(appendBodyKey(nil, segmentOf(e.PhyOffset), q, e.Offset), appendInt64(nil, e.PhyOffset))
		},
		lostTimer: func(m *Message, serial int64) error {
			s.addTimer(m, serial)
			return s.index.AppendWith(nil, &w.batch)
		},
		positionAhead: func(p Position) error {
			return s.groups.Set(appendPositionKey(nil, p.Group, p.Queue), appendInt64(nil, s.index.NextOffset(p.Queue)))
		},
	})
	return lost, cmp.Or(err, s.Sync())
}

// An inspection says what to do about each kind of fault. Writes go on while the store is read, so what looks like a
// fault is looked at again under the writer's lock, and the functions are called under that lock.
type inspection struct {
	lostMessage   func(Queue, cq.Entry) error
	lostTimer     func(m *Message, serial int64) error
	positionAhead func(Position) error
}

func (s *Store) check(ctx context.Context, on inspection) error {
	topics, err := s.Topics()
	if err != nil {
		return err
	}
	for _, topic := range topics {
		queues, err := s.Queues(topic)
		if err != nil {
			return err
		}
		for _, q := range queues {
			if err := s.checkQueue(ctx, q, on); err != nil {
				return err
			}
		}
	}
	err = s.eachBatch(s.index.MinPhyOffset(), s.index.Dispatched(), func(batchRecord) error { return ctx.Err() })
	if err != nil {
		return err
	}
	if err := s.checkDelayed(ctx, on); err != nil {
		return err
	}
	return s.checkPositions(ctx, on)
}

func (s *Store) checkQueue(ctx context.Context, q Queue, on inspection) error {
	r := &reader{store: s, queue: q}
	defer r.closeIter()
	from, end, err := s.Bounds(q)
	for err == nil && from < end {
		r.entries, from, err = s.index.PullTags(r.entries[:0], q, from, &cq.PullOptions{Limit: laterPull})
		if errors.Is(err, cq.ErrExpired) {
			err = nil
			continue
		} else if errors.Is(err, cq.ErrOutOfRange) || err == nil && len(r.entries) == 0 {
			return nil // It was deleted meanwhile.
		}
		for i := 0; i < len(r.entries) && err == nil; i++ {
			_, err = r.fetch(r.entries[i:])
			if errors.Is(err, errNoBody) {
				err = s.withWriter(func(*writer) error { return r.checkAgain(r.entries[i], on) })
			}
		}
		err = cmp.Or(err, ctx.Err())
	}
	return err
}

func (r *reader) checkAgain(e cq.Entry, on inspection) error {
	r.closeIter()
	if _, err := r.fetch([]cq.Entry{e}); !errors.Is(err, errNoBody) {
		return err
	}
	err := r.explainMissing(e)
	if errors.Is(err, cq.ErrExpired) || errors.Is(err, ErrTopicDeleted) {
		return nil
	} else if errors.Is(err, lsm.ErrCorrupt) {
		return on.lostMessage(r.queue, e)
	}
	return err
}

func (s *Store) checkDelayed(ctx context.Context, on inspection) error {
	return s.delayed.scan(withPrefix([]byte{waitingPrefix}), func(key, value []byte) error {
		m, serial, err := parseWaiting(key, value)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		return s.withWriter(func(*writer) error {
			_, waiting, waitingErr := s.delayed.get(key)
			_, timed, timerErr := s.delayed.get(appendTimerKey(nil, m.DeliverAt, serial))
			nextSerial, serialErr := s.delayed.getCount([]byte{serialPrefix})
			if err := cmp.Or(waitingErr, timerErr, serialErr); err != nil || !waiting || timed && serial < nextSerial {
				return err
			}
			return on.lostTimer(&m, serial)
		})
	})
}

func (s *Store) checkPositions(ctx context.Context, on inspection) error {
	return s.groups.scan(withPrefix([]byte{positionPrefix}), func(key, value []byte) error {
		p, err := parsePosition(key, value)
		if err = cmp.Or(err, ctx.Err()); err != nil || p.Next <= s.index.NextOffset(p.Queue) {
			return err
		}
		return s.withWriter(func(*writer) (err error) {
			if p.Next, err = s.groups.getCount(key); err != nil || p.Next <= s.index.NextOffset(p.Queue) {
				return err
			}
			return on.positionAhead(p)
		})
	})
}
