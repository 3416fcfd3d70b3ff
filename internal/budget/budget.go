// Package budget accounts for the memory of memtables, and holds writers back while flushing or
// compaction is behind.
package budget

import (
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark/tidemark/internal/files"
	"github.com/tidemark/tidemark/internal/lifetime"
)

const (
	// Under a pressure p between 0 and 1, a byte costs delayPerByte × p/(1-p).
	delayPerByte = 2 * time.Nanosecond
	// Delays are saved up until they are worth a sleep.
	minDelay = time.Millisecond
	maxDelay = 100 * time.Millisecond
)

// Work is background work that writers may have to wait for: flushing, or one family's compaction.
type Work struct {
	// Life ends when the work will never be done.
	Life context.Context

	backlog atomic.Uint64         // The bits of a float64: at 0 writers go freely, and at 1 they wait.
	failure atomic.Pointer[error] // Of the last try. Each is a new pointer.
}

// Backlog returns what SetBacklog was last given. The work may be nil.
func (w *Work) Backlog() float64 {
	if w == nil {
		return 0
	}
	return math.Float64frombits(w.backlog.Load())
}

// Budget is safe for concurrent use.
type Budget struct {
	// Flushing is the work that frees memory.
	Flushing Work
	// FlushDue wakes the flusher. Charge rings it when the active memtables pass half of the budget.
	FlushDue lifetime.Bell

	limit int64
	dir   *files.Dir

	active, frozen    atomic.Int64
	admitted          atomic.Int64 // For batches on their way into the memtables.
	owed              atomic.Int64 // Nanoseconds of delay.
	stalls, stallTime atomic.Int64

	mu      sync.Mutex
	waiting atomic.Int32
	changed chan struct{} // Closed at the next change in pressure.
}

// New returns a budget of limit bytes, whose waiters give up when life ends or dir fails.
func New(life context.Context, limit int64, dir *files.Dir) *Budget {
	return &Budget{Flushing: Work{Life: life}, FlushDue: make(lifetime.Bell, 1), limit: limit, dir: dir}
}

// Bytes returns the memory of all memtables that are not yet flushed.
func (b *Budget) Bytes() int64 { return b.active.Load() + b.frozen.Load() }

// ActiveBytes returns the memory of those that are not yet frozen.
func (b *Budget) ActiveBytes() int64 { return b.active.Load() }

// IsFlushDue reports whether the active memtables have half of the budget.
func (b *Budget) IsFlushDue() bool { return b.active.Load() >= b.half() }

func (b *Budget) half() int64 { return (b.limit + 1) / 2 }

// Stalls returns how often a writer was held back, and for how long in all.
func (b *Budget) Stalls() (int64, time.Duration) {
	return b.stalls.Load(), time.Duration(b.stallTime.Load())
}

// Charge counts memory that the active memtables took.
func (b *Budget) Charge(bytes int64) {
	if now := b.active.Add(bytes); now >= b.half() && now-bytes < b.half() {
		b.FlushDue.Ring()
	}
}

// Freeze counts the active memtables as frozen. It may not run beside Charge.
func (b *Budget) Freeze() {
	b.frozen.Store(b.active.Load())
	b.active.Store(0)
}

// FreeFrozen says that the frozen memtables were flushed.
func (b *Budget) FreeFrozen() {
	b.frozen.Store(0)
	b.wake()
}

// SetBacklog says how far a family's compaction is behind.
func (b *Budget) SetBacklog(w *Work, backlog float64) {
	bits := math.Float64bits(max(backlog, 0))
	if w.backlog.Swap(bits) != bits {
		b.wake()
	}
}

// NoteTry tells the writers that wait for some work how its last try went.
func (b *Budget) NoteTry(w *Work, err error) {
	if err == nil {
		w.failure.Store(nil)
	} else {
		w.failure.Store(&err)
	}
	b.wake()
}

