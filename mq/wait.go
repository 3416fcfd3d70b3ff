package mq

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/tidemark/tidemark/cq"
	"github.com/tidemark/tidemark/lsm"
)

// Wait returns once q has a message at offset, whether or not that is still live. The queue need not exist yet.
//
// It gives [ErrTopicDeleted] if the topic is deleted meanwhile. So that a deletion just before the call is not missed,
// it also does for an offset beyond the queue's next, if the topic has ever been deleted.
func (s *Store) Wait(ctx context.Context, q Queue, offset int64) error {
	_, err := s.WaitAny(ctx, map[Queue]int64{q: offset})
	return err
}

// WaitAny is [Store.Wait] for an offset in each of many queues. It returns the queues that have reached theirs, at
// least one, in order of topic and ID. With [ErrTopicDeleted] it returns the queues that were deleted.
func (s *Store) WaitAny(ctx context.Context, offsets map[Queue]int64) ([]Queue, error) {
	if ready, err := s.findReady(offsets); len(ready) > 0 || err != nil {
		return ready, err
	}
	w := &waiter{offsets: offsets, woken: make(chan struct{}, 1)}
	s.waiters.join(w)
	defer s.waiters.leave(w)
	for {
		ready, err := s.findReady(offsets) // A message may have come before the join.
		if deleted := s.waiters.deletedUnder(w); len(deleted) > 0 {
			return deleted, errDeleted(deleted[0])
		}
		if len(ready) > 0 || err != nil {
			return ready, err
		}
		select {
		case <-w.woken:
		case <-s.life.Context().Done():
			return nil, lsm.ErrClosed
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s *Store) findReady(offsets map[Queue]int64) ([]Queue, error) {
	if err := s.life.Err(); err != nil {
		return nil, err
	}
	var ready, deleted []Queue
	for q, offset := range offsets {
		if err := checkName("topic", q.Topic); err != nil {
			return nil, err
		}
		if next := s.index.NextOffset(q); offset < next {
			ready = append(ready, q)
		} else if offset > next {
			_, wasDeleted, err := s.groups.get(deletionKey(q.Topic))
			if err != nil {
				return nil, err
			}
			if wasDeleted {
				deleted = append(deleted, q)
			}
		}
	}
	if len(deleted) > 0 {
		slices.SortFunc(deleted, compareQueues)
		return deleted, errDeleted(deleted[0])
	}
	slices.SortFunc(ready, compareQueues)
	return ready, nil
}

func errDeleted(q Queue) error { return fmt.Errorf("%s: %w", describe(q), ErrTopicDeleted) }

// A waiter is one call of WaitAny.
type waiter struct {
	offsets map[Queue]int64
	woken   chan struct{}
	deleted []Queue // guarded by waiters.mu
}

func (w *waiter) wake() {
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

// waiters knows who waits for each queue, so that a publish wakes nobody else.
type waiters struct {
	mu      sync.Mutex
	byQueue map[Queue]map[*waiter]struct{}
}

func (all *waiters) join(w *waiter) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byQueue == nil {
		all.byQueue = map[Queue]map[*waiter]struct{}{}
	}
	for q := range w.offsets {
		if all.byQueue[q] == nil {
			all.byQueue[q] = map[*waiter]struct{}{}
		}
		all.byQueue[q][w] = struct{}{}
	}
}

func (all *waiters) leave(w *waiter) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for q := range w.offsets {
		delete(all.byQueue[q], w)
		if len(all.byQueue[q]) == 0 {
			delete(all.byQueue, q)
		}
	}
}

func (all *waiters) wake(records []cq.Record) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(all.byQueue) == 0 {
		return
	}
	for i := range records {
		if i+1 < len(records) && records[i+1].Queue == records[i].Queue {
			continue
		}
		for w := range all.byQueue[records[i].Queue] {
			w.wake()
		}
	}
}

func (all *waiters) failTopic(topic string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for q, waiting := range all.byQueue {
		if q.Topic != topic {
			continue
		}
		for w := range waiting {
			w.deleted = append(w.deleted, q)
			w.wake()
		}
	}
}

func (all *waiters) deletedUnder(w *waiter) []Queue {
	all.mu.Lock()
	defer all.mu.Unlock()
	return slices.Compact(slices.SortedFunc(slices.Values(w.deleted), compareQueues))
}
