package httpguard

import (
	"context"
	"time"
)

type freshKey struct{}

// WhileFresh returns a context for a request that is answered from a fixed moment of a database. fresh
// ends when there is a newer moment.
func WhileFresh(ctx, fresh context.Context) context.Context {
	return context.WithValue(ctx, freshKey{}, fresh)
}

// LongPoll returns the context in which a request waits for news. It ends after wait, and earlier once
// the request's moment is stale: no news will come there, so the client should ask again.
func LongPoll(ctx context.Context, wait time.Duration) (context.Context, context.CancelFunc) {
	waiting, cancel := context.WithTimeout(ctx, wait)
	fresh, isFixed := ctx.Value(freshKey{}).(context.Context)
	if !isFixed {
		return waiting, cancel
	}
	release := context.AfterFunc(fresh, cancel)
	return waiting, func() {
		release()
		cancel()
	}
}
