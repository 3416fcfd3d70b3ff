package cq

import (
	"fmt"
	"log/slog"
	"strings"

	"github.com/tidemark/tidemark/lsm"
)

// A plan is what a batch of records will do. The queues stay as they are until the engine has taken it.
type plan struct {
	state   state
	mark    int64
	found   []*queue // for each record, its queue if the index has it
	changes []change
	created queueIndex
	deletes bool // it repeats a deletion
	hidden  bool // it appends a record below the mark
}

// A change is the coming state of one queue.
type change struct {
	queue *queue
	extent
	newHead   bool // the queue had no live entry; otherwise extent.head is not set
	newNumber bool
	emptied   bool // its entries were deleted; if newHead is not set, so is the queue
}

// Append stores all of records or none. They can be read when it returns. Give them in the order of the commit log,
// across all queues and all calls: [Store.Dispatched] vouches for everything before the last. For each record:
//
//   - If its queue is already past it, or was deleted after the log had passed it, it is a replay and is ignored.
//   - If it lies at or before its queue's last entry in the log, with an offset that does not fit there, it is [ErrOutOfOrder].
//   - If its offset is the queue's next, or the queue has no live entry, it is appended.
//   - If it shows that a deleted topic or queue was made again, what is left of the old one is deleted, and it is
//     appended. That happens in a rebuild, and when dispatch lags behind a deletion.
//   - Anything else is [ErrOutOfOrder].
//
// Records of different queues may share a physical offset.
func (s *Store) Append(records []Record) error { return s.AppendWith(records, nil) }

// AppendWith is [Store.Append] and a batch for the caller's own families, both or neither. Either may be empty or
// nil. The batch is written also if all the records are replays.
func (s *Store) AppendWith(records []Record, own *lsm.Batch) error {
	receipt, err := s.withWriter(func() error { return s.appendRecords(records, own) })
	if err != nil || !s.syncWrites {
		return err
	}
	return s.db.SyncTo(receipt)
}

func (s *Store) appendRecords(records []Record, own *lsm.Batch) error {
	w, p := &s.writer, &s.writer.plan
	p.state, p.mark = s.state, s.MinPhyOffset()
	p.found = s.queues.findAll(p.found, records)
	for i := range records {
		if err := s.planRecord(&records[i], p.found[i]); err != nil {
			return fmt.Errorf("cq: record %d: %w", i, err)
		}
	}
	for i := range p.changes {
		if c := &p.changes[i]; c.removes() {
			w.deleteQueue(c.queue.name())
		} else if c.newNumber || c.lastPhy < w.comingMark {
			w.setQueue(c.queue.name(), c.number, c.tail)
		}
	}
	if len(p.changes) > 0 {
		w.setState(p.state)
	}
	w.batch.Append(own)
	if err := s.commitPlan(p); err != nil {
		return err
	}
	s.waiters.wakeChanged(p.changes)
	if p.hidden && w.warnedMark != p.mark {
		w.warnedMark = p.mark
		s.warn("cq: records were appended below the mark, and will never be readable", slog.Int64("mark", p.mark))
	}
	return nil
}

func (s *Store) planRecord(r *Record, q *queue) error {
	p, e := &s.writer.plan, &r.Entry
	if q == nil {
		if err := checkTopic(r.Queue.Topic); err != nil {
			return err
		}
		q = p.created.find(r.Queue)
	}
	if err := e.check(); err != nil {
		return fmt.Errorf("%s: %w", r.Queue.describe(), err)
	}
	var c *change
	end := p.tailOf(q)
	switch {
	case e.PhyOffset <= end.lastPhy:
		return s.checkReplay(r, end)
	case end.lastPhy < p.mark:
		if deleted, err := s.deletedSince(r.Queue, e.PhyOffset); deleted || err != nil {
			return err
		}
		c = s.planStart(r, q)
	case e.Offset == end.next:
		c = p.changeOf(q)
	default:
		if err := s.repeatDeletion(r, q); err != nil {
			return err
		}
		c = s.planStart(r, q)
	}
	c.tail = tail{e.Offset + 1, e.PhyOffset}
	p.state.dispatched = max(p.state.dispatched, e.PhyOffset+int64(e.Size))
	p.hidden = p.hidden || e.PhyOffset < p.mark
	s.writer.mergeEntry(c.number, e)
	return nil
}

