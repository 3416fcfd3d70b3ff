package crash

import (
	"context"
	"maps"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/cq"
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/internal/manifest"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

// These are corners that the random scripts reach too seldom for a short run.

// littleRun has played a few writes, none of them flushed or synced.
func littleRun(t *testing.T, disk vfs.FS) *run {
	r := &run{script: beginScript(subjectNamed("lsm"), 1), disk: disk}
	r.options.MemtableBytes = 1 << 20
	r.model.add()
	r.model.grow()
	must(t, r.resume(window{}))
	must(t, r.play(len(r.steps)))
	return r
}

// requireDurable cuts the power so that nothing unsynced is left, and requires every step.
func requireDurable(t *testing.T, r *run, mem *vfs.Mem) {
	t.Helper()
	after := &run{script: r.script, disk: mem.Crash(0), progress: r.progress}
	must(t, after.checkLastCheckpoint())
	must(t, after.resume(r.progress.afterKill()))
	must(t, after.close())
}

func TestADirectoryThatWasNeverSyncedSurvives(t *testing.T) {
	for _, made := range [][]string{{"data"}, {"data", "data/db"}, {"copies"}, {"copies", "copies/1"}} {
		mem := vfs.NewMem()
		for _, dir := range made { // Whoever made the last one died before syncing its name.
			must(t, mem.SyncDir("."))
			must(t, mem.Mkdir(dir))
		}
		r := littleRun(t, mem)
		must(t, r.store.Sync())
		requireDurable(t, r, mem)
		must(t, checkpointStep.do(r))
		requireDurable(t, r, mem)
		must(t, r.close())
	}
}

func TestOpenOnAFullDiskMakesTheWALDurable(t *testing.T) {
	mem := vfs.NewMem()
	disk := faultfs.New(mem)
	r := littleRun(t, disk)
	disk.FailNth(1, faultfs.IOError, faultfs.ForGood) // To the disk, this is the death of the process.
	if r.close() == nil {
		t.Fatal("Close succeeded with no disk")
	}
	disk.SetHook(func(op faultfs.Op) error {
		if op.Kind == faultfs.Write && filepath.Ext(op.Name) == ".sst" {
			return syscall.ENOSPC
		}
		return nil
	})
	must(t, r.resume(r.progress.afterKill()))
	must(t, r.store.Sync())
	requireDurable(t, r, mem)
	must(t, r.close())
}

func TestAFailureIsLoggedThoughItsJobIsCancelled(t *testing.T) {
	disk := faultfs.New(vfs.NewMem())
	r := littleRun(t, disk)
	must(t, r.store.Flush())
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	disk.SetHook(func(op faultfs.Op) error {
		if op.Kind == faultfs.Write {
			cancel()
			return syscall.EIO
		}
		return nil
	})
	compact := onFamily("compact", timed, func(f *lsm.Family) error { return f.Compact(ctx, nil, nil) })
	if err := compact.do(r); err == nil || !r.journal.has(warning) {
		t.Errorf("Compact gives %v, and logged = %t; want an error in both places", err, r.journal.has(warning))
	}
	disk.SetHook(nil)
	must(t, r.close())
}

func TestACheckpointWithAManifestIsWhole(t *testing.T) {
	mem := vfs.NewMem()
	disk := faultfs.New(mem)
	r := littleRun(t, disk)
	must(t, r.store.Flush())
	must(t, settle(r.store))
	var left []*vfs.Mem
	disk.SetHook(func(op faultfs.Op) error {
		for seed := uint64(0); seed < 32 && op.Kind.Mutates(); seed++ {
			left = append(left, mem.Crash(seed))
		}
		return nil
	})
	must(t, checkpointStep.do(r))
	disk.SetHook(nil)
	must(t, r.close())
	whole := 0
	for _, r.disk = range left {
		if _, err := manifest.Load(r.disk, r.checkpointDir()); err == nil {
			must(t, r.checkLastCheckpoint())
			whole++
		}
	}
	count(t, whole, "checkpoints with a manifest")
}

func TestADroppedLogLeavesNoRecords(t *testing.T) {
	mem := vfs.NewMem()
	logs, err := binlog.Open("db", &binlog.Options{Engine: lsm.Options{FS: mem}})
	must(t, err)
	defer logs.Close()
	log, err := logs.Log(primary)
	must(t, err)
	must(t, log.SetCursor("consumer", 1))
	must(t, logs.DropLog(primary))
	db, err := lsm.Open("db", &lsm.Options{FS: mem.Crash(0), ReadOnly: true})
	must(t, err)
	defer db.Close()
	got, err := engine{db}.facts()
	must(t, err)
	if want := (facts{"meta": "tide mark 0"}); !maps.Equal(got, want) {
		t.Errorf("after a power loss the engine holds %q, want %q", got, want)
	}
}

func TestACloneOfDeleteVectorsAloneIsDurable(t *testing.T) {
	mem := vfs.NewMem()
	r := &run{script: beginScript(subjectNamed("binlog"), 1), disk: mem}
	m := r.model.(*logModel)
	commit := m.newCommit(4, 10)
	commit.Deleted = nil
	m.append(primary, commit)
	m.clone()
	m.mark(primary)
	m.clone()
	must(t, r.resume(window{}))
	must(t, r.play(len(r.steps)))
	requireDurable(t, r, mem)
	must(t, r.close())
}

func TestCompactedFilesGoAtOnceUnderWindowsRules(t *testing.T) {
	mem := vfs.NewMem()
	mem.Windows = true
	r := littleRun(t, mem)
	defer r.close()
	compact := onFamily("compact", timed, func(f *lsm.Family) error { return f.Compact(context.Background(), nil, nil) })
	must(t, compact.do(r))
	must(t, settle(r.store))
	listing, err := base.List(mem, r.dir())
	must(t, err)
	state, err := manifest.Load(mem, r.dir())
	must(t, err)
	if found := listing[base.SSTableFile]; len(found) != len(state.Files()) {
		t.Errorf("the directory holds the files %v, and %v are in use", found, state.Files())
	}
}

// The commit log's start moves on at every reading, so a filter that asked for it would outrun the stored mark.
func TestCompactionDropsNothingAboveTheStoredMark(t *testing.T) {
	var start atomic.Int64
	engine := lsm.Options{FS: vfs.NewMem()}
	queues, err := cq.Open("db", &cq.Options{Engine: engine, MinPhyOffset: func() int64 { return start.Add(1) }})
	must(t, err)
	records := make([]cq.Record, 1000)
	for i := range int64(len(records)) {
		records[i] = cq.Record{Queue: cq.Queue{Topic: "t"}, Entry: cq.Entry{Offset: i, PhyOffset: i, Size: 1}}
	}
	must(t, queues.Append(records))
	must(t, queues.Compact(context.Background()))
	must(t, queues.Close())
	queues, err = cq.Open("db", &cq.Options{Engine: engine})
	must(t, err)
	defer queues.Close()
	mark := queues.MinPhyOffset()
	live, err := queues.Pull(nil, records[0].Queue, mark, -1)
	if want := len(records) - int(mark); err != nil || len(live) != want {
		t.Errorf("from the mark %d on: %d entries and %v, want %d", mark, len(live), err, want)
	}
}
