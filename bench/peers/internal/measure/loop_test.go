package measure

import (
	"errors"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestLoopStopsAtItsCountOrLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen []int
		loop := Loop{Ops: 7, Limit: time.Hour, Stride: 3, Op: func(i int) error {
			seen = append(seen, i)
			time.Sleep(time.Second)
			return nil
		}}
		timing, err := loop.Run()
		if err != nil || !slices.Equal(seen, []int{0, 1, 2, 3, 4, 5, 6}) || timing.Elapsed != 7*time.Second {
			t.Errorf("the loop did %v in %v: %v", seen, timing.Elapsed, err)
		}
		loop.Limit, loop.Stride = 2*time.Second, 1
		if timing, err = loop.Run(); err != nil || timing.Ops != 2 {
			t.Errorf("the limited loop did %d: %v", timing.Ops, err)
		}
	})
}

func TestP99(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		timing, err := Loop{Ops: 200, Limit: time.Hour, Stride: 1, Op: func(i int) error {
			time.Sleep(time.Duration(200 - i))
			return nil
		}}.Run()
		if err != nil || timing.P99() != 198 {
			t.Errorf("P99 = %v, %v; want 198ns", timing.P99(), err)
		}
	})
}

func TestAnUntimedOperationsErrorIsReported(t *testing.T) {
	_, err := Together(Loop{Ops: 9, Limit: time.Hour, Stride: 4, Op: func(i int) error {
		if i == 2 {
			return io.EOF
		}
		return nil
	}})
	if !errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
}

func TestAPacedLoopWaitsOffTheClockAndCatchesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var starts []time.Duration
		start, takes := time.Now(), []time.Duration{1, 25, 1, 1, 1}
		timing, err := Loop{Ops: len(takes), Limit: time.Hour, Stride: 1, Interval: 10, Op: func(i int) error {
			starts = append(starts, time.Since(start))
			time.Sleep(takes[i])
			return nil
		}}.Run()
		if err != nil || !slices.Equal(starts, []time.Duration{0, 10, 35, 36, 40}) || !slices.Equal(timing.samples, takes) {
			t.Errorf("the operations started at %v and took %v: %v", starts, timing.samples, err)
		}
	})
}
