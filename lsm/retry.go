package lsm

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tidemark/tidemark/internal/budget"
)

const (
	minRetryDelay = 10 * time.Millisecond
	maxRetryDelay = 2 * time.Second
)

// backoff spaces the tries of background work that fails. The zero value is that of work which has not.
type backoff struct {
	delay time.Duration
	until time.Time
}

// next returns how long to wait after a try. Work that fails late waits longer, so it cannot keep a core busy.
func (b *backoff) next(took time.Duration) time.Duration {
	b.delay = min(max(2*b.delay, minRetryDelay), max(maxRetryDelay, 4*took))
	b.until = time.Now().Add(b.delay)
	return b.delay
}

// left returns how much of the wait is still to come.
func (b *backoff) left() time.Duration { return max(time.Until(b.until), 0) }

// noteTry reports how some work went, and tells the writers that wait for it. Work that was cancelled has
// not failed, so they hear nothing of that.
func (db *DB) noteTry(ctx context.Context, work *budget.Work, name string, err error) error {
	if err != nil && ctx.Err() != nil {
		if !errors.Is(err, context.Cause(ctx)) && !errors.Is(err, ErrClosed) {
			db.dir.Report(name, err) // The disk failed first.
		}
		return context.Cause(ctx)
	}
	if err != nil {
		db.dir.Report(name, err)
		err = fmt.Errorf("%s: %w", name, err)
	}
	db.budget.NoteTry(work, err)
	return err
}
