package binlog_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

// effort picks a number for a short, a normal or a long run.
func effort(short, normal, long int) int {
	if os.Getenv("TIDEMARK_LONG") != "" {
		return long
	} else if testing.Short() {
		return short
	}
	return normal
}

// The source of these tests holds all of repaired, in tables of several levels and in memory.
var repaired, atFirst = span(1, 35), span(12, 13)

func repairSource(t tester, disk vfs.FS) *replica {
	return openReplica(t, disk, "source", smallTiers).fill(repaired.First, repaired.Last, 3)
}

func repairTarget(t tester, disk vfs.FS) *replica {
	target := openReplica(t, disk, "target", smallTiers).fill(atFirst.First, atFirst.Last, 0)
	must(t, target.store.Sync())
	return target
}

// wantRepairable checks the log that a failed clone left, and that the next clone fetches just the rest.
// It returns how many versions the failed one had added.
func wantRepairable(t tester, target, source *replica) (added int) {
	t.Helper()
	held := target.Versions()
	target.wantUsual(held...)
	target.read(atFirst, binlog.Detail)
	target.wantNoStrayFiles()
	for _, r := range held {
		added += int(r.Last-r.First) + 1
	}
	missing := int64(repaired.Last) - int64(added)
	const versionBytes, tableOverheadBytes = 300, 600
	if moved := target.clone(remote{source.Log}).BytesCopied; moved > missing*versionBytes+min(missing, 2)*tableOverheadBytes {
		t.Fatalf("holding %v, the next clone moved %d bytes for %d versions", held, moved, missing)
	}
	target.wantUsual(repaired)
	return added - int(atFirst.Last-atFirst.First+1)
}

func TestACutStreamLeavesAValidLog(t *testing.T) {
	source := repairSource(t, vfs.NewMem())
	for _, stream := range []saved{source.export(atFirst), source.export()} {
		mostAdded := 0
		for length := len(stream) - 1; length >= 0; length -= min(effort(997, 131, 1), length/4+1) {
			target := repairTarget(t, vfs.NewMem())
			_, err := target.Clone(ctx, stream[:length])
			wantIs(t, err, io.ErrUnexpectedEOF)
			mostAdded = max(mostAdded, wantRepairable(t, target, source))
			must(t, target.store.Close())
		}
		if mostAdded < 25 {
			t.Errorf("a clone that was cut at its last byte kept only %d versions", mostAdded)
		}
	}
}

func TestADamagedStreamLeavesAValidLog(t *testing.T) {
	source := repairSource(t, vfs.NewMem())
	stream := source.export(atFirst)
	damaged := []saved{append(bytes.Clone(stream), 0), append(bytes.Clone(stream[:500]), stream[501:]...)}
	for at := 0; at < len(stream); at += min(effort(997, 131, 1), at/8+1) {
		damaged = append(damaged, bytes.Clone(stream))
		damaged[len(damaged)-1][at] ^= 1 << (at % 8)
	}
	for _, stream := range damaged {
		target := repairTarget(t, vfs.NewMem())
		_, err := target.Clone(ctx, stream)
		wantIs(t, err, lsm.ErrCorrupt)
		wantRepairable(t, target, source)
		must(t, target.store.Close())
	}
}

func TestADamagedTableDoesNotSpread(t *testing.T) {
	forEachTransport(t, func(t *testing.T, source, target *replica, via func() binlog.Source) {
		source.put(usual(1))
		must(t, source.store.Flush())
		disk := source.options.Engine.FS
		names, err := disk.List(source.dir)
		must(t, err)
		for _, name := range names {
			if filepath.Ext(name) == ".sst" {
				flipByte(t, disk, filepath.Join(source.dir, name), 100)
			}
		}
		source.reopen()
		_, err = target.Clone(ctx, via())
		wantIs(t, err, lsm.ErrCorrupt, "[1-1]")
		target.wantUsual()
		target.wantNoStrayFiles()
	})
}

func flipByte(t tester, disk vfs.FS, path string, offset int) {
	file, err := disk.Open(path)
	must(t, err)
	data, err := io.ReadAll(io.NewSectionReader(file, 0, 1<<20))
	must(t, errors.Join(err, file.Close(), disk.Remove(path)))
	data[offset] ^= 1
	file, err = disk.Create(path)
	must(t, err)
	_, err = file.WriteAt(data, 0)
	must(t, errors.Join(err, file.Close()))
}

func TestPowerLossDuringACloneLeavesAValidLog(t *testing.T) {
	for _, streamed := range []bool{false, true} {
		mem := vfs.NewMem()
		disk := faultfs.New(mem)
		source, target := repairSource(t, mem), repairTarget(t, disk)
		var from binlog.Source = source.Log
		if streamed {
			from = remote{from}
		}
		var mu sync.Mutex
		var crashes []*vfs.Mem
		disk.SetHook(func(op faultfs.Op) error {
			mu.Lock()
			defer mu.Unlock()
			for i := 0; op.Kind.Mutates() && i < effort(1, 2, 16); i++ {
				crashes = append(crashes, mem.Crash(uint64(len(crashes))))
			}
			return nil
		})
		target.clone(from)
		must(t, target.store.Close())
		outcomes := map[int]bool{}
		for _, crashed := range crashes {
			survivor := openReplica(t, crashed, "target", smallTiers)
			outcomes[wantRepairable(t, survivor, source)] = true
			must(t, survivor.store.Close())
		}
		if len(outcomes) < 4 {
			t.Errorf("the power cuts left only these numbers of new versions: %v", outcomes)
		}
	}
}

