package mq

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

func TestMaxAgeEmptiesAnIdleStore(t *testing.T) {
	f := openFixture(t, Options{MaxAge: 50 * time.Millisecond})
	newWorkload(1).load(t, f.Store, 600)
	must(t, f.Flush())
	eventually(t, "the files are gone", func() bool { return f.family(bodiesFamily).Bytes == 0 })
	f.reopen()
	first, next := f.bounds(workloadQueue(0))
	wantEqual(t, "bounds", [2]int64{first, next}, [2]int64{600, 600})
}

func TestExpireByAgeTakesOnlyWhatIsOld(t *testing.T) {
	f := newFixture(t)
	for _, age := range []time.Duration{3 * time.Hour, -1000 * time.Hour, 2 * time.Hour, -999 * time.Hour, time.Minute} {
		must(t, f.write(func(*writer) error { // A negative age is a wrong clock's, and must not hold the others back.
			f.addMessage(&Message{Queue: orders, Body: []byte(age.String())}, time.Now().Add(-age))
			return f.commit(time.Now().Add(-age))
		}))
	}
	f.options.MaxAge = time.Hour
	f.reopen()
	f.wantBodies(orders, "-999h0m0s", "1m0s")
}

// However long the store runs, a message is written to the WAL and to one sstable, and the disk follows MaxBytes.
func TestMessagesAreWrittenTwiceAndFreedByDeletingFiles(t *testing.T) {
	const maxBytes = 6 << 20
	for _, count := range []int{12_000, 48_000} {
		f := openFixture(t, Options{MaxBytes: maxBytes, Engine: lsm.Options{MemtableBytes: 2 << 20}})
		newWorkload(20).load(t, f.Store, count)
		f.settle()
		if got := float64(f.Metrics().WrittenBytes) / float64(count*workloadBodyBytes); got > 2.25 {
			t.Errorf("%.2f bytes written for each of %d messages' bytes", got, count)
		}
		eventually(t, "the disk is near MaxBytes", func() bool { return f.family(bodiesFamily).Bytes < maxBytes*5/4 })
		var live int64
		for i := range 20 {
			first, next := f.bounds(workloadQueue(i))
			live += (next - first) * workloadBodyBytes
		}
		if live < maxBytes*9/10 {
			t.Errorf("only %d bytes are kept", live)
		}
	}
}

func TestADeletedTopicLeavesAnIdleDisk(t *testing.T) {
	f := openFixture(t, Options{Engine: lsm.Options{MemtableBytes: 4 << 20}})
	newWorkload(8).load(t, f.Store, 8000) // They are the queues of one topic.
	f.publish(orders, "kept")
	f.settle()
	must(t, f.DeleteTopic(workloadQueue(0).Topic))
	eventually(t, "the space is back", func() bool { return f.family(bodiesFamily).Bytes < 8000*workloadBodyBytes/4 })
	f.wantBodies(orders, "kept")
}

func TestADeletedTopicDoesNotCountAgainstMaxBytes(t *testing.T) {
	const rounds, keptBytes = 100, 10 * (1000 + 32 + 6)
	f := openFixture(t, Options{Engine: lsm.Options{MemtableBytes: 2 << 20}})
	load := newWorkload(16) // Its queues are those of two topics.
	for range rounds {
		f.publish(orders, slices.Repeat([]string{strings.Repeat("o", 1000)}, 10)...)
		load.load(t, f.Store, 60)
	}
	must(t, errors.Join(f.DeleteTopic(workloadQueue(0).Topic), f.DeleteTopic(workloadQueue(8).Topic)))
	for _, fit := range []int64{rounds, 70, 20} {
		f.reopen()
		must(t, f.Expire(0, fit*keptBytes+keptBytes/2))
		first, next := f.bounds(orders)
		wantEqual(t, "the messages that are kept", next-first, 10*fit)
	}
}

func TestADeletedTopicTakesItsTimers(t *testing.T) {
	f, due := newFixture(t), time.Now().Add(time.Hour)
	must(t, f.Publish(append(slices.Repeat([]Message{delayedFor(audit, "deleted", due)}, pageWrites+1), delayedFor(orders, "kept", due))))
	must(t, f.DeleteTopic(audit.Topic))
	var topics []string
	must(t, scan(f.delayed, withPrefix([]byte{timerPrefix}), func(_, topic []byte) error {
		topics = append(topics, string(topic))
		return nil
	}))
	wantEqual(t, "the timers' topics", topics, []string{orders.Topic})
}

func TestTinyFlushesAreJoined(t *testing.T) {
	const flushes = 120
	f, load := openFixture(t, Options{Engine: lsm.Options{MemtableBytes: 4 << 10}}), newWorkload(8)
	for range flushes {
		load.load(t, f.Store, 1)
		must(t, f.Flush())
	}
	f.settle()
	if got := f.family(bodiesFamily).Files; got > flushes/8 {
		t.Errorf("%d sstables after %d flushes of 1 KiB", got, flushes)
	}
}

func TestALowerLimitFreesAFullDisk(t *testing.T) {
	for _, queues := range []int{1000, 20_000} {
		t.Run(fmt.Sprint(queues), func(t *testing.T) {
			disk := faultfs.New(vfs.NewMem())
			f, load := openFixture(t, Options{Engine: lsm.Options{FS: disk, MemtableBytes: 4 << 20}}), newWorkload(queues)
			load.load(t, f.Store, 30_000)
			f.settle()
			disk.SetFreeBytes(0)
			wantError(t, f.Publish(messagesOf(orders, "refused")), syscall.ENOSPC)
			wantError(t, f.Close(), syscall.ENOSPC)
			f.options.MaxBytes = 1 << 20
			f.open()
			eventually(t, "the space is back", func() bool {
				must(t, f.Err())
				return f.family(bodiesFamily).Bytes < 4<<20 && f.Metrics().PendingJobs == 0
			})
			f.publish(orders, "new")
			f.wantBodies(orders, "new")
		})
	}
}

// The ends of the queues that expire whole must be stored first, and that must not stop the store.
func TestRetentionFreesADiskThatAnotherProgramFilled(t *testing.T) {
	disk := faultfs.New(vfs.NewMem())
	f := openFixture(t, Options{Engine: lsm.Options{FS: disk, MemtableBytes: 1 << 20}})
	newWorkload(500).load(t, f.Store, 6000)
	f.publish(orders, "kept")
	f.settle()
	disk.SetFreeBytes(0)
	must(t, f.Expire(0, 1))
	eventually(t, "the space is back", func() bool { return f.family(bodiesFamily).Bytes < 1<<20 && f.Metrics().PendingJobs == 0 })
	f.publish(orders, "new")
	f.reopen()
	f.wantBodies(orders, "kept", "new")
}
