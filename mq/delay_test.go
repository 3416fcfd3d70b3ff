package mq

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/tidemark/tidemark/lsm"
)

func delayedFor(q Queue, body string, due time.Time) Message {
	return Message{Queue: q, Body: []byte(body), DeliverAt: due}
}

// reopenAfter keeps the store closed until the given time.
func (f *fixture) reopenAfter(due time.Time) {
	must(f.t, f.Close())
	time.Sleep(time.Until(due))
	f.open()
}

func TestDelayedMessagesJoinInOrderOfTimeAndThenOfPublishing(t *testing.T) {
	f, due := newFixture(t), time.Now().Add(300*time.Millisecond)
	batch, want := []Message{delayedFor(orders, "last", due.Add(time.Nanosecond)), delayedFor(audit, "never", due.AddDate(500, 0, 0))}, []string{}
	for i := range 2 * pageWrites {
		want = append(want, fmt.Sprint(i))
		batch = append(batch, delayedFor(orders, want[i], due))
	}
	must(t, f.Publish(batch))
	if batch[0].Offset != -1 {
		t.Skip("the machine is so slow that the messages were due when they were published")
	}
	f.reopenAfter(due)
	must(t, f.Wait(background, orders, int64(len(want))))
	f.reopen()
	f.wantBodies(orders, append(want, "last")...)
	f.wantBodies(audit)
}

func TestRetentionSparesAWaitingMessageAndDeleteTopicDoesNot(t *testing.T) {
	f, due := newFixture(t), time.Now().Add(100*time.Millisecond)
	must(t, f.Publish([]Message{delayedFor(audit, "deleted", due), {Queue: orders}}))
	must(t, f.DeleteTopic(audit.Topic))
	must(t, f.Expire(time.Nanosecond, 0))
	f.reopen() // The serial numbers must go on, or the old timer would fetch the new message early.
	later := time.Now().Add(200 * time.Millisecond)
	must(t, f.Publish([]Message{delayedFor(audit, "kept", later)}))
	must(t, f.Expire(time.Nanosecond, 1))
	must(t, f.Wait(background, audit, 0))
	wantEqual(t, "it came early", time.Now().Before(later), false)
	if first, _ := f.bounds(audit); first == 0 { // Unless a stall let it join before the expiry.
		f.wantBodies(audit, "kept")
	}
}

func TestAMessageThatWaitsOverAReopenIsNotReplaced(t *testing.T) {
	f := newFixture(t)
	must(t, f.Publish([]Message{delayedFor(orders, "far", time.Now().Add(time.Hour))}))
	f.reopen()
	must(t, f.Publish([]Message{delayedFor(orders, "farther", time.Now().Add(2*time.Hour))}))
	var waiting []string
	must(t, scan(f.delayed, withPrefix([]byte{waitingPrefix}), func(key, value []byte) error {
		m, _, err := parseWaiting(key, value)
		waiting = append(waiting, string(m.Body))
		return err
	}))
	wantEqual(t, "waiting messages", waiting, []string{"far", "farther"})
}

func TestWaitingMessagesTakeNoHeap(t *testing.T) {
	if testing.Short() {
		t.Skip("it is large, and has no concurrency for the race detector to see")
	}
	const count = 100_000
	dir, options := t.TempDir(), &Options{Engine: lsm.Options{MemtableBytes: 4 << 20, CacheBytes: -1}}
	store, err := Open(dir, options)
	must(t, err)
	defer store.Close()
	before, batch := liveHeap(), make([]Message, 1000)
	for i := range count {
		batch[i%len(batch)] = delayedFor(orders, "later", time.Now().Add(time.Hour+time.Duration(i)))
		if (i+1)%len(batch) == 0 {
			must(t, store.Publish(batch))
		}
	}
	must(t, store.Compact(background))
	if grown := liveHeap() - before; grown > 16*count+options.Engine.MemtableBytes {
		t.Errorf("the heap grew by %d bytes for %d waiting messages", grown, count)
	}
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
