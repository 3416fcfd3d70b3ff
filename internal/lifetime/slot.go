package lifetime

import "context"

// Slot is a mutex whose waiters can give up, so that Close need not wait for its holder. They get it in order.
type Slot chan struct{}

// NewSlot returns a slot that is free.
func NewSlot() Slot { return make(Slot, 1) }

// Acquire waits for the slot. It fails if ctx has ended, even if the slot is free.
func (s Slot) Acquire(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	default:
	}
	// Many slots share one context, and a select that may block locks each of its channels.
	if s.TryAcquire() {
		return nil
	}
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// TryAcquire takes the slot if it is free, and reports whether it did.
func (s Slot) TryAcquire() bool {
	select {
	case s <- struct{}{}:
		return true
	default:
		return false
	}
}

// Release frees the slot.
func (s Slot) Release() { <-s }
