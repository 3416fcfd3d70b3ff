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

// A worker does one job in the background, whenever it is due or woken.
type worker struct{ woken chan struct{} }

// start does the job once, and from then on in the background. The job returns how long it can rest.
func (w *worker) start(s *Store, complaint string, job func() (time.Duration, error)) {
	w.woken = make(chan struct{}, 1)
	failing := false
	work := func() time.Duration {
		pause, err := job()
		if err != nil && !failing && s.life.Err() == nil {
			s.warn(complaint, err)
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
			case <-w.woken:
			}
			alarm.Reset(work())
		}
	})
}

func (w *worker) wake() {
	select {
	case w.woken <- struct{}{}:
	default:
	}
}
