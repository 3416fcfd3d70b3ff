package cq

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

func errorOf[T []Entry | []Queue | []string | int64 | *Store](_ T, err error) error { return err }

func (f *fixture) everyWrite() []error {
	return []error{
		f.Append(nil), f.AppendWith(nil, new(lsm.Batch)), f.Append(run(orders, 10, 2000, 1)), f.Expire(0), f.Expire(1500), f.Truncate(1500), f.DeleteTopic("none"),
		f.DeleteQueue(orders), f.RestartQueue(orders, 0), f.Flush(), f.Compact(context.Background()),
	}
}

func TestUseAfterClose(t *testing.T) {
	f, ctx := newFixture(t), context.Background()
	f.fill(orders, 10)
	must(t, f.Close())
	_, _, boundsErr := f.Bounds(orders)
	_, _, tagsErr := f.PullTags(nil, orders, 0, nil)
	for i, err := range append(f.everyWrite(), boundsErr, tagsErr, errorOf(f.Pull(nil, orders, 10, 1)),
		errorOf(f.SeekTime(orders, 0, Lower)), errorOf(f.Estimate(orders, 0, 1)), errorOf(f.Topics()), errorOf(f.Queues("t")),
		f.Wait(ctx, orders, 0), f.Sync(), f.Verify(ctx), f.Checkpoint("copy"), f.Err(), f.Close()) {
		if !errors.Is(err, lsm.ErrClosed) {
			t.Errorf("call %d gave %v", i, err)
		}
	}
}

func TestCheckpointOpensReadOnly(t *testing.T) {
	f := newFixture(t)
	records := f.fill(orders, 10)
	must(t, errors.Join(f.Expire(1200), f.Checkpoint("copy"), f.DeleteQueue(orders), f.Close()))
	var err error
	f.Store, err = Open("copy", &Options{
		MinPhyOffset: func() int64 { return 1e6 }, Engine: lsm.Options{FS: f.opts.Engine.FS, ReadOnly: true},
	})
	must(t, err)
	for i, err := range f.everyWrite() {
		if !errors.Is(err, lsm.ErrReadOnly) {
			t.Errorf("call %d gave %v", i, err)
		}
	}
	f.wantRecords(records[2:]...)
}

func TestOpenRefusesWhatItCannotUse(t *testing.T) {
	f := newFixture(t)
	wantError(t, errorOf(Open(testDir, &f.opts)), lsm.ErrLocked)
	must(t, errors.Join(f.meta.Set(stateKey, appendVarints(nil, formatVersion+1)), f.Close()))
	wantError(t, errorOf(Open(testDir, &f.opts)), lsm.ErrIncompatible)

	plain, err := lsm.Open("plain", &f.opts.Engine)
	must(t, err)
	must(t, plain.Close())
	wantError(t, errorOf(Open("plain", &f.opts)), lsm.ErrIncompatible)
}

func TestStoreWithoutFamiliesIsEmpty(t *testing.T) {
	disk := vfs.NewMem()
	db, err := lsm.Open(testDir, &lsm.Options{FS: disk, Application: application})
	must(t, err)
	must(t, db.Close())
	f := openFixture(t, Options{Engine: lsm.Options{FS: disk, ReadOnly: true}})
	f.wantBounds(orders, 0, 0)
	topics, err := f.Topics()
	must(t, err)
	wantSlice(t, "topics", topics, nil)
}

// Each fault has sound checksums, so only the store can see it.
func TestVerifyFindsBrokenRules(t *testing.T) {
	key := func(number, index int64) []byte { return appendChunkKey(nil, number, index) }
	setQueue := func(f *fixture, q Queue, number, next int64) error {
		return f.meta.Set(appendQueueKey(nil, queuePrefix, q), appendVarints(nil, number, next, 1000))
	}
	for name, damage := range map[string]func(f *fixture, entries *lsm.Family) error{
		"a hole":        func(_ *fixture, e *lsm.Family) error { return e.Delete(key(0, 1)) },
		"a bad chunk":   func(_ *fixture, e *lsm.Family) error { return e.Set(key(0, 1), []byte("junk")) },
		"a bad key":     func(_ *fixture, e *lsm.Family) error { return e.Set([]byte{9}, pack(0, Entry{Size: 1})) },
		"a stray chunk": func(_ *fixture, e *lsm.Family) error { return e.Set(key(5, 0), pack(0, Entry{Size: 1})) },
		"falling":       func(_ *fixture, e *lsm.Family) error { return e.Set(key(0, 2), pack(0, Entry{Size: 1})) },
		"past dispatched": func(_ *fixture, e *lsm.Family) error {
			return e.Set(key(0, 2), pack(0, Entry{PhyOffset: 1e9, Size: 1}))
		},
		"a shared number": func(f *fixture, _ *lsm.Family) error { return setQueue(f, Queue{"t", 0}, 0, 1) },
		"a lost end":      func(f *fixture, _ *lsm.Family) error { return setQueue(f, orders, 0, 301) },
		"a bad deletion":  func(f *fixture, _ *lsm.Family) error { return f.meta.Set([]byte{deletionPrefix}, nil) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.fill(orders, 300)
			must(t, errors.Join(f.Verify(context.Background()), damage(f, f.entries.Load())))
			wantError(t, f.Verify(context.Background()), lsm.ErrCorrupt)
			must(t, f.Close())
		})
	}
}

