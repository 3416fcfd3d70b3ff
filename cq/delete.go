package cq

import (
	"errors"
	"fmt"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/lsm"
)

// DeleteTopic deletes all the queues of a topic at once, as [Store.DeleteQueue] does one.
func (s *Store) DeleteTopic(topic string) error { return s.DeleteTopicWith(topic, nil) }

// DeleteTopicWith is [Store.DeleteTopic] and a batch for the caller's own families, both or neither.
func (s *Store) DeleteTopicWith(topic string, own *lsm.Batch) error {
	receipt, err := s.changeTopic(topic, func() error {
		names, err := s.Queues(topic)
		if err != nil {
			return err
		}
		queues := make([]*queue, len(names))
		for i, name := range names {
			queues[i] = s.queues.find(name)
		}
		s.writer.batch.Append(own)
		return s.remove(appendTopicKey(nil, deletionPrefix, topic), queues...)
	})
	return s.syncDeletion(receipt, err)
}

// DeleteQueue deletes a queue, durably, in a time that does not depend on its length. Its bounds become [0, 0). Records
// before [Store.Dispatched] cannot bring it back, and a later one starts it afresh. That holds for an unknown queue too.
func (s *Store) DeleteQueue(q Queue) error {
	receipt, err := s.changeTopic(q.Topic, func() error {
		key := appendQueueKey(nil, deletionPrefix, q)
		if old := s.queues.find(q); old != nil {
			return s.remove(key, old)
		}
		return s.remove(key)
	})
	return s.syncDeletion(receipt, err)
}

// RestartQueue deletes a queue and makes it again with the bounds [offset, offset), in one step. It is durable if
// there was a queue to delete.
func (s *Store) RestartQueue(q Queue, offset int64) error {
	var old *queue
	receipt, err := s.changeTopic(q.Topic, func() error {
		if offset < 0 {
			return base.Invalid("cannot restart %s at the negative offset %d", q.describe(), offset)
		}
		w, st := &s.writer, s.state
		old = s.queues.find(q)
		if old != nil {
			s.deleteEntries(old)
			s.recordDeletion(appendQueueKey(nil, deletionPrefix, q))
		}
		fresh := newQueue(s.ownName(q), emptyExtent(st.nextNumber, offset, noPhyOffset))
		st.nextNumber++
		w.setQueue(q, fresh.number, fresh.tail)
		w.setState(st)
		queues := s.queues.withRoom(1)
		defer s.waiters.wakeChanged([]change{{queue: fresh}})
		return s.commitAndReplace(func() {
			s.queues, s.state = queues, st
			s.queues.put(fresh)
		})
	})
	if old == nil && !s.syncWrites {
		return err
	}
	return s.syncDeletion(receipt, err)
}

func (s *Store) changeTopic(topic string, change func() error) (lsm.Receipt, error) {
	s.upkeep.Lock()
	defer s.upkeep.Unlock()
	return s.withWriter(func() error {
		if err := checkTopic(topic); err != nil {
			return fmt.Errorf("cq: %w", err)
		}
		return change()
	})
}

// syncDeletion makes a deletion durable, unless it failed. The commit log does not record deletions, so a replay
// could not make up for one that a power cut took.
func (s *Store) syncDeletion(receipt lsm.Receipt, failure error) error {
	if failure != nil {
		return failure
	}
	return s.db.SyncTo(receipt)
}

func (s *Store) remove(deletionKey []byte, queues ...*queue) error {
	for _, q := range queues {
		s.deleteEntries(q)
		s.writer.deleteQueue(q.name())
	}
	s.recordDeletion(deletionKey)
	return s.commitAndReplace(func() {
		for _, q := range queues {
			s.queues.remove(q)
		}
	})
}

func (s *Store) recordDeletion(key []byte) {
	end := s.Dispatched()
	s.writer.setDeletion(key, deletion{ignoreBefore: end, madeAt: end})
}

// deleteEntries leaves the chunks that have expired to the engine.
func (s *Store) deleteEntries(q *queue) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if q.lastPhy >= s.MinPhyOffset() {
		s.writer.deleteChunks(q.extent, q.first/chunkEntries)
	}
}

// deletionsOf returns the last deletion of a queue's topic and of the queue itself, or nil for each that never was.
// They are kept for good and seldom needed, so they are looked up and not held in memory.
func (s *Store) deletionsOf(name Queue) (ofTopic, ofQueue *deletion, err error) {
	key := appendQueueKey(nil, deletionPrefix, name)
	if ofTopic, err = s.lookUpDeletion(key[:len(key)-idBytes]); err != nil {
		return nil, nil, err
	}
	ofQueue, err = s.lookUpDeletion(key)
	return ofTopic, ofQueue, err
}

func (s *Store) lookUpDeletion(key []byte) (*deletion, error) {
	value, err := s.meta.Get(key)
	if errors.Is(err, lsm.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	del, err := parseDeletion(key, value)
	return &del, err
}

// deletedSince reports whether a queue or its topic was deleted after the commit log had passed phyOffset.
func (s *Store) deletedSince(name Queue, phyOffset int64) (bool, error) {
	if phyOffset >= max(s.state.dispatched, s.writer.plan.mark) {
		return false, nil
	}
	ofTopic, ofQueue, err := s.deletionsOf(name)
	return ofTopic != nil && phyOffset < ofTopic.ignoreBefore || ofQueue != nil && phyOffset < ofQueue.ignoreBefore, err
}
