// Package measure times loops of operations and reads what the process and its files use. It needs Linux's /proc.
package measure

import (
	"errors"
	"slices"
	"sync"
	"time"
)

// Loop repeats an operation until it has done Ops of them or Limit has passed.
type Loop struct {
	Ops   int
	Limit time.Duration
	// Stride is how many operations pass between two that are timed singly. Reading the clock around each one
	// would cost as much as the fastest of them.
	Stride int
	// Interval, if set, paces a loop whose Stride is 1: the i-th operation starts no sooner than i intervals after the
	// first. The waiting is no part of its time, and a loop that has fallen behind catches up.
	Interval time.Duration
	Op       func(i int) error
}

// Timing is what a loop did.
type Timing struct {
	Ops     int
	Elapsed time.Duration
	samples []time.Duration
}

// Run runs the loop, which does at least one operation and stops at the first error.
func (l Loop) Run() (Timing, error) {
	var t Timing
	start := time.Now()
	for t.Ops == 0 || t.Ops < l.Ops && t.Elapsed < l.Limit {
		if l.Interval > 0 {
			time.Sleep(time.Duration(t.Ops)*l.Interval - time.Since(start))
		}
		before := time.Since(start)
		if err := l.Op(t.Ops); err != nil {
			return t, err
		}
		t.Elapsed = time.Since(start)
		t.samples = append(t.samples, t.Elapsed-before)
		end := min(t.Ops+l.Stride, l.Ops)
		for t.Ops++; t.Ops < end; t.Ops++ {
			if err := l.Op(t.Ops); err != nil {
				return t, err
			}
		}
	}
	t.Elapsed = time.Since(start)
	return t, nil
}

// Together runs each loop on a goroutine of its own.
func Together(loops ...Loop) ([]Timing, error) {
	timings, errs := make([]Timing, len(loops)), make([]error, len(loops))
	var group sync.WaitGroup
	for i, loop := range loops {
		group.Go(func() { timings[i], errs[i] = loop.Run() })
	}
	group.Wait()
	return timings, errors.Join(errs...)
}

// Sum joins the timings of loops that ran together.
func Sum(timings []Timing) (sum Timing) {
	for _, t := range timings {
		sum.Ops += t.Ops
		sum.Elapsed = max(sum.Elapsed, t.Elapsed)
		sum.samples = append(sum.samples, t.samples...)
	}
	return sum
}

// Then joins the timings of two loops that ran one after the other.
func (t Timing) Then(next Timing) Timing {
	return Timing{t.Ops + next.Ops, t.Elapsed + next.Elapsed, append(t.samples, next.samples...)}
}

// Slowest returns the longest time of a timed operation.
func (t Timing) Slowest() time.Duration { return slices.Max(t.samples) }

// P99 returns the time that 99 in 100 of the timed operations did not exceed.
func (t Timing) P99() time.Duration {
	slices.Sort(t.samples)
	return t.samples[(len(t.samples)*99+99)/100-1]
}
