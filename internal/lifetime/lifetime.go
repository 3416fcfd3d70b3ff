// Package lifetime is how the engine and every store close: Close refuses new work, cancels the work
// under way, and waits for it.
package lifetime

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/tidemark/tidemark/internal/base"
)

// Lifetime lasts from Open to Close. It is safe for concurrent use.
type Lifetime struct {
	ctx    context.Context
	cancel context.CancelCauseFunc

	mu    sync.Mutex // Orders Enter and End, so that no work begins once Wait may run.
	ended atomic.Bool
	work  sync.WaitGroup
}

// New returns a lifetime that has begun.
func New() *Lifetime {
	l := &Lifetime{}
	l.ctx, l.cancel = context.WithCancelCause(context.Background())
	return l
}

// Context is cancelled by End, with the cause ErrClosed.
func (l *Lifetime) Context() context.Context { return l.ctx }

// Err returns ErrClosed once End was called.
func (l *Lifetime) Err() error {
	if l.ended.Load() {
		return base.ErrClosed
	}
	return nil
}

// Enter registers work that Wait waits for. Unless it fails, Leave must follow.
func (l *Lifetime) Enter() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.Err(); err != nil {
		return err
	}
	l.work.Add(1)
	return nil
}

// Leave ends the work that Enter registered.
func (l *Lifetime) Leave() { l.work.Done() }

// Go runs work on a goroutine that Wait waits for. It reports false, and runs nothing, after End.
func (l *Lifetime) Go(work func()) bool {
	if l.Enter() != nil {
		return false
	}
	go func() {
		defer l.Leave()
		work()
	}()
	return true
}

// Task is Enter for work that can be cancelled. The task's context ends with ctx or with the lifetime,
// and done stands for Leave.
func (l *Lifetime) Task(ctx context.Context) (task context.Context, done func(), err error) {
	if err := l.Enter(); err != nil {
		return nil, nil, err
	}
	task, cancel := Within(ctx, l.ctx)
	return task, func() {
		cancel()
		l.Leave()
	}, nil
}

// End refuses new work and cancels the rest. It reports whether this was the first call.
func (l *Lifetime) End() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	wasEnded := l.ended.Swap(true)
	l.cancel(base.ErrClosed)
	return !wasEnded
}

// Wait returns when all work has left. End must have been called.
func (l *Lifetime) Wait() { l.work.Wait() }

// Within returns a context that ends with ctx or with limit, whichever is first.
func Within(ctx, limit context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(limit, func() { cancel(context.Cause(limit)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}