func TestPullOverAHoleOrABadChunkIsDamage(t *testing.T) {
	f := newFixture(t)
	f.fill(orders, 300)
	must(t, f.entries.Load().Delete(appendChunkKey(nil, 0, 1)))
	wantError(t, errorOf(f.Pull(nil, orders, 100, 50)), lsm.ErrCorrupt)
	must(t, f.entries.Load().Set(appendChunkKey(nil, 0, 1), []byte("junk")))
	wantError(t, errorOf(f.Pull(nil, orders, 100, 50)), lsm.ErrCorrupt)
	must(t, f.Close())
}

func TestOpenRefusesMalformedRecords(t *testing.T) {
	for _, c := range []struct {
		family     string
		key, value []byte
	}{
		{entriesFamily, appendChunkKey(nil, 0, 0), []byte("junk")}, {entriesFamily, []byte{9}, pack(0, Entry{Size: 1})},
		{metaFamily, stateKey, nil}, {metaFamily, appendQueueKey(nil, queuePrefix, orders), appendVarints(nil, -1, 0, 0)},
		{metaFamily, []byte{queuePrefix}, appendVarints(nil, 0, 0, 0)},
	} {
		f := newFixture(t)
		family, err := f.db.Family(c.family)
		must(t, err)
		must(t, errors.Join(family.Set(c.key, c.value), f.Close()))
		for range 2 { // The first must not keep the lock.
			wantError(t, errorOf(Open(testDir, &f.opts)), lsm.ErrCorrupt)
		}
	}
}

func TestReplayRefillsAQueueThatLostItsChunks(t *testing.T) {
	f := newFixture(t)
	records := f.fill(orders, 10)
	must(t, f.entries.Load().Delete(appendChunkKey(nil, 0, 0)))
	f.reopen()
	f.wantBounds(orders, 10, 10)
	f.append(records...)
	f.inEveryPlace(func() { f.wantRecords(records...) })
}

func TestLightQueuesTakeLittleHeap(t *testing.T) {
	skipIfShort(t)
	const queues = 13_000 // The queue index has just doubled, which is its worst case.
	f := openFixture(t, Options{Engine: lsm.Options{CacheBytes: -1}})
	loadLightQueues(t, f.Store, queues)
	f.compact()
	must(t, f.Close())
	f.Store = nil
	before := liveHeap()
	f.open()
	if each := (liveHeap() - before) / queues; each < 64 || each >= 200 {
		t.Errorf("%d bytes of heap a queue", each)
	}
}

// Readers see only entries that were written, and no error but of range, whatever the writers do.
func TestReadsBesideEveryKindOfWrite(t *testing.T) {
	f := openFixture(t, Options{Engine: lsm.Options{MemtableBytes: 64 << 10}})
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	var checked atomic.Int64
	read := func() error { return f.seekAndPull(&checked) }
	tasks := []func() error{read, read, func() error { return f.Expire(f.Dispatched() - 40_000) }}
	results := make(chan error, len(tasks))
	for _, task := range tasks {
		go func() {
			var err error
			for err == nil && ctx.Err() == nil {
				err = task()
				runtime.Gosched()
			}
			results <- err
		}()
	}
	for round := range 300 {
		_, next, err := f.Bounds(orders)
		must(t, err)
		f.append(run(orders, next, f.Dispatched(), 90)...)
		if round%10 == 0 {
			before := checked.Load()
			eventually(t, "a reader has checked entries, or failed", func() bool { return checked.Load() > before || len(results) > 0 })
		}
		switch {
		case round%50 == 49:
			must(t, f.DeleteTopic(orders.Topic))
		case round%4 == 3:
			must(t, f.Truncate(f.Dispatched()-15_000))
		}
	}
	stop()
	for range tasks {
		must(t, <-results)
	}
}

// seekAndPull adds the number of entries that it has checked to count.
func (f *fixture) seekAndPull(count *atomic.Int64) error {
	first, err := f.SeekTime(orders, 0, Lower)
	if err != nil {
		return err
	}
	entries, err := f.Pull(nil, orders, first, -1)
	if errors.Is(err, ErrExpired) || errors.Is(err, ErrOutOfRange) {
		return nil
	}
	for i, e := range entries {
		if want := record(orders, first+int64(i), entries[0].PhyOffset+100*int64(i)).Entry; e != want {
			return fmt.Errorf("pulled %+v, want %+v", e, want)
		}
	}
	count.Add(int64(len(entries)))
	return err
}
