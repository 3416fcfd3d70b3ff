package binlog_test

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

func TestLogsOfAnyNameKeepApart(t *testing.T) {
	r := newReplica(t)
	names := []string{"a", "ad", "a\x00", "../a", "meta", "log/a", "\xff", strings.Repeat("n", binlog.MaxNameBytes)}
	for i, name := range names {
		log, err := r.store.Log(name)
		must(t, err)
		c := usual(1)
		c.Deleted = []uint32{uint32(i % 3)}
		_, err = log.Append(c)
		must(t, errors.Join(err, log.SetCursor(name, uint64(i+1))))
	}
	r.reopen()
	wantEqual(t, r.store.Logs(), slices.Sorted(slices.Values(append(slices.Clone(names), "t"))))
	for i, name := range names {
		log, err := r.store.Lookup(name)
		must(t, err)
		got, err := tryRead(log, everything, binlog.Detail)
		must(t, err)
		wantEqual(t, got, slices.Delete(show(liveRows(usual(1))...), i%3, i%3+1))
		wantEqual(t, log.Cursors(), map[string]uint64{name: uint64(i + 1)})
	}
	for name, want := range map[string]error{"": fs.ErrInvalid, strings.Repeat("n", binlog.MaxNameBytes+1): lsm.ErrTooLarge} {
		_, err := r.store.Log(name)
		wantIs(t, err, want)
		wantIs(t, r.SetCursor(name, 1), want)
	}
}

func TestADroppedLogLeavesNothingToItsNamesake(t *testing.T) {
	r := newReplica(t).fill(1, 3, 2)
	must(t, errors.Join(r.MarkDeleted(3, 0), r.Expire(2), r.SetCursor("c", 2), r.SetRetention(binlog.Retention{MaxVersions: 2})))
	must(t, r.store.DropLog("t"))
	wantIs(t, r.store.DropLog("t"), lsm.ErrNotFound)
	wantEveryCall(t, r, lsm.ErrClosed, lsm.ErrClosed)
	r.losePower(0)
	r.fill(1, 3, 0).wantUsual(span(1, 3))
	wantEqual(t, r.Retention(), binlog.Retention{})
	wantEqual(t, len(r.Cursors()), 0)
}

// wantEveryCall needs a log that holds version 2.
func wantEveryCall(t *testing.T, r *replica, reads, writes error) {
	t.Helper()
	_, readErr := tryRead(r.Log, everything, binlog.Detail)
	_, originErr := r.Origin(0)
	_, timeErr := r.VersionAt(epoch)
	stream, exportErr := r.Export(ctx, nil)
	if exportErr == nil {
		must(t, stream.Close())
	}
	for _, err := range []error{readErr, originErr, timeErr, exportErr, r.Wait(ctx, 2)} {
		wantIs(t, err, reads)
	}
	_, appendErr := r.Append(usual(2))
	_, cloneErr := r.Clone(ctx, r.Log)
	for _, err := range []error{
		appendErr, cloneErr, r.MarkDeleted(2, 0), r.Expire(3), r.Compact(ctx),
		r.SetCursor("c", 2), r.DeleteCursor("c"), r.SetRetention(binlog.Retention{}),
	} {
		wantIs(t, err, writes)
	}
}

func TestAClosedOrReadOnlyStoreSaysSo(t *testing.T) {
	r := newReplica(t).fill(1, 3, 2)
	for _, want := range []struct{ reads, writes error }{{lsm.ErrClosed, lsm.ErrClosed}, {nil, lsm.ErrReadOnly}} {
		if want.reads != nil {
			must(t, r.store.Close())
		} else {
			r.options.Engine.ReadOnly = true
			r.open()
		}
		wantEveryCall(t, r, want.reads, want.writes)
		_, err := r.store.Log("new")
		wantIs(t, err, want.writes)
		wantIs(t, r.store.DropLog("t"), want.writes)
	}
	r.wantUsual(span(1, 3))
}

