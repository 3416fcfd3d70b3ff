package lsm_test

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/lsm"
)

func TestDefaultsWorkOnTheRealDisk(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "made", "as", "needed")
	db, err := lsm.Open(dir, nil)
	must(t, err)
	f, err := db.Family("f")
	must(t, err)
	must(t, f.Set([]byte("a"), []byte("1")))
	must(t, f.Compact(context.Background(), nil, nil))
	must(t, f.Set([]byte("b"), []byte("2")))
	must(t, db.Checkpoint(dir+"-copy"))
	wantError(t, errorOf(lsm.Open(dir, nil)), lsm.ErrLocked, dir)
	must(t, db.Close())
	for _, dir := range []string{dir, dir + "-copy"} {
		db, err = lsm.Open(dir, &lsm.Options{ReadOnly: true})
		must(t, err)
		f, err = db.Family("f")
		must(t, err)
		expect(t, f, "a=1 b=2")
		must(t, db.Verify(context.Background()))
		must(t, db.Close())
	}
}

func TestBadPathsAreRefused(t *testing.T) {
	dir := t.TempDir()
	file, absent := filepath.Join(dir, "file"), filepath.Join(dir, "absent")
	must(t, os.WriteFile(file, nil, 0o600))
	wantError(t, errorOf(lsm.Open("", nil)), fs.ErrInvalid)
	wantError(t, errorOf(lsm.Open(file, nil)), nil, file)
	for _, path := range []string{dir, absent} {
		wantError(t, errorOf(lsm.Open(path, &lsm.Options{ReadOnly: true})), fs.ErrNotExist, path)
	}
	if entries, err := os.ReadDir(dir); err != nil || len(entries) != 1 {
		t.Errorf("the directory holds %v, %v", entries, err)
	}
}

func TestReadersShareADatabaseAndAWriterDoesNot(t *testing.T) {
	s := open(t, lsm.Options{})
	writing, reading := s.options(), s.options()
	reading.ReadOnly = true
	wantError(t, errorOf(lsm.Open(storeDir, writing)), lsm.ErrLocked)
	wantError(t, errorOf(lsm.Open(storeDir, reading)), lsm.ErrLocked)
	s.close()
	var readers []*lsm.DB
	for range 2 {
		db, err := lsm.Open(storeDir, reading)
		must(t, err)
		readers = append(readers, db)
	}
	for _, db := range readers {
		wantError(t, s.tryOpen(), lsm.ErrLocked)
		must(t, db.Close())
	}
	s.open()
}

func TestReadOnlyRecoversInMemoryAndChangesNothing(t *testing.T) {
	f := openFamily(t, lsm.FamilyOptions{Policy: manualOnly, Merger: concat, Stamp: stampNumber})
	s := f.s
	f.flush("a+1", "b=2", "c=3")
	f.write("a+4 -b")
	s.cutPower(killProcess)
	s.writeFile(filepath.Join(storeDir, "000900.sst"), []byte("an orphan"))
	s.opts = lsm.Options{ReadOnly: true, MemtableBytes: 1, Family: always(withPolicy(inPairs[0]))}
	s.disk.SetHook(func(op faultfs.Op) error {
		if op.Kind.Mutates() {
			t.Errorf("a read-only database did %v", op)
		}
		return nil
	})
	s.open()
	f = s.family("f")
	f.expect("a=14 c=3", "b")
	for _, err := range []error{
		f.Set(nil, nil), f.Delete(nil), s.Apply(&lsm.Batch{}), s.Sync(), s.Flush(), s.DropFamily("f"),
		f.RaiseTideMark(1), f.Compact(context.Background(), nil, nil), errorOf(s.Family("absent")),
	} {
		wantError(t, err, lsm.ErrReadOnly)
	}
	wantError(t, errorOf(s.Family("absent")), lsm.ErrNotFound, "absent")
	must(t, s.Verify(context.Background()))
	s.close()
}

