package lsm_test

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/lsm"
)

func TestAfterAFailedWALOrManifestNothingIsWrittenOrDeleted(t *testing.T) {
	for name, c := range map[string]struct {
		kind   faultfs.Kind
		suffix string
		err    error
	}{
		"WAL write":           {faultfs.Write, ".wal", faultfs.ErrShortWrite},
		"WAL sync, kept":      {faultfs.Sync, ".wal", syscall.EIO},
		"WAL sync, lost":      {faultfs.Sync, ".wal", faultfs.ErrSyncLost},
		"manifest write":      {faultfs.Write, ".manifest", faultfs.ErrShortWrite},
		"manifest sync, kept": {faultfs.Sync, ".manifest", syscall.EIO},
		"manifest sync, lost": {faultfs.Sync, ".manifest", faultfs.ErrSyncLost},
		"directory sync":      {faultfs.SyncDir, "", syscall.EIO},
	} {
		t.Run(name, func(t *testing.T) {
			s := open(t, lsm.Options{SyncWrites: true, Family: always(stamped(manualOnly))})
			f := s.family("f")
			f.flush("a=1")
			f.write("b=2")
			s.failAt(c.kind, c.suffix, c.err)
			var b lsm.Batch
			f.addTo(&b, "y=3 z=3")
			err := s.Apply(&b)
			if err == nil {
				err = f.Compact(context.Background(), nil, nil)
			}
			wantError(t, err, syscall.EIO)
			s.disk.SetHook(nil)
			f.expectWritesRefused(syscall.EIO)
			s.crash(killProcess)
			got := words(scan(t, s.family("f")))
			if got != "a=1 b=2 y=3 z=3" && (got != "a=1 b=2" || c.suffix != ".wal") {
				t.Errorf("recovered %q", got)
			}
			s.family("f").flush("c=4")
		})
	}
}

// expectWritesRefused closes the store.
func (f family) expectWritesRefused(cause error) {
	s, files := f.s, f.s.files("")
	for _, err := range []error{
		f.Set(nil, nil), s.Sync(), s.Flush(), f.RaiseTideMark(9), f.Compact(context.Background(), nil, nil),
		errorOf(s.Family("new")), s.DropFamily("f"),
	} {
		wantError(s.t, err, cause, "reopened")
	}
	if got := words(scan(s.t, f)); !strings.HasPrefix(got, "a=1 b=2") || !s.log.has("ERROR writes stopped") {
		s.t.Fatalf("reads give %q; logged %q", got, s.log.matching())
	}
	wantError(s.t, s.Close(), cause)
	if left := s.files(""); !slices.Equal(left, files) || s.disk.Stats().OpenFiles > 0 {
		s.t.Fatalf("the files were %q, and are %q, with %d open", files, left, s.disk.Stats().OpenFiles)
	}
}

func TestAFullDiskLosesNothingAndPasses(t *testing.T) {
	f := openFamily(t, withPolicy(manualOnly))
	s, want := f.s, numbered(0, 100, 100)
	f.write(want)
	s.disk.SetFreeBytes(2000)
	wantError(t, s.Flush(), syscall.ENOSPC)
	f.expect(want)
	s.disk.SetFreeBytes(-1)
	f.write("last+1")
	if s.flush(); len(s.files(".sst")) != 2 {
		t.Errorf("two flushes left the sstables %q", s.files(".sst"))
	}
	s.disk.SetFreeBytes(10)
	wantError(t, f.Set([]byte("torn"), nil), syscall.ENOSPC)
	s.abandon()
	s.disk.SetFreeBytes(-1)
	s.open()
	s.family("f").expect(want + " last=1")
}

// The next sstable's name is taken, as by a hard link into another database.
func TestALeftoverNameIsNeverWrittenThrough(t *testing.T) {
	f := openFamily(t, lsm.FamilyOptions{})
	f.s.writeFile("precious", []byte("not ours"))
	f.s.disk.SetHook(func(op faultfs.Op) error {
		if op.Kind != faultfs.Create || filepath.Ext(op.Name) != ".sst" {
			return nil
		}
		f.s.disk.SetHook(nil)
		return f.s.mem.Link("precious", op.Name)
	})
	f.write("k=v")
	wantError(t, f.s.Flush(), nil, ".sst")
	f.s.flush()
	f.reopen().expect("k=v")
	if got := string(f.s.readFile("precious")); got != "not ours" {
		t.Errorf("the other file holds %q", got)
	}
}

func TestAFailedReadIsAnErrorAndPasses(t *testing.T) {
	for kind, cause := range map[faultfs.Kind]error{faultfs.Open: syscall.EMFILE, faultfs.Read: syscall.EIO} {
		f := openFamily(t, withPolicy(manualOnly))
		f.flush("k=old", "k=new")
		f.write("z=1")
		f.s.failAt(kind, ".sst", cause)
		wantError(t, errorOf(f.Get([]byte("k"))), cause)
		for _, name := range moves {
			it := f.iter(nil, nil)
			if move(it, name, []byte("m")) && name != "SeekGE" {
				t.Fatalf("%s found %q though the sstables cannot be read", name, it.Key())
			}
			if err := it.Close(); name != "SeekGE" { // No sstable reaches that far.
				wantError(t, err, cause)
			}
		}
		f.s.disk.SetHook(nil)
		f.expect("k=new z=1")
	}
}

