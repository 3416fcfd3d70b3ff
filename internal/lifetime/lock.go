package lifetime

import "context"

// Lock is a mutex whose waiters can give up, so that Close need not wait for its holder. They get it in order.
type Lock chan struct{}

// NewLock returns a lock that is free.
func NewLock() Lock { return make(Lock, 1) }

// Acquire waits for the lock. It fails if ctx has ended, even if the lock is free.
func (l Lock) Acquire(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	default:
	}
	// Many locks share one context, and a select that may block must lock each of its channels.
	if l.TryAcquire() {
		return nil
	}
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// TryAcquire takes the lock if it is free, and reports whether it did.
func (l Lock) TryAcquire() bool {
	select {
	case l <- struct{}{}:
		return true
	default:
		return false
	}
}

// Release frees the lock.
func (l Lock) Release() { <-l }