func TestReadOnlyNeedsNoOptions(t *testing.T) {
	s := open(t, lsm.Options{Application: "shop", Family: always(lsm.FamilyOptions{
		Policy: compaction.Tiered{}, Merger: concat, Stamp: stampNumber,
	})})
	f := s.family("f")
	f.write("expired=1 live=9 merged+9")
	f.raise(5)
	s.close()
	s.opts = lsm.Options{ReadOnly: true}
	s.open()
	f = s.family("f")
	if _, shows := lookUp(t, f, "expired"); !shows || f.TideMark() != 5 || f.metrics().Policy != "tiered" {
		t.Errorf("the family is %+v, and the expired key shows: %v", f.metrics(), shows)
	}
	wantError(t, errorOf(f.Get([]byte("merged"))), lsm.ErrIncompatible, "merger")
}

type wrappedPolicy struct{ compaction.Leveled }

func TestOpeningAsSomethingElseIsRefused(t *testing.T) {
	made := lsm.FamilyOptions{Policy: compaction.Tiered{}, Merger: concat, Stamp: stampNumber}
	s := open(t, lsm.Options{Application: "shop", Family: always(made)})
	s.family("f").raise(1)
	s.family("f").write("k+1")
	s.close()
	before := s.image()
	for words, change := range map[[2]string]func(*lsm.Options, *lsm.FamilyOptions){
		{"shop", "plain"}:     func(o *lsm.Options, _ *lsm.FamilyOptions) { o.Application = "" },
		{"shop", "bank"}:      func(o *lsm.Options, _ *lsm.FamilyOptions) { o.Application = "bank" },
		{"shop", "audit"}:     func(o *lsm.Options, _ *lsm.FamilyOptions) { o.Application, o.ReadOnly = "audit", true },
		{"tiered", "leveled"}: func(_ *lsm.Options, f *lsm.FamilyOptions) { f.Policy = nil },
		{"concat", "sum"}:     func(_ *lsm.Options, f *lsm.FamilyOptions) { f.Merger = summer{} },
		{"concat", "other"}:   func(o *lsm.Options, f *lsm.FamilyOptions) { o.ReadOnly, f.Merger = true, joiner("other") },
		{"concat", `"f"`}:     func(_ *lsm.Options, f *lsm.FamilyOptions) { f.Merger = nil },
		{"mark", "Stamp"}:     func(_ *lsm.Options, f *lsm.FamilyOptions) { f.Stamp = nil },
	} {
		opts, family := s.options(), made
		change(opts, &family)
		opts.Family = always(family)
		wantError(t, errorOf(lsm.Open(storeDir, opts)), lsm.ErrIncompatible, words[:]...)
	}
	if !maps.Equal(s.image(), before) {
		t.Error("a refused Open changed the files")
	}
	made.Policy = &compaction.Tiered{GoalBytes: 1} // A policy's fields may change.
	s.opts.Family = always(made)
	s.open()
	s.family("f").expect("k=1")
}

func TestAMergerMayBeAddedAndIsThenRecorded(t *testing.T) {
	f := openFamily(t, lsm.FamilyOptions{})
	f.write("k=1")
	f.s.opts.Family = always(withPolicy(nil))
	f = f.reopen()
	f.write("k+2")
	f.expect("k=12")
	f.s.cutPower(killProcess)
	f.s.opts.Family = nil
	wantError(t, f.s.tryOpen(), lsm.ErrIncompatible, "concat")
}

func TestUnusableFamilyOptionsMakeNoFamily(t *testing.T) {
	for word, opts := range map[string]lsm.FamilyOptions{
		"empty name":    {Merger: joiner("")},
		"*compaction":   {Policy: (*compaction.Leveled)(nil)},
		"wrappedPolicy": {Policy: wrappedPolicy{}},
	} {
		s := open(t, lsm.Options{Family: always(opts)})
		if wantError(t, errorOf(s.Family("f")), fs.ErrInvalid, word, `"f"`); len(s.Families()) > 0 {
			t.Errorf("the families are %q", s.Families())
		}
	}
}

