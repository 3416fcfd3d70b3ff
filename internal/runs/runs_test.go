package runs

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"testing"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/files"
	"github.com/tidemark/tidemark/internal/shape"
	"github.com/tidemark/tidemark/sstable"
	"github.com/tidemark/tidemark/vfs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newLibrary(t *testing.T) (*Library, *vfs.Mem) {
	mem := vfs.NewMem()
	mem.Windows = true
	dir, err := files.Open(".", files.Options{FS: mem, Logger: slog.New(slog.NewTextHandler(io.Discard, nil)), MaxOpenFiles: 2})
	must(t, err)
	l := NewLibrary(dir, 0)
	t.Cleanup(func() {
		l.Close()
		must(t, dir.Close())
	})
	return l, mem
}

// build gives each key an sstable of its own, as far as the builder allows, and by default a file too.
func build(t *testing.T, l *Library, b Builder, keys ...string) (runs []shape.Run) {
	if b.Output == nil {
		b.Output = l.NewOutput()
		b.Output.FileBytes = 1
	}
	b.SSTableBytes = 1
	for _, key := range keys {
		must(t, b.Add([]byte(key), [][]byte{[]byte(key)}, sstable.KindSet))
	}
	written, err := b.Finish()
	must(t, errors.Join(err, b.Output.Finish()))
	for _, sstables := range written {
		runs = append(runs, shape.Run{ID: 1, SSTables: sstables})
		must(t, runs[len(runs)-1].Check())
	}
	return runs
}

func countFiles(t *testing.T, l *Library) int {
	l.Dir.AwaitRemovals()
	names, err := l.Dir.FS.List(".")
	must(t, err)
	return len(names)
}

func TestDeletedRangesAreClippedToTheirSSTables(t *testing.T) {
	s, _ := newLibrary(t)
	tombstones := []base.Span{{Lower: []byte("a"), Upper: []byte("e")}, {Lower: []byte("x")}}
	v := s.Pin(build(t, s, Builder{DeletedRanges: slices.Clone(tombstones)}, "b", "d", "f"))
	spans, err := v.DeletedRanges()
	if want := `[{"a" "d"} {"d" "e"} {"x" ""}]`; err != nil || fmt.Sprintf("%q", spans) != want {
		t.Errorf("the tombstones are %q, %v; want %s", spans, err, want)
	}
	for key, want := range map[string]sstable.Kind{
		"a": sstable.KindDelete, "b": sstable.KindSet, "c": sstable.KindDelete, "d": sstable.KindSet, "e": sstable.KindMerge, "z": sstable.KindDelete,
	} {
		if kind, err := v.Get([]byte(key), func([]byte) bool { return true }); err != nil || kind != want {
			t.Errorf("Get(%q) = %d, %v; want %d", key, kind, err, want)
		}
	}
}

func TestOrderedSSTablesSplitNoPositionAndRunsSpanNoGap(t *testing.T) {
	s, _ := newLibrary(t)
	var keys []string
	for row, version := range []uint64{1, 1, 2, 4, 4} {
		keys = append(keys, string(append(binary.BigEndian.AppendUint64(nil, version), byte(row))))
	}
	position := func(key, _ []byte) (uint64, uint64) {
		return binary.BigEndian.Uint64(key), binary.BigEndian.Uint64(key)
	}
	var got [][]string
	for i, run := range build(t, s, Builder{Ordered: true, Stamp: position}, keys...) {
		got = append(got, nil)
		for _, held := range run.SSTables {
			got[i] = append(got[i], fmt.Sprint(held.Stamps.Oldest(), "-", held.Stamps.Newest()))
		}
	}
	if want := "[[1-1 2-2] [4-4]]"; fmt.Sprint(got) != want {
		t.Errorf("the runs are %v, want %s", got, want)
	}
}

func TestRunsThatFollowEachOtherReadAsOne(t *testing.T) {
	s, _ := newLibrary(t)
	v := s.Pin(slices.Concat(build(t, s, Builder{}, "a", "b"), build(t, s, Builder{}, "c"), build(t, s, Builder{}, "b")))
	sources := v.AppendSources(nil, base.Span{}, Cached)
	var got string
	for _, it := range sources {
		for found := it.SeekGE(nil); found; found = it.Next() {
			got += string(it.Key())
		}
		got += " "
	}
	if got != "b abc " || v.ReadAmplification() != 2 || len(v.AppendSources(nil, base.Span{Lower: []byte("c")}, Cached)) != 1 {
		t.Errorf("the sources hold %q", got)
	}
}