// Admit holds a writer back for as long as the pressure asks, and sets bytes aside for its batch, so that
// many writers together stay within the budget. behind returns the compaction that is furthest behind
// among the batch's families. Unless Admit fails, Return must follow.
func (b *Budget) Admit(bytes int64, behind func() *Work) error {
	others := b.admitted.Add(bytes) - bytes
	pressure, _ := b.pressure(others, behind())
	switch {
	case pressure >= 1:
		b.Return(bytes)
		return b.stall(bytes, behind)
	case pressure > 0:
		b.delay(bytes, pressure)
	}
	return nil
}

// Return gives back what Admit set aside, once the batch has been charged.
func (b *Budget) Return(bytes int64) {
	b.admitted.Add(-bytes)
	if b.waiting.Load() > 0 {
		b.wake()
	}
}

// pressure is 0 or less if a writer may go at once, and 1 or more if it must wait for the work returned.
// Memory presses over the last eighth of the budget.
func (b *Budget) pressure(admitted int64, compaction *Work) (float64, *Work) {
	memory := 0.0
	if over := 8*(b.Bytes()+admitted) - 7*b.limit; over > 0 {
		memory = float64(over) / float64(b.limit)
	}
	if backlog := compaction.Backlog(); backlog > memory {
		return backlog, compaction
	}
	return memory, &b.Flushing
}

func (b *Budget) delay(bytes int64, pressure float64) {
	delay := min(float64(bytes)*float64(delayPerByte)*pressure/(1-pressure), float64(maxDelay))
	if b.owed.Add(int64(delay)) < int64(minDelay) {
		return
	}
	defer b.countStall(time.Now())
	b.mu.Lock()
	changed := b.nextChange()
	b.mu.Unlock()
	select {
	case <-time.After(min(time.Duration(b.owed.Swap(0)), maxDelay)):
	case <-changed:
	case <-b.Flushing.Life.Done():
	}
}

// stall waits until the pressure is under 1, or until the work that would lower it fails. A failure from
// before the wait does not count, since its cause may be gone.
func (b *Budget) stall(bytes int64, behind func() *Work) error {
	defer b.countStall(time.Now())
	b.waiting.Add(1)
	defer b.waiting.Add(-1)
	earlier := map[*Work]*error{}
	for {
		awaited, changed := b.admitOrWatch(bytes, behind())
		if awaited == nil {
			return nil
		}
		last := awaited.failure.Load()
		if before, waited := earlier[awaited]; !waited {
			b.logStall(awaited)
			earlier[awaited] = last
		} else if last != nil && last != before {
			return fmt.Errorf("the write was waiting for work that failed: %w", *last)
		}
		select {
		case <-changed:
		case <-b.dir.Failed():
			return b.dir.Err()
		case <-awaited.Life.Done():
			return context.Cause(awaited.Life)
		}
	}
}

// admitOrWatch sets bytes aside if the pressure allows, or else returns what to wait for.
func (b *Budget) admitOrWatch(bytes int64, compaction *Work) (*Work, <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if pressure, awaited := b.pressure(b.admitted.Load(), compaction); pressure >= 1 {
		return awaited, b.nextChange()
	}
	b.admitted.Add(bytes)
	return nil, nil
}

func (b *Budget) logStall(awaited *Work) {
	work := "a compaction"
	if awaited == &b.Flushing {
		work = "a flush"
	}
	b.dir.Logger.Warn("a write stalled", "waiting_for", work)
}

func (b *Budget) countStall(began time.Time) {
	b.stalls.Add(1)
	b.stallTime.Add(int64(time.Since(began)))
}

// nextChange needs b.mu.
func (b *Budget) nextChange() <-chan struct{} {
	if b.changed == nil {
		b.changed = make(chan struct{})
	}
	return b.changed
}

func (b *Budget) wake() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.changed != nil {
		close(b.changed)
		b.changed = nil
	}
}