func TestASourceKeepsWhatItExportedThroughPowerLoss(t *testing.T) {
	source, target := newReplica(t), newReplica(t)
	source.put(usual(1), usual(2))
	target.clone(source.Log)
	source.losePower(0)
	source.wantUsual(span(1, 2))
}

func TestADiskErrorDuringACloneLeavesAValidLog(t *testing.T) {
	source := repairSource(t, vfs.NewMem())
	for n, hit := int64(1), true; hit; n += int64(effort(5, 1, 1)) {
		disk := faultfs.New(vfs.NewMem())
		target := repairTarget(t, disk)
		injection := disk.FailNth(n, faultfs.IOError, faultfs.Once)
		if _, err := target.Clone(ctx, remote{source.Log}); err != nil {
			wantIs(t, err, syscall.EIO)
		} else {
			wantEqual(t, target.Versions(), []binlog.Range{repaired})
		}
		disk.SetHook(nil)
		hit = injection.Hits() > 0
		_ = target.store.Close() // It may repeat the failure.
		wantEqual(t, disk.Stats().OpenFiles, 0)
		target.open()
		wantRepairable(t, target, source)
		must(t, target.store.Close())
	}
}

func TestAFailedSyncIsNotBlamedOnTheSource(t *testing.T) {
	disk := faultfs.New(vfs.NewMem())
	source, target := repairSource(t, vfs.NewMem()), repairTarget(t, disk)
	// The audit runs beside the sync. It is held until the file is closed, by when the bytes are gone.
	var failed, auditedAfterLoss atomic.Bool
	lost := make(chan struct{})
	noteLoss := sync.OnceFunc(func() { close(lost) })
	disk.SetHook(func(op faultfs.Op) error {
		switch {
		case filepath.Ext(op.Name) != ".sst":
		case op.Kind == faultfs.Sync:
			failed.Store(true)
			return faultfs.ErrSyncLost
		case op.Kind == faultfs.Close && failed.Load():
			noteLoss()
		case op.Kind == faultfs.Read:
			<-lost
			auditedAfterLoss.Store(true)
		}
		return nil
	})
	_, err := target.Clone(ctx, remote{source.Log})
	wantIs(t, err, syscall.EIO)
	if !auditedAfterLoss.Load() || errors.Is(err, lsm.ErrCorrupt) {
		t.Fatalf("the audit read the lost bytes: %v; the clone gave %v", auditedAfterLoss.Load(), err)
	}
	disk.SetHook(nil)
	wantRepairable(t, target, source)
}

func TestACancelledCloneLeavesAValidLog(t *testing.T) {
	disk := vfs.NewMem()
	source, target := repairSource(t, disk), repairTarget(t, disk)
	cancellable, cancel := context.WithCancel(ctx)
	defer cancel()
	_, err := target.Clone(binlog.WithProgress(cancellable, func(p binlog.Progress) {
		if p.BytesCopied+p.BytesLinked > p.BytesTotal/2 {
			cancel()
		}
	}), source.Log)
	wantIs(t, err, context.Canceled)
	if wantRepairable(t, target, source) == 0 {
		t.Error("the tables that had arrived were thrown away")
	}
	wantEqual(t, source.store.Metrics().Snapshots, 0)
}

func TestClosingAStoreEndsAStalledClone(t *testing.T) {
	stream, target := repairSource(t, vfs.NewMem()).export(), newReplica(t)
	reader, writer := io.Pipe()
	failure := make(chan error)
	go func() {
		_, err := target.Clone(ctx, sourceFunc(func(context.Context, []binlog.Range) (io.ReadCloser, error) { return reader, nil }))
		failure <- err
	}()
	_, err := writer.Write(stream[:len(stream)/2])
	must(t, errors.Join(err, target.store.Close()))
	wantIs(t, <-failure, lsm.ErrClosed)
	target.open()
	target.wantUsual(target.Versions()...)
}

// An expiry has several steps. Whichever of them was the last, an export must be one that a replica takes.
func TestCloneFromALogWhoseExpiryWasCutShort(t *testing.T) {
	for step := int64(1); ; step++ {
		disk := faultfs.New(vfs.NewMem())
		source := openReplica(t, disk, "db", smallTiers).fill(1, 3, 0)
		injection := disk.FailNth(step, faultfs.IOError, faultfs.Once)
		err := source.Expire(4)
		if injection.Hits() == 0 {
			must(t, err)
			return
		}
		target := newReplica(t)
		target.clone(source.export())
		wantEqual(t, target.Versions(), source.Versions())
		origin, err := target.Origin(0)
		must(t, err)
		wantEqual(t, origin, usual(3).Origin)
	}
}
