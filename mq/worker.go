package mq

import (
	"math"
	"time"
)

const (
	// maxPause is how soon a worker tries again after a failure, and notices that the clock was set.
	maxPause = time.Second
	forever  = time.Duration(math.MaxInt64)
)

// A bell wakes one goroutine. A ring while it is awake is kept for it.
type bell chan struct{}

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// startWorker does a job once, and then in the background whenever the bell rings or the pause that it returned is over.
func (s *Store) startWorker(woken bell, complaint string, job func() (time.Duration, error)) {
	failing := false
	work := func() time.Duration {
		pause, err := job()
		if logger := s.opts.Engine.Logger; logger != nil && err != nil && !failing && s.life.Err() == nil {
			logger.Warn(complaint, "error", err)
		}
		failing = err != nil
		if failing {
			return maxPause
		}
		return pause
	}
	alarm := time.NewTimer(work())
	s.life.Go(func() {
		defer alarm.Stop()
		for s.life.Err() == nil {
			select {
			case <-s.life.Context().Done():
				return
			case <-alarm.C:
			case <-woken:
			}
			alarm.Reset(work())
		}
	})
}
