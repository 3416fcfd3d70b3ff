package mq

import (
	"context"
	"slices"
	"testing"

	"github.com/tidemark/tidemark/lsm"
)

type waitResult struct {
	ready []Queue
	err   error
}

// startWait returns once the call is waiting.
func (f *fixture) startWait(ctx context.Context, offsets map[Queue]int64) <-chan waitResult {
	result, before := make(chan waitResult, 1), f.countWaits()
	go func() {
		ready, err := f.WaitAny(ctx, offsets)
		result <- waitResult{ready, err}
	}()
	eventually(f.t, "the call waits", func() bool { return f.countWaits() == before+len(offsets) })
	return result
}

func (f *fixture) countWaits() (count int) {
	f.waiters.mu.Lock()
	defer f.waiters.mu.Unlock()
	for _, waiting := range f.waiters.byQueue {
		count += len(waiting)
	}
	return count
}

func TestWaitAnyNamesTheQueuesThatAreReady(t *testing.T) {
	f, offsets := newFixture(t), map[Queue]int64{orders: 1, audit: 0}
	for id := range int32(1000) {
		offsets[Queue{Topic: "idle", ID: id}] = 0
	}
	result := f.startWait(background, offsets)
	f.publish(orders, "too early")
	must(t, f.Publish([]Message{{Queue: orders}, {Queue: audit}, {Queue: Queue{Topic: "other"}}}))
	// The call may look while the publish is under way, and then names only one of the two.
	first := <-result
	must(t, first.err)
	both := []Queue{audit, orders}
	if len(first.ready) == 0 || slices.ContainsFunc(first.ready, func(q Queue) bool { return !slices.Contains(both, q) }) {
		t.Errorf("ready = %v, want some of %v", first.ready, both)
	}
	ready, err := f.WaitAny(background, offsets)
	wantEqual(t, "result after the publish", waitResult{ready, err}, waitResult{ready: both})
	wantEqual(t, "queues still watched", len(f.waiters.byQueue), 0)
}

func TestWaitEndsWithItsTopicItsContextOrTheStore(t *testing.T) {
	f := newFixture(t)
	f.publish(orders, "a", "b")
	ctx, cancel := context.WithCancel(background)
	deleted := f.startWait(background, map[Queue]int64{{Topic: orders.Topic, ID: 9}: 0, audit: 0})
	cancelled, closed := f.startWait(ctx, map[Queue]int64{audit: 0}), f.startWait(background, map[Queue]int64{audit: 5})

	must(t, f.DeleteTopic(orders.Topic))
	result := <-deleted
	wantError(t, result.err, ErrTopicDeleted)
	wantEqual(t, "the deleted queue", result.ready, []Queue{{Topic: orders.Topic, ID: 9}})
	wantError(t, f.Wait(background, orders, 2), ErrTopicDeleted) // A consumer that was busy at the time learns it too.
	cancel()
	wantError(t, (<-cancelled).err, context.Canceled)
	must(t, f.Close())
	wantError(t, (<-closed).err, lsm.ErrClosed)
}
