package mq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tidemark/tidemark/cq"
	"github.com/tidemark/tidemark/lsm"
)

// Verify reads the whole store. Besides all that [cq.Store.Verify] checks, every live offset must have its message,
// every delayed message its timer, and no position may be ahead of its queue. What it finds is [lsm.ErrCorrupt].
func (s *Store) Verify(ctx context.Context) error {
	if err := s.index.Verify(ctx); err != nil {
		return err
	}
	return (&inspector{Store: s}).inspect(ctx)
}

// Mend makes a store whole from which salvage has dropped damaged keys, and returns how many messages its queues have
// lost. The index must be sound. Read passes over the offsets of the lost messages from then on. A position that is
// ahead of its queue moves back to the end, and a delayed message that lost its timer gets a new one.
func (s *Store) Mend(ctx context.Context) (lost int64, err error) {
	in := &inspector{Store: s, mending: true}
	err = in.inspect(ctx)
	return in.lost, cmp.Or(err, s.Sync())
}

// An inspector finds faults, and reports the first or mends them all. Writes go on while it reads, so it decides
// that something is a fault only under the writer's lock.
type inspector struct {
	*Store
	mending bool
	lost    int64
}

// settle takes a fault whose cure is in the writer's batch.
func (in *inspector) settle(fault error) error {
	if !in.mending {
		return fault
	}
	return in.commit(time.Now())
}

func (in *inspector) inspect(ctx context.Context) error {
	topics, err := in.Topics()
	for i := 0; i < len(topics) && err == nil; i++ {
		var queues []Queue
		queues, err = in.Queues(topics[i])
		for j := 0; j < len(queues) && err == nil; j++ {
			err = in.checkQueue(ctx, queues[j])
		}
	}
	checkEach := func(f *lsm.Family, prefix byte, check func(key, value []byte) error) error {
		return scan(f, withPrefix([]byte{prefix}), func(key, value []byte) error {
			return cmp.Or(ctx.Err(), in.withWriter(func(*writer) error { return check(key, value) }))
		})
	}
	return cmp.Or(err, checkEach(in.delayed, waitingPrefix, in.checkDelayed), checkEach(in.groups, positionPrefix, in.checkPosition))
}

func (in *inspector) checkQueue(ctx context.Context, q Queue) error {
	r := &reader{store: in.Store, queue: q}
	for from := int64(0); ; {
		entries, next, err := in.index.PullTags(r.entries[:0], q, from, &cq.PullOptions{Limit: laterPull})
		if err = cmp.Or(ctx.Err(), ignore(ignore(err, cq.ErrExpired), cq.ErrOutOfRange)); err != nil || next <= from {
			return err
		}
		for i, e := range entries {
			_, err := r.fetch(entries[i:])
			if errors.Is(err, errNoBody) {
				err = in.withWriter(func(w *writer) error {
					if err := r.explainMissing(e); !errors.Is(err, errNoBody) {
						return err
					}
					in.lost++
					w.batch.Set(in.bodies, r.keyOf(e), appendInt64(nil, e.PhyOffset))
					return in.settle(err)
				})
			}
			if err := ignore(ignore(err, cq.ErrExpired), ErrTopicDeleted); err != nil {
				return err
			}
		}
		r.entries, from = entries, next
	}
}

func (in *inspector) checkDelayed(key, value []byte) error {
	m, serial, err := parseWaiting(key, value)
	if err != nil {
		return err
	}
	if waiting, err := in.delayed.Has(key); !waiting { // It may have been delivered meanwhile.
		return err
	}
	if timed, err := in.delayed.Has(appendTimerKey(nil, m.DeliverAt, serial)); err != nil || timed && serial < in.writer.serial {
		return err
	}
	if in.mending {
		in.addDelayed(&m, serial)
	}
	return in.settle(fmt.Errorf("%w: a delayed message for %s lacks its timer", lsm.ErrCorrupt, describe(m.Queue)))
}

func (in *inspector) checkPosition(key, value []byte) error {
	p, err := parsePosition(key, value)
	if err != nil {
		return err
	}
	next := in.index.NextOffset(p.Queue)
	if p.Next, err = getCount(in.groups, key); err != nil || p.Next <= next {
		return err
	}
	in.writer.batch.Set(in.groups, key, appendInt64(nil, next))
	return in.settle(fmt.Errorf("%w: group %q is at offset %d, beyond the end of %s", lsm.ErrCorrupt, p.Group, p.Next, describe(p.Queue)))
}
