package mq

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math/bits"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/lsm"
)

// DeleteTopic deletes a topic's queues, its delayed messages and every group's positions in it, durably and all at
// once. A later message starts its queue again at offset 0.
func (s *Store) DeleteTopic(topic string) error {
	if err := checkName("topic", topic); err != nil {
		return fmt.Errorf("mq: %w", err)
	}
	s.expiring.Lock()
	defer s.expiring.Unlock()
	refunds, err := s.refundsFor(topic)
	if err != nil {
		return err
	}
	waiting := withPrefix(namedKey(waitingPrefix, topic))
	deleted, err := s.delayed.NewIter(waiting.Lower, waiting.Upper)
	if err != nil {
		return err
	}
	err = s.write(func(w *writer) error {
		w.batch.Append(refunds)
		w.batch.Set(s.groups, namedKey(deletionPrefix, topic), nil)
		groups, err := s.Groups()
		for _, group := range groups {
			err = cmp.Or(err, w.deleteIfAny(s.groups, withPrefix(appendName(namedKey(positionPrefix, group), topic))))
		}
		for segment := segmentOf(int64(s.bodies.TideMark())); segment <= segmentOf(w.end) && err == nil; segment++ {
			err = w.deleteIfAny(s.bodies, withPrefix(appendName(binary.BigEndian.AppendUint32(nil, segment), topic)))
		}
		if err := cmp.Or(err, w.deleteIfAny(s.delayed, waiting)); err != nil {
			return err
		}
		if err := s.index.DeleteTopicWith(topic, &w.batch); err != nil {
			return err
		}
		s.waiters.failTopic(topic)
		return nil
	})
	// There may be too many timers for one commit. One that stays behind does nothing, and goes when it is due.
	for more := deleted.First(); more && err == nil; {
		err = s.write(func(w *writer) error {
			for ; more && w.batch.Len() < pageWrites; more = deleted.Next() {
				if m, serial, malformed := parseWaiting(deleted.Key(), deleted.Value()); malformed == nil {
					w.batch.Delete(s.delayed, appendTimerKey(nil, m.DeliverAt, serial))
				}
			}
			return s.index.AppendWith(nil, &w.batch)
		})
	}
	return cmp.Or(err, ignore(deleted.Close(), lsm.ErrCorrupt))
}

// refundsFor returns the writes that take a topic's live messages out of retention's count. It adds their sizes up by
// stretches of addresses, each about a 4,096th of the store, so that there are few however many topics are deleted.
func (s *Store) refundsFor(topic string) (*lsm.Batch, error) {
	_, totalBytes := s.written()
	shift, sizes := bits.Len64(uint64(totalBytes-s.expiredBytes)>>13), map[int64]int64{}
	queues, err := s.Queues(topic)
	for _, q := range queues {
		first, _, boundsErr := s.Bounds(q)
		for e, entryErr := range s.index.Entries(q, first) {
			sizes[(e.PhyOffset+int64(e.Size)-1)>>shift<<shift] += int64(e.Size)
			err = cmp.Or(err, boundsErr, entryErr)
		}
	}
	refunds := new(lsm.Batch)
	for address, size := range sizes {
		earlier, getErr := getCount(s.batches, refundKey(address))
		refunds.Set(s.batches, refundKey(address), appendInt64(nil, earlier+size))
		err = cmp.Or(err, getErr)
	}
	return refunds, ignore(err, lsm.ErrCorrupt) // Damage must not keep a topic from being deleted.
}

// deleteIfAny deletes span in the coming commit, unless it is empty: a range delete slows reads until it is compacted.
func (w *writer) deleteIfAny(f *lsm.Family, span base.Span) error {
	return scan(f, span, func(_, _ []byte) error {
		w.batch.DeleteRange(f, span.Lower, span.Upper)
		return errStop
	})
}
