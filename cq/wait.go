package cq

import (
	"context"
	"sync"

	"github.com/tidemark/tidemark/lsm"
)

// Wait returns once q has grown past offset, whether or not that entry is still live. The queue need not exist yet.
// A waiting call costs nothing until its own queue grows.
func (s *Store) Wait(ctx context.Context, q Queue, offset int64) error {
	for {
		if passed, err := s.hasPassed(q, offset); passed || err != nil {
			return err
		}
		if err := s.waitForGrowth(ctx, q, offset); err != nil {
			return err
		}
	}
}

func (s *Store) hasPassed(name Queue, offset int64) (bool, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	q := s.queues.find(name)
	return offset < 0 || q != nil && q.next > offset, s.life.Err()
}

func (s *Store) waitForGrowth(ctx context.Context, q Queue, offset int64) error {
	sig := s.waiters.join(q)
	defer s.waiters.leave(q, sig)
	if passed, err := s.hasPassed(q, offset); passed || err != nil { // It may have grown before the join.
		return err
	}
	select {
	case <-sig.grown:
		return nil
	case <-s.life.Context().Done():
		return lsm.ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

// waiters has a signal for each queue that is being waited on, and nothing for the others.
type waiters struct {
	mu      sync.Mutex
	signals map[Queue]*signal
}

type signal struct {
	grown   chan struct{}
	waiting int
}

func (w *waiters) join(q Queue) *signal {
	w.mu.Lock()
	defer w.mu.Unlock()
	sig := w.signals[q]
	if sig == nil {
		if w.signals == nil {
			w.signals = map[Queue]*signal{}
		}
		sig = &signal{grown: make(chan struct{})}
		w.signals[q] = sig
	}
	sig.waiting++
	return sig
}

func (w *waiters) leave(q Queue, sig *signal) {
	w.mu.Lock()
	defer w.mu.Unlock()
	sig.waiting--
	if sig.waiting == 0 && w.signals[q] == sig {
		delete(w.signals, q)
	}
}

func (w *waiters) wakeChanged(changes []change) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := 0; i < len(changes) && len(w.signals) > 0; i++ {
		name := changes[i].queue.name()
		if sig := w.signals[name]; sig != nil {
			close(sig.grown)
			delete(w.signals, name)
		}
	}
}
