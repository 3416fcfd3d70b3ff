package cq

import (
	"fmt"
	"log/slog"
)

// repeatDeletion takes a record that does not continue q, which has live entries. If those are from before a deletion,
// it plans to delete them again, and otherwise it returns ErrOutOfOrder.
//
// A deleted queue comes back in two ways. A rebuild appends its old records again, and then the break lies where the
// deletion was made. A dispatcher that lags appends them after the deletion, and then only a new offset 0 shows the break.
func (s *Store) repeatDeletion(r *Record, q *queue) error {
	end := s.writer.plan.tailOf(q)
	ofTopic, ofQueue, err := s.deletionsOf(r.Queue)
	if err != nil {
		return err
	}
	atBreak := func(del *deletion) bool {
		return del != nil && end.lastPhy < del.madeAt && del.madeAt <= r.Entry.PhyOffset
	}
	switch {
	case atBreak(ofTopic):
		err = s.repeatTopicDeletion(q, *ofTopic, ofTopic.madeAt)
	case atBreak(ofQueue), ofQueue != nil && r.Entry.Offset == 0:
		err = s.repeatQueueDeletion(q, *ofQueue)
	case ofTopic != nil && r.Entry.Offset == 0:
		err = s.repeatTopicDeletion(q, *ofTopic, end.lastPhy+1)
	default:
		return fmt.Errorf("%w: %s expects offset %d, got %d", ErrOutOfOrder, r.Queue.describe(), end.next, r.Entry.Offset)
	}
	if err == nil {
		s.warn("cq: a deleted queue was made again, so its older entries are dropped",
			slog.String("topic", q.topic), slog.Int("queue", int(q.id)), slog.Int64("phy_offset", r.Entry.PhyOffset))
	}
	return err
}

func (s *Store) repeatQueueDeletion(q *queue, del deletion) error {
	old, err := s.plannedExtent(q)
	if err != nil {
		return err
	}
	s.planEmptying(q, old)
	s.writer.setDeletion(appendQueueKey(nil, deletionPrefix, q.name()), del.covering(old.lastPhy))
	return nil
}

// repeatTopicDeletion deletes those queues of known's topic that have a live entry before oldBefore, as known has.
func (s *Store) repeatTopicDeletion(known *queue, del deletion, oldBefore int64) error {
	p := &s.writer.plan
	names, err := s.Queues(known.topic)
	if err != nil {
		return err
	}
	var queues []*queue
	for _, name := range names {
		queues = append(queues, s.queues.find(name))
	}
	for _, q := range p.created.slots {
		if q != nil && q.topic == known.topic {
			queues = append(queues, q)
		}
	}
	for _, q := range queues {
		old, err := s.plannedExtent(q)
		if err != nil {
			return err
		}
		if old.lastPhy >= p.mark && old.firstPhy < oldBefore {
			s.planEmptying(q, old)
			del = del.covering(old.lastPhy)
		}
	}
	s.writer.setDeletion(appendTopicKey(nil, deletionPrefix, known.topic), del)
	return nil
}

// covering returns the deletion, extended so that a replay of the record at phyOffset is ignored.
func (del deletion) covering(phyOffset int64) deletion {
	return deletion{ignoreBefore: max(del.ignoreBefore, phyOffset+1), madeAt: max(del.madeAt, phyOffset+1)}
}

// plannedExtent returns where q's entries are after the records planned so far.
func (s *Store) plannedExtent(q *queue) (planned extent, err error) {
	p := &s.writer.plan
	if p.has(q) {
		if c := &p.changes[q.change]; c.newHead || c.emptied {
			return c.extent, nil
		}
	}
	err = s.read(q.name(), func(r *reader) error {
		err := r.findFirst()
		planned = extent{r.number, r.head, p.tailOf(q)}
		return err
	})
	return planned, err
}

func (s *Store) planEmptying(q *queue, old extent) {
	p := &s.writer.plan
	s.writer.deleteChunks(old, old.first/chunkEntries)
	*p.changeOf(q) = change{queue: q, extent: emptyExtent(old.number, 0, noPhyOffset), emptied: true}
	p.deletes = true
}
