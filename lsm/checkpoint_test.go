package lsm_test

import (
	"context"
	"errors"
	"io/fs"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/lsm"
)

// expectCopy opens a checkpoint after a power cut.
func (f family) expectCopy(dir, want string) {
	t, opts := f.s.t, f.s.options()
	t.Helper()
	opts.FS, opts.ReadOnly = f.s.mem.Crash(losePower), false
	db, err := lsm.Open(dir, opts)
	must(t, err)
	defer db.Close()
	copied, err := db.Family(f.Name())
	must(t, err)
	expect(t, copied, want)
	must(t, db.Verify(context.Background()))
}

func TestCheckpointLinksOrElseCopies(t *testing.T) {
	f := openFamily(t, withPolicy(manualOnly))
	table := numbered(0, 100, 1000)
	f.flush(table)
	f.write("unsynced+1")
	written := func(dir string) int64 {
		before := f.s.disk.Stats().WrittenBytes
		must(t, f.s.Checkpoint(dir))
		return f.s.disk.Stats().WrittenBytes - before
	}
	linking := written("linked")
	f.s.failAt(faultfs.Link, "", syscall.EXDEV)
	if copying := written("deep/copied"); linking > 2000 || copying < f.metrics().Bytes {
		t.Errorf("linking wrote %d bytes, and copying %d", linking, copying)
	}
	f.write("..")
	f.compact()
	f.expectCopy("linked", table+" unsynced=1")
	f.expectCopy("deep/copied", table+" unsynced=1")
}

func TestCheckpointOfAReadOnlyDatabase(t *testing.T) {
	f := openFamily(t, withPolicy(nil))
	f.flush("k+1")
	f.write("k+2")
	f.s.opts.ReadOnly = true
	f.s.crash(killProcess)
	must(t, f.s.Checkpoint("copy"))
	f.expectCopy("copy", "k=12")
}

func TestCheckpointNeedsAnEmptyDirectory(t *testing.T) {
	f := openFamily(t, lsm.FamilyOptions{})
	f.write("k=1")
	must(t, f.s.mem.Mkdir("copy"))
	must(t, f.s.Checkpoint("copy"))
	f.write("k=2")
	wantError(t, f.s.Checkpoint("copy"), fs.ErrExist, "copy")
	wantError(t, f.s.Checkpoint(storeDir), fs.ErrExist)
	wantError(t, f.s.Checkpoint(""), fs.ErrInvalid)
	f.expectCopy("copy", "k=1")
}

func TestAFailedCheckpointLeavesNothing(t *testing.T) {
	f := openFamily(t, lsm.FamilyOptions{})
	f.flush("a=1")
	f.s.failAt(faultfs.Sync, ".manifest", syscall.ENOSPC)
	wantError(t, f.s.Checkpoint("copy"), syscall.ENOSPC)
	wantError(t, errorOf(f.s.mem.List("copy")), fs.ErrNotExist)
	f.s.disk.SetHook(nil)
	f.flush("b=2")
	f.expect("a=1 b=2")
}

// Both find the directory empty. The one that loses must not clean up the other's files.
func TestTwoCheckpointsIntoOneDirectory(t *testing.T) {
	f := openFamily(t, lsm.FamilyOptions{})
	f.flush("a=1")
	f.write("b=2")
	var held atomic.Bool
	pause := newGate(t)
	f.s.intercept(faultfs.Mkdir, "copy", func() error {
		if !held.Swap(true) {
			pause.pass()
		}
		return nil
	})
	slow := start(func() error { return f.s.Checkpoint("copy") })
	<-pause.reached
	must(t, f.s.Checkpoint("copy"))
	pause.open()
	wantError(t, <-slow, fs.ErrExist)
	must(t, f.s.mem.SyncDir("copy"))
	f.expectCopy("copy", "a=1 b=2")
}

func TestCheckpointAfterAFailedSyncOpensOrFails(t *testing.T) {
	for _, cause := range []error{syscall.EIO, faultfs.ErrSyncLost} {
		f := openFamily(t, lsm.FamilyOptions{})
		f.write("k=v")
		f.s.failAt(faultfs.Sync, ".wal", cause)
		wantError(t, f.s.Sync(), syscall.EIO)
		f.s.disk.SetHook(nil)
		if err := f.s.Checkpoint("copy"); errors.Is(cause, faultfs.ErrSyncLost) {
			wantError(t, err, syscall.EIO, ".wal")
			if errors.Is(err, lsm.ErrCorrupt) {
				t.Errorf("the failure of the disk passes for damage: %v", err)
			}
		} else {
			must(t, err)
			f.expectCopy("copy", "k=v")
		}
		f.s.abandon()
	}
}