func TestVerifyReadsTheDiskAndNamesAllDamage(t *testing.T) {
	f := openFamily(t, withPolicy(manualOnly))
	f.flush("a=1", "b=2")
	f.write("c=3")
	ctx, cancel := context.WithCancel(context.Background())
	f.s.close()
	f.s.opts.ReadOnly, f.s.opts.MaxOpenFiles, f.s.mem.Windows = true, 1, false
	f.s.open()
	must(t, f.s.Verify(ctx))
	paths := slices.Concat(f.s.files(".sst"), f.s.files(".wal"), f.s.files(".manifest"), f.s.files(".copy"))
	for _, path := range paths {
		data := f.s.readFile(path)
		data[len(data)/2] ^= 1
		f.s.writeFile(path, data)
	}
	wantError(t, f.s.Verify(ctx), lsm.ErrCorrupt, paths...)
	cancel()
	wantError(t, f.s.Verify(ctx), context.Canceled)
	f.s.close()
}

func TestAnSSTableThatResistsRemovalGoesLater(t *testing.T) {
	f := openFamily(t, withPolicy(manualOnly))
	f.flush("k=1", "k=2")
	scanner, err := f.s.mem.Open(f.s.files(".sst")[0]) // As a virus scanner does on Windows.
	must(t, err)
	if f.compact(); len(f.s.files(".sst")) != 2 {
		t.Fatalf("the sstables are %q", f.s.files(".sst"))
	}
	must(t, scanner.Close())
	if f.compact(); len(f.s.files(".sst")) != 1 {
		t.Errorf("the sstables are %q", f.s.files(".sst"))
	}
}

func TestReopeningUnderOpenIteratorsLeavesNoLitter(t *testing.T) {
	f := openFamily(t, withPolicy(manualOnly))
	for round := range 50 {
		f.flush("k+x")
		it := f.iter(nil, nil)
		if f.compact(); !it.First() || len(it.Value()) != round+1 {
			t.Fatalf("round %d reads %q, %v", round, it.Value(), it.Err())
		}
		f.s.close()
		if len(f.s.files(".sst")) != 1 || len(f.s.files(".wal")) != 1 || len(f.s.files(".manifest")) != 1 {
			t.Fatalf("round %d leaves %q", round, f.s.files(""))
		}
		f.s.open()
		must(t, it.Close()) // It must not delete what now belongs to another DB.
		f = f.s.family("f")
	}
	f.expect("k=" + strings.Repeat("x", 50))
}

// A merge that went on without one of its inputs would lose it, or bring back what it hid.
func TestAJobThatCannotReadOrSyncKeepsItsInputs(t *testing.T) {
	for _, kind := range []faultfs.Kind{faultfs.Read, faultfs.Create, faultfs.Sync} {
		for _, newer := range []string{"-b c=2", "b..c c=2"} {
			f := openFamily(t, withPolicy(manualOnly))
			f.flush("a=1 b=1 c=1", newer)
			inputs, suffix := f.s.files(".sst"), ".sst"
			if kind == faultfs.Read {
				suffix = inputs[1]
			}
			f.s.failAt(kind, suffix, syscall.EIO)
			wantError(t, f.Compact(context.Background(), nil, nil), syscall.EIO)
			if left := f.s.files(".sst"); !slices.Equal(left, inputs) {
				t.Errorf("failing to %s: the sstables were %q, and are %q", kind, inputs, left)
			}
			f.s.disk.SetHook(nil)
			f.compact()
			f.expect("a=1 c=2", "b")
		}
	}
}

func TestOpenWorksWhenTheWALCannotBeFlushed(t *testing.T) {
	f := openFamily(t, withPolicy(manualOnly))
	s := f.s
	f.write("k+1")
	for _, seed := range []uint64{killProcess, losePower} {
		s.cutPower(seed)
		s.failAt(faultfs.Create, ".sst", syscall.ENOSPC)
		s.open()
		s.family("f").write("k+2")
		must(t, s.Sync())
	}
	s.disk.SetHook(nil)
	s.flush()
	s.family("f").reopen().expect("k=122")
}

func TestAManifestThatCannotBeReplacedGoesOn(t *testing.T) {
	s := open(t, lsm.Options{MemtableBytes: 1 << 16, Family: always(stamped(nil))})
	f := s.family("f")
	s.failAt(faultfs.Create, ".manifest", syscall.EMFILE)
	for mark := range uint64(30) {
		f.raise(mark + 1)
	}
	s.crash(losePower)
	if mark := s.family("f").TideMark(); mark != 30 || !s.log.has("ERROR", "manifest") {
		t.Errorf("the mark is %d; logged %q", mark, s.log.matching())
	}
}