func TestAFileGoesWithTheLastPinOfItsLastSSTable(t *testing.T) {
	l, _ := newLibrary(t)
	output := l.NewOutput()
	run := build(t, l, Builder{Output: output}, "a", "b")[0]
	both, second := l.Pin([]shape.Run{run}), l.Pin([]shape.Run{{SSTables: run.SSTables[1:]}})
	output.Close()
	must(t, both.Verify(context.Background())) // It opens the file.
	both.Ref()
	for i, step := range []struct {
		pinned *Pinned
		want   int
	}{{both, 1}, {both, 1}, {second, 0}} {
		step.pinned.Unref()
		if got := countFiles(t, l); got != step.want {
			t.Errorf("after step %d, %d files are left, want %d", i, got, step.want)
		}
	}
	if l.PinnedBytes() != 0 || l.Dir.Descriptors.Len() != 0 {
		t.Errorf("%d bytes are pinned, and %d files open", l.PinnedBytes(), l.Dir.Descriptors.Len())
	}
}

func TestCloseRemovesFinishedAndUnfinishedFiles(t *testing.T) {
	l, _ := newLibrary(t)
	b := Builder{Output: l.NewOutput(), SSTableBytes: 1}
	b.Output.FileBytes = 1
	for _, key := range [][]byte{{1}, {2}} {
		must(t, b.Add(key, [][]byte{nil}, sstable.KindSet))
	}
	before := countFiles(t, l)
	b.Output.Close()
	if after := countFiles(t, l); before != 2 || after != 0 {
		t.Errorf("%d files of %d are left", after, before)
	}
}

func TestSplitFindsTheSSTablesOfAFileAroundDamage(t *testing.T) {
	l, mem := newLibrary(t)
	b := Builder{Output: l.NewOutput(), SSTableBytes: 100_000}
	for i := range 30_000 { // The first sstables have a guide, and the last is too small for one.
		must(t, b.Add(fmt.Appendf(nil, "%06d", i), [][]byte{[]byte(base.SSTableMagic[:i%9])}, sstable.KindSet))
	}
	b.SSTableBytes = 1
	must(t, b.Add([]byte("last"), [][]byte{nil}, sstable.KindSet))
	built, err := b.Finish()
	must(t, errors.Join(err, b.Output.Finish()))
	written := built[0]
	file, err := mem.Open(l.Path(written[0].File))
	must(t, err)
	data, err := io.ReadAll(io.NewSectionReader(file, 0, written[0].FileBytes))
	must(t, errors.Join(err, file.Close()))
	found, damage, err := Split(bytes.NewReader(data), "file", int64(len(data)))
	same := func(a, b *shape.SSTable) bool { return a.Offset == b.Offset && a.Bytes == b.Bytes }
	if err != nil || damage != nil || len(written) < 3 || !slices.EqualFunc(found, written, same) {
		t.Fatalf("found %d of %d sstables, %v, %v", len(found), len(written), damage, err)
	}
	clear(data[written[0].Bytes-300 : written[0].Bytes-20])
	found, damage, err = Split(bytes.NewReader(data), "file", int64(len(data)))
	if err != nil || !errors.Is(damage, base.ErrCorrupt) || !slices.EqualFunc(found, written[1:], same) {
		t.Errorf("after damage to the first, found %d of %d sstables, %v, %v", len(found), len(written), damage, err)
	}
}

func TestASoundSSTableUnderAnothersNameIsDamage(t *testing.T) {
	s, mem := newLibrary(t)
	runs := build(t, s, Builder{}, "a", "b")
	must(t, mem.Rename(s.Path(runs[0].SSTables[1].File), s.Path(runs[0].SSTables[0].File)))
	for _, key := range []string{"a", "b"} {
		if _, err := s.Pin(runs).Get([]byte(key), nil); !errors.Is(err, base.ErrCorrupt) {
			t.Errorf("Get(%q): %v", key, err)
		}
	}
}