func TestAPlainDatabaseIsNotAStore(t *testing.T) {
	engine := lsm.Options{FS: vfs.NewMem()}
	db, err := lsm.Open("db", &engine)
	must(t, err)
	must(t, db.Close())
	_, err = binlog.Open("db", &binlog.Options{Engine: engine})
	wantIs(t, err, lsm.ErrIncompatible)
}

func TestACheckpointOpensAsAStore(t *testing.T) {
	r := newReplica(t).fill(1, 22, 5)
	must(t, errors.Join(r.Expire(3), r.store.Checkpoint("copy")))
	r.fill(23, 30, 5)
	openWith(t, "copy", r.options).wantUsual(span(3, 22))
}

func TestSyncWritesMakesEveryCallDurable(t *testing.T) {
	r := openWith(t, "db", binlog.Options{Engine: lsm.Options{FS: vfs.NewMem(), SyncWrites: true}})
	c := usual(4)
	marks := c.Deleted
	c.Deleted = nil
	for _, call := range []func() error{
		func() error { _, err := r.Append(c); return err },
		func() error { return r.MarkDeleted(4, marks...) },
		func() error { return r.SetCursor("kept", 4) },
		func() error { return r.SetCursor("deleted", 4) },
		func() error { return r.DeleteCursor("deleted") },
		func() error { return r.SetRetention(binlog.Retention{MaxVersions: 9}) },
	} {
		must(t, call())
		r.losePower(0)
	}
	r.wantUsual(span(4, 4))
	wantEqual(t, r.Cursors(), map[string]uint64{"kept": 4})
	wantEqual(t, r.Retention().MaxVersions, 9)
}

func TestSyncedWritersToOneLogShareAnFsync(t *testing.T) {
	const writers = 8
	disk := faultfs.New(vfs.NewMem())
	r := openWith(t, "db", binlog.Options{Engine: lsm.Options{FS: disk, SyncWrites: true}})
	var syncs atomic.Int32
	disk.SetHook(func(op faultfs.Op) error {
		if op.Kind == faultfs.Sync && syncs.Add(1) == 1 {
			eventually(func() bool { return slices.Equal(r.Versions(), []binlog.Range{span(1, writers)}) })
		}
		return nil
	})
	failures := make(chan error)
	for range writers {
		go func() {
			_, err := r.Append(binlog.Commit{})
			failures <- err
		}()
	}
	for range writers {
		must(t, <-failures)
	}
	if syncs.Load() > 2 {
		t.Errorf("%d writers who arrived during one fsync took %d", writers, syncs.Load())
	}
}

func TestChecksRefuseErasing(t *testing.T) {
	refusal := errors.New("refused")
	refuse := func(call string) func(string) error {
		return func(name string) error { return fmt.Errorf("%s of %s: %w", call, name, refusal) }
	}
	r := openWith(t, "db", binlog.Options{
		Engine: lsm.Options{FS: vfs.NewMem()}, CheckReset: refuse("reset"), CheckDropLog: refuse("drop"), CheckDropFamily: refuse("drop"),
	})
	r.put(binlog.Commit{})
	_, err := r.store.Family("own")
	must(t, err)
	wantIs(t, r.Reset(), refusal, "reset of t")
	wantIs(t, r.store.DropLog("t"), refusal, "drop of t")
	wantIs(t, r.store.DropFamily("own"), refusal, "drop of own")
	r.reopen()
	wantEqual(t, r.Versions(), []binlog.Range{span(1, 1)})
	wantEqual(t, r.store.Families(), []string{"own"})
}

func TestAppendUnsyncedLeavesTheSyncToItsCaller(t *testing.T) {
	r := openWith(t, "db", binlog.Options{Engine: lsm.Options{FS: vfs.NewMem(), SyncWrites: true}})
	syncs := r.store.Metrics().Syncs
	versions, err := r.store.AppendUnsynced([]binlog.LogCommit{{Log: r.Log}}, new(lsm.Batch))
	must(t, err)
	wantEqual(t, versions, []uint64{1})
	wantEqual(t, r.store.Metrics().Syncs, syncs)
	must(t, r.store.Sync())
	r.losePower(1)
	wantEqual(t, r.Versions(), []binlog.Range{span(1, 1)})
}
