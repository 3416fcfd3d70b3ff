package lsm_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/sstable"
)

// sstableOf encodes the words of [family.write], which must be in order. Its stamps are all 0.
func sstableOf(t tester, script string) []byte {
	var file bytes.Buffer
	w := sstable.NewWriter(&file, func(_, _ []byte) (oldest, newest uint64) { return 0, 0 })
	for _, word := range strings.Fields(script) {
		if key, value, ok := strings.Cut(word, "="); ok {
			must(t, w.Set([]byte(key), []byte(value)))
		} else if key, operand, ok := strings.Cut(word, "+"); ok {
			must(t, w.Add([]byte(key), [][]byte{[]byte(operand)}, sstable.KindMerge))
		} else if lower, upper, ok := strings.Cut(word, ".."); ok {
			must(t, w.DeleteRange(bound(lower), bound(upper)))
		} else {
			must(t, w.Add([]byte(word[1:]), nil, sstable.KindDelete))
		}
	}
	must(t, errorOf(w.Finish()))
	return file.Bytes()
}

// inputs writes a file for each script, and returns their paths.
func (f family) inputs(scripts ...string) (paths []string) {
	for i, script := range scripts {
		paths = append(paths, fmt.Sprintf("input%d", i))
		f.s.putFile(paths[i], sstableOf(f.s.t, script))
	}
	return paths
}

func (s *store) putFile(path string, data []byte) {
	_ = s.mem.Remove(path) // It need not exist.
	file, err := s.mem.Create(path)
	must(s.t, err)
	must(s.t, errors.Join(errorOf(file.WriteAt(data, 0)), file.Close()))
}

func TestIngestedFilesAreNewerThanAllElse(t *testing.T) {
	for _, c := range []struct {
		name, inMemory string
		files          []string
		want           string
		flushes        int64
	}{
		{"over a value", "b=memory", []string{"b=file"}, "a=disk b=file m=disk", 1},
		{"over a delete", "-b", []string{"b=file"}, "a=disk b=file m=disk", 1},
		{"over a deleted range", "a..z", []string{"b=file"}, "b=file", 1},
		{"operands", "a+1", []string{"a+2", "a+3 c+4"}, "a=disk123 c=4 m=disk", 1},
		{"an operand in a deleted range", "", []string{"..b a+1"}, "a=1 m=disk", 0},
		{"deletes", "n=memory", []string{"-a l.. o=file"}, "o=file", 1},
		{"beside the memtable", "c=memory d..e", []string{"x=1", "a=2 b=2", "e=3"}, "a=2 b=2 c=memory e=3 m=disk x=1", 0},
		{"over each other", "z=memory", []string{"b=1 d=1", "c=2 d=2", "x=3", "..c"}, "c=2 d=2 m=disk x=3 z=memory", 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := openFamily(t, lsm.FamilyOptions{Merger: concat})
			f.flush("a=disk m=disk")
			f.write(c.inMemory)
			before, snapshot := words(scan(t, f)), f.s.snapshot()
			paths := f.inputs(c.files...)
			must(t, f.Ingest(paths...))
			f.expect(c.want)
			expect(t, asOf{snapshot, f.Family}, before)
			if got := f.s.Metrics().Flushes - 1; got != c.flushes {
				t.Errorf("%d flushes, want %d", got, c.flushes)
			}
			for i, path := range paths {
				if !bytes.Equal(f.s.readFile(path), sstableOf(t, c.files[i])) {
					t.Errorf("%s was changed", path)
				}
			}
			f.s.crash(losePower)
			f = f.s.family("f")
			f.expect(c.want)
			f.compact()
			f.expect(c.want)
		})
	}
}

func TestIngestCutsBlocksAsAFlushDoes(t *testing.T) {
	var script strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&script, "key%04d=value%d ", i, i)
	}
	for _, streamed := range []bool{false, true} {
		opts := lsm.FamilyOptions{Streamed: streamed}
		flushed, ingested := openFamily(t, opts), openFamily(t, opts)
		flushed.flush(script.String())
		must(t, ingested.Ingest(ingested.inputs(script.String())...))
		if got, want := ingested.metrics().Bytes, flushed.metrics().Bytes; got != want {
			t.Errorf("with Streamed %t, Ingest wrote %d bytes, and a flush of the same keys %d", streamed, got, want)
		}
	}
}

func TestIngestedValuesExpireByTheFamilysStamps(t *testing.T) {
	f := openFamily(t, lsm.FamilyOptions{Stamp: stampNumber})
	must(t, f.Ingest(f.inputs("z=2")...))
	must(t, f.RaiseTideMark(5))
	f.s.settle()
	if left := f.s.files(".sst"); len(left) > 0 || !f.s.log.has("reason=drop") {
		t.Errorf("%q are left, or the expired copy was not dropped unread", left)
	}
	must(t, f.Ingest(f.inputs("a=1 b=9", "c=7")...))
	f.s.settle()
	f.expect("b=9 c=7", "a")
}

func TestALargeFileIsCutIntoSSTables(t *testing.T) {
	f := openFamily(t, lsm.FamilyOptions{Policy: compaction.Leveled{TableBytes: 4 << 10}})
	f.flush("00500x=old 99999=old")
	var entries []string
	for i := range 3000 {
		entries = append(entries, fmt.Sprintf("%05d=%d", i, i*i))
	}
	want := strings.Join(entries, " ")
	must(t, f.Ingest(f.inputs("..9 "+want)...))
	f.expect(want+" 99999=old", "00500x")
	if files := f.metrics().Files; files < 4 {
		t.Errorf("%d sstables", files)
	}
}