func TestOptionsAreAskedOnceForEachFamily(t *testing.T) {
	var asked []string
	s := open(t, lsm.Options{Family: func(name string) lsm.FamilyOptions {
		asked = append(asked, name)
		return lsm.FamilyOptions{}
	}})
	for range 2 {
		s.family("b").flush("k=v")
		s.family("a").compact()
		s.family("a")
	}
	if s.reopen(); !slices.Equal(asked, []string{"b", "a", "b", "a"}) {
		t.Errorf("asked for %q", asked)
	}
}

func TestAnyStringNamesAFamily(t *testing.T) {
	names := []string{"", "\x00", "\"\\\n", "../../escape", "<é>", "A", "a", string(make([]byte, lsm.MaxNameBytes)), "\xff\xfe"}
	slices.Sort(names)
	s := open(t, lsm.Options{Application: "\xff\""})
	for i, name := range names {
		s.family(name).flush(fmt.Sprintf("k=%d", i))
	}
	wantError(t, errorOf(s.Family(string(make([]byte, lsm.MaxNameBytes+1)))), lsm.ErrTooLarge)
	if s.reopen(); !slices.Equal(s.Families(), names) {
		t.Errorf("the families are %.20q", s.Families())
	}
	for i, name := range names {
		s.family(name).expect(fmt.Sprintf("k=%d", i))
	}
	if root, err := s.mem.List("."); err != nil || len(root) != 1 || len(s.files(".sst")) != len(names) {
		t.Errorf("the disk holds %q and %q, %v", root, s.files(""), err)
	}
}

func TestADroppedFamilyStaysDropped(t *testing.T) {
	s := open(t, lsm.Options{Family: always(stamped(manualOnly))})
	kept, f := s.family("kept"), s.family("f")
	f.flush("a=1")
	f.write("b=2")
	snapshot, it := s.snapshot(), f.iter(nil, nil)
	must(t, s.DropFamily("f"))
	wantError(t, s.DropFamily("f"), lsm.ErrNotFound, `"f"`)
	var both lsm.Batch
	kept.addTo(&both, "k=1")
	f.addTo(&both, "k=1")
	for _, err := range []error{
		s.Apply(&both), f.Set(nil, nil), errorOf(f.Get(nil)), errorOf(f.NewIter(nil, nil)), errorOf(s.Snapshot(f.Family)),
		f.RaiseTideMark(1), f.Compact(context.Background(), nil, nil),
	} {
		wantError(t, err, lsm.ErrClosed, `"f"`, "dropped")
	}
	kept.expect("")
	expect(t, asOf{snapshot, f.Family}, "a=1 b=2")
	must(t, snapshot.Close())
	got := words(walk(t, it))
	must(t, it.Close())
	s.settle()
	if got != "a=1 b=2" || len(s.files(".sst")) > 0 {
		t.Errorf("the iterator read %q, and left the sstables %q", got, s.files(".sst"))
	}
	s.family("f").write("c=3") // The WAL still holds b, for the family that had this name.
	s.crash(killProcess)
	s.family("f").expect("c=3")
}

func TestDroppingAFamilyInMidFlushOrJobLeavesNoSSTable(t *testing.T) {
	for name, work := range map[string]func(family) error{
		"flush": func(f family) error { return f.s.Flush() },
		"job":   func(f family) error { return f.Compact(context.Background(), nil, nil) },
	} {
		f := openFamily(t, withPolicy(manualOnly))
		if f.write("a=1 b=2"); name == "job" {
			f.s.flush()
		}
		pause := f.s.pauseAt(faultfs.Sync, ".sst")
		result := start(func() error { return work(f) })
		<-pause.reached
		must(t, f.s.DropFamily("f"))
		if pause.open(); name == "job" {
			wantError(t, <-result, lsm.ErrClosed)
		} else {
			must(t, <-result)
		}
		if sstables := f.s.files(".sst"); len(sstables) > 0 || f.s.Metrics().BackgroundErrors > 0 {
			t.Errorf("%s: sstables %q, logged %q", name, sstables, f.s.log.matching())
		}
	}
}
