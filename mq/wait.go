package mq

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tidemark/tidemark/cq"
	"github.com/tidemark/tidemark/internal/lifetime"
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
// least one, in order of topic and ID. With [ErrTopicDeleted] it returns one queue that was deleted.
func (s *Store) WaitAny(ctx context.Context, offsets map[Queue]int64) ([]Queue, error) {
	w := &waiter{woken: make(lifetime.Bell, 1)}
	s.waiters.join(w, offsets)
	defer s.waiters.leave(w, offsets)
	for {
		ready, err := s.findReady(offsets)
		if q := w.deleted.Load(); q != nil {
			return []Queue{*q}, errDeleted(*q)
		}
		if len(ready) > 0 || err != nil {
			return ready, err
		}
		select {
		case <-w.woken:
		case <-s.life.Context().Done():
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s *Store) findReady(offsets map[Queue]int64) (ready []Queue, err error) {
	for q, offset := range offsets {
		if err := checkName("topic", q.Topic); err != nil {
			return nil, err
		}
		if next := s.index.NextOffset(q); offset < next {
			ready = append(ready, q)
		} else if offset > next {
			if deleted, err := s.groups.Has(namedKey(deletionPrefix, q.Topic)); deleted || err != nil {
				return []Queue{q}, cmp.Or(err, errDeleted(q))
			}
		}
	}
	slices.SortFunc(ready, compareQueues)
	return ready, s.life.Err()
}

func errDeleted(q Queue) error { return fmt.Errorf("%s: %w", describe(q), ErrTopicDeleted) }

// A waiter is one call of WaitAny.
type waiter struct {
	woken   lifetime.Bell
	deleted atomic.Pointer[Queue]
}

// waiters knows who waits for each queue, so that a publish wakes nobody else.
type waiters struct {
	mu      sync.Mutex
	byQueue map[Queue]map[*waiter]bool
}

func (all *waiters) join(w *waiter, offsets map[Queue]int64) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for q := range offsets {
		if all.byQueue[q] == nil {
			all.byQueue[q] = map[*waiter]bool{}
		}
		all.byQueue[q][w] = true
	}
}

func (all *waiters) leave(w *waiter, offsets map[Queue]int64) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for q := range offsets {
		delete(all.byQueue[q], w)
		if len(all.byQueue[q]) == 0 {
			delete(all.byQueue, q)
		}
	}
}

func (all *waiters) wake(records []cq.Record) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for i := range records {
		for w := range all.byQueue[records[i].Queue] {
			w.woken.Ring()
		}
	}
}

func (all *waiters) failTopic(topic string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for q, waiting := range all.byQueue {
		for w := range waiting {
			if q.Topic == topic {
				w.deleted.Store(&q)
				w.woken.Ring()
			}
		}
	}
}