// checkReplay takes a record that lies at or before the end of its queue in the commit log. It returns an error if the
// queue cannot have held that record, since ignoring it would then lose a message.
func (s *Store) checkReplay(r *Record, end tail) error {
	e := &r.Entry
	isLast := e.Offset == end.next-1 && e.PhyOffset == end.lastPhy
	isEarlier := e.Offset < end.next-1 && e.PhyOffset < end.lastPhy
	if isLast || isEarlier || e.PhyOffset < s.writer.plan.mark {
		return nil
	}
	if deleted, err := s.deletedSince(r.Queue, e.PhyOffset); deleted || err != nil {
		return err
	}
	return fmt.Errorf("%w: %s has offset %d at physical offset %d, and got offset %d at physical offset %d",
		ErrOutOfOrder, r.Queue.describe(), end.next-1, end.lastPhy, e.Offset, e.PhyOffset)
}

// planStart makes r the first live entry of q, which is nil if it is new.
func (s *Store) planStart(r *Record, q *queue) *change {
	p, isNew := &s.writer.plan, q == nil
	if isNew {
		q = newQueue(s.ownName(r.Queue), extent{})
		p.created = p.created.withRoom(1)
		p.created.put(q)
	}
	c := p.changeOf(q)
	c.head, c.newHead = head{r.Entry.Offset, r.Entry.PhyOffset}, true
	// A queue that does not go on where it ended takes a new number, or its new chunks could meet its old ones.
	if isNew || c.emptied || r.Entry.Offset != c.next {
		c.number, c.newNumber = p.state.nextNumber, true
		p.state.nextNumber++
	}
	return c
}

// ownName returns name without the caller's memory, sharing the topic of the first queue if there is one.
func (s *Store) ownName(name Queue) Queue {
	if name.ID != 0 {
		if sibling := s.queues.find(Queue{Topic: name.Topic}); sibling != nil {
			return Queue{sibling.topic, name.ID}
		}
	}
	return Queue{strings.Clone(name.Topic), name.ID}
}

// commitPlan writes the batch, and then shows readers all of it at once.
func (s *Store) commitPlan(p *plan) error {
	queues := s.queues.withRoom(p.created.count)
	publish := func() {
		s.queues, s.state = queues, p.state
		for i := range p.changes {
			p.changes[i].applyTo(&s.queues)
		}
	}
	if p.deletes {
		return s.commitAndReplace(publish)
	}
	if err := s.commit(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	publish()
	return nil
}

func (c *change) removes() bool { return c.emptied && !c.newHead }

func (c *change) applyTo(queues *queueIndex) {
	switch {
	case c.removes():
		if queues.find(c.queue.name()) != nil { // The same batch may have made it.
			queues.remove(c.queue)
		}
	case c.emptied:
		queues.put(newQueue(c.queue.name(), c.extent))
	case c.newHead:
		c.queue.extent = c.extent
		queues.put(c.queue)
	default:
		c.queue.tail = c.tail
	}
}

func (p *plan) has(q *queue) bool {
	return uint(q.change) < uint(len(p.changes)) && p.changes[q.change].queue == q
}

// tailOf returns where q ends after the records planned so far.
func (p *plan) tailOf(q *queue) tail {
	switch {
	case q == nil:
		return tail{lastPhy: noPhyOffset}
	case p.has(q):
		return p.changes[q.change].tail
	}
	return q.tail
}

func (p *plan) changeOf(q *queue) *change {
	if !p.has(q) {
		q.change = uint32(len(p.changes))
		p.changes = append(p.changes, change{queue: q, extent: extent{number: q.number, tail: q.tail}})
	}
	return &p.changes[q.change]
}

func (p *plan) reset() {
	if len(p.found) > keptOperations {
		*p = plan{}
	}
	p.found, p.changes = p.found[:0], p.changes[:0]
	p.deletes, p.hidden = false, false
	p.created.clear()
}