func TestABadFileIsNamedAndChangesNothing(t *testing.T) {
	f := openFamily(t, lsm.FamilyOptions{})
	f.write("a=1")
	good, sound := f.inputs("a=2")[0], sstableOf(t, "b=2 c=3")
	before := slices.Sorted(maps.Keys(f.s.image()))
	refused := func(data []byte, target error) {
		t.Helper()
		f.s.putFile("bad", data)
		wantError(t, f.Ingest(good, "bad"), target, "bad")
	}
	wantError(t, f.Ingest(good, "absent"), fs.ErrNotExist, "absent")
	wantError(t, f.Ingest(good, storeDir), fs.ErrInvalid, storeDir)
	for i := range sound {
		refused(sound[:i], lsm.ErrCorrupt)
		refused(slices.Concat(sound[:i], []byte{^sound[i]}, sound[i+1:]), lsm.ErrCorrupt)
	}
	refused(sstableOf(t, "b+operand"), fs.ErrInvalid)
	refused(sstableOf(t, strings.Repeat("k", lsm.MaxKeyBytes+1)+"=v"), lsm.ErrTooLarge)
	refused(sstableOf(t, strings.Repeat("k", lsm.MaxKeyBytes+2)+".."), lsm.ErrTooLarge)
	f.expect("a=1", "b")
	if after := slices.Sorted(maps.Keys(f.s.image())); !slices.Equal(after, before) {
		t.Errorf("the files are %q, and were %q", after, before)
	}
	must(t, f.Ingest())
	must(t, f.s.DropFamily("f"))
	wantError(t, f.Ingest(good), lsm.ErrClosed)
}

type byFirstByte struct{}

func (byFirstByte) Position(key []byte) uint64   { return uint64(key[0]) }
func (byFirstByte) NeedsFilter(_, _ uint64) bool { return false }

func TestAnOrderedFamilyRefusesIngest(t *testing.T) {
	f := openFamily(t, lsm.FamilyOptions{Policy: compaction.Tiered{}, Ordered: byFirstByte{}})
	wantError(t, f.Ingest(f.inputs("a=1")...), fs.ErrInvalid, "Install")
}

func TestAWriteDuringIngestsFlushIsOlderThanTheFile(t *testing.T) {
	f := openFamily(t, lsm.FamilyOptions{})
	f.write("a=before")
	paths := f.inputs("a=file b=file")
	var once sync.Once
	var flushing atomic.Bool
	f.s.disk.SetHook(func(op faultfs.Op) error {
		if op.Kind == faultfs.Create && strings.HasSuffix(op.Name, ".wal") {
			flushing.Store(true)
		}
		if flushing.Load() && op.Kind == faultfs.Create && strings.HasSuffix(op.Name, ".sst") {
			once.Do(func() {
				f.write("a=during")
				f.expect("a=during", "b")
			})
		}
		return nil
	})
	must(t, f.Ingest(paths...))
	f.expect("a=file b=file")
}

// Each operand must count once, whether a batch or a file brought it.
func TestIngestBesideWritersAndJobs(t *testing.T) {
	f := open(t, lsm.Options{MemtableBytes: 8 << 10, Family: always(lsm.FamilyOptions{Merger: concat})}).family("f")
	const writes, ingests = 3000, 40
	paths := f.inputs("a+i z+i")
	written := start(func() (err error) {
		for i := 0; i < writes && err == nil; i++ {
			var b lsm.Batch
			f.addTo(&b, "a+w z+w")
			err = f.s.Apply(&b)
		}
		return err
	})
	var seen []pair
	for range ingests {
		must(t, f.Ingest(paths...))
		now := scan(t, f)
		if now[0].value != now[1].value || seen != nil && !strings.HasPrefix(now[0].value, seen[0].value) {
			t.Fatalf("the family went from %q to %q", seen, now)
		}
		seen = now
	}
	must(t, <-written)
	if value, _ := lookUp(t, f.reopen(), "a"); strings.Count(value, "w") != writes || strings.Count(value, "i") != ingests {
		t.Errorf("the operands are %s", value)
	}
}

func TestIngestConflictsWithTransactionsThatReadItsKeys(t *testing.T) {
	f := openFamily(t, lsm.FamilyOptions{})
	few := []string{"b=1 -d f..h k=1", "x=1"}
	tooManyToList := []string{"a" + strings.Repeat(".a", lsm.MaxKeyBytes/2-1) + "=1 k=1", "x=1"}
	for _, c := range []struct {
		files           []string
		written, others string
	}{{few, "b d f g k x", "a c e h m z"}, {tooManyToList, "k x", "m z"}} {
		readers := map[string]within{}
		for _, key := range strings.Fields(c.written + " " + c.others) {
			readers[key] = f.begin()
			lookUp(t, readers[key], key)
			readers[key].set("n", "1")
		}
		must(t, f.Ingest(f.inputs(c.files...)...))
		for _, key := range strings.Fields(c.written) {
			wantError(t, readers[key].Commit(), lsm.ErrTxnConflict)
		}
		for _, key := range strings.Fields(c.others) {
			must(t, readers[key].Commit())
		}
	}
}
