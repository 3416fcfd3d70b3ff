package lifetime

import (
	"log/slog"
	"math"
	"time"
)

const (
	// Forever is the pause of a job that only its bell wakes.
	Forever    = time.Duration(math.MaxInt64)
	retryPause = time.Second
)

// A Bell wakes one goroutine. With a capacity of 1, a ring while that is awake is kept for it.
type Bell chan struct{}

// Ring never blocks.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// Repeat does a job once, and then in the background whenever the bell rings or the pause that the job returned is
// over. A job that failed is tried again within a second, and the logger hears of the first failure in a row. The bell
// and the logger may be nil.
func (l *Lifetime) Repeat(woken Bell, logger *slog.Logger, complaint string, job func() (time.Duration, error)) {
	failing := false
	work := func() time.Duration {
		pause, err := job()
		if logger != nil && err != nil && !failing && l.Err() == nil {
			logger.Warn(complaint, "error", err)
		}
		failing = err != nil
		if failing {
			return retryPause
		}
		return pause
	}
	alarm := time.NewTimer(work())
	l.Go(func() {
		defer alarm.Stop()
		for l.Err() == nil {
			select {
			case <-l.Context().Done():
				return
			case <-alarm.C:
			case <-woken:
			}
			alarm.Reset(work())
		}
	})
}
