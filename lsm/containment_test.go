package lsm_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

func TestAShortageOfDescriptorsPassesWhereverItStrikes(t *testing.T) {
	for n := int64(1); ; n++ {
		s := open(t, lsm.Options{MemtableBytes: 1 << 16, Family: always(stamped(nil))}) // Its manifest is replaced often.
		f := s.family("f")
		injection := s.disk.FailNth(n, faultfs.TooManyFiles, faultfs.ForGood)
		for round := range 8 {
			must(t, f.Set([]byte("k"), []byte("99")))
			for _, err := range []error{s.Sync(), s.Flush(), f.RaiseTideMark(uint64(round + 1))} {
				if err != nil && !errors.Is(err, syscall.EMFILE) {
					t.Fatalf("from operation %d: %v", n, err)
				}
			}
		}
		s.disk.SetHook(nil)
		f.flush("z=99")
		f.raise(50)
		s.crash(losePower)
		s.family("f").expect("k=99 z=99")
		if injection.Hits() == 0 {
			return
		}
	}
}

func TestStoppedWritesShowInErrAndTheMetrics(t *testing.T) {
	f := openFamily(t, lsm.FamilyOptions{})
	if m := f.s.Metrics(); f.s.Err() != nil || m.WritesStopped {
		t.Fatalf("a sound database gives %v, %+v", f.s.Err(), m)
	}
	f.s.failAt(faultfs.Write, ".wal", syscall.ENOSPC)
	wantError(t, f.Set(nil, nil), syscall.ENOSPC)
	wantError(t, f.s.Err(), syscall.ENOSPC, "reopened")
	if m := f.s.Metrics(); !m.WritesStopped || m.BackgroundErrors != 1 {
		t.Errorf("the metrics are %+v", m)
	}
	f.s.abandon()
}

func TestReadsAndMetricsGoOnWhileTheDiskHangs(t *testing.T) {
	for kind, suffix := range map[faultfs.Kind]string{faultfs.Sync: ".manifest", faultfs.Remove: ".sst", faultfs.Write: ".wal"} {
		f := openFamily(t, withPolicy(manualOnly))
		f.flush("a=1", "b=2")
		it := f.iter(nil, nil)
		f.compact()
		pause := f.s.pauseAt(kind, suffix)
		done := start(func() error { return errors.Join(it.Close(), f.Delete([]byte("c")), errorOf(f.s.Family("other"))) })
		<-pause.reached
		if kind == faultfs.Remove {
			must(t, <-done) // Neither the reader that let go nor an edit waits for the deleter.
		}
		f.expect("a=1 b=2")
		must(t, f.s.snapshot().Close())
		if m := f.metrics(); m.Files != 1 {
			t.Errorf("the family is %+v", m)
		}
		pause.open()
		if kind != faultfs.Remove {
			must(t, <-done)
		}
	}
}

type panickingHandler struct{ slog.Handler }

func (panickingHandler) Enabled(context.Context, slog.Level) bool  { return true }
func (panickingHandler) Handle(context.Context, slog.Record) error { panic("logger gave up") }

func TestALoggerThatPanicsHarmsNothing(t *testing.T) {
	db, err := lsm.Open(storeDir, &lsm.Options{FS: vfs.NewMem(), Logger: slog.New(panickingHandler{})})
	must(t, err)
	f, err := db.Family("f")
	must(t, err)
	must(t, errors.Join(f.Set(nil, nil), f.Compact(context.Background(), nil, nil), db.Close()))
}

func TestAStampLeavesTheFilterOn(t *testing.T) {
	options := stamped(compaction.Leveled{L0Runs: 2, TableBytes: 100})
	options.CompactionFilterFactory = removing("7")
	f := openFamily(t, options)
	f.flush("a=7 b=8", "c=7 d=8")
	f.expect("b=8 d=8")
}

func TestManyLargeWritersKeepWithinTheBudget(t *testing.T) {
	const budget, batchBytes, writers = 1 << 20, 200_000, 30
	s := open(t, lsm.Options{MemtableBytes: budget})
	f, value := s.family("f"), []byte(noise(0, batchBytes))
	walWrite := s.pauseAt(faultfs.Write, ".wal") // All writers arrive before any is charged.
	var done sync.WaitGroup
	for n := range writers {
		done.Add(1)
		go func() {
			defer done.Done()
			if err := f.Set([]byte(numberedKey(n)), value); err != nil {
				t.Error(err)
			}
			if used := s.Metrics().MemtableBytes; used > budget+2*batchBytes {
				t.Errorf("the memtables hold %d bytes", used)
			}
		}()
	}
	<-walWrite.reached
	eventually(t, "most writers wait", func() bool { return len(s.log.matching("stalled")) >= writers/2 })
	walWrite.open()
	done.Wait()
}

func TestADirectoryThatCannotBeSyncedIsAccepted(t *testing.T) {
	s := open(t, lsm.Options{})
	s.close()
	s.failAt(faultfs.SyncDir, "", syscall.EINVAL)
	s.open()
	s.family("f").flush("k=v")
	must(t, s.Checkpoint("copies/first"))
	s.family("f").reopen().expect("k=v")
}

func TestAWrappedFileSystemOutlastsAChangeOfDirectory(t *testing.T) {
	home, err := os.Getwd()
	must(t, err)
	first := t.TempDir()
	must(t, os.Chdir(first))
	defer func() { must(t, os.Chdir(home)) }()
	db, err := lsm.Open("db", &lsm.Options{FS: faultfs.New(vfs.OS{})})
	must(t, err)
	f, err := db.Family("f")
	must(t, err)
	must(t, os.Chdir(t.TempDir()))
	must(t, errors.Join(f.Set(nil, nil), db.Flush(), db.Close()))
	if found, _ := filepath.Glob(filepath.Join(first, "db", "*.sst")); len(found) != 1 {
		t.Errorf("the database holds %q", found)
	}
}
