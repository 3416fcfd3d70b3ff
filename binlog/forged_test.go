package binlog

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/frames"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/sstable"
	"github.com/tidemark/tidemark/vfs"
)

// These tests make streams whose checksums are right and whose contents are not.

type entry struct{ key, value []byte }

// forgery is the parts of a stream with one table.
type forgery struct {
	version          uint32
	opening, vectors []byte
	head             []byte
	entries          []entry
	kind             sstable.Kind
	stamp            base.Stamp
	tombstone        *base.Span
}

// honest returns a stream of versions 1 and 2, where row 0 of version 2 is marked.
func honest() *forgery {
	f := &forgery{
		version: streamVersion, opening: (&opening{floor: 1, offered: rangeSet{{1, 2}}}).encode(),
		head: slices.Concat(versionKey(1), versionKey(2), []byte{1, 0}), kind: sstable.KindSet, stamp: versionStamp,
	}
	for version := uint64(1); version <= 2; version++ {
		var e encoder
		e.encode(&Commit{Time: time.Unix(1, 0), Rows: []Row{{Op: Insert, Key: []byte("k")}, {Op: Delete, Before: make([]byte, 150*version)}}})
		f.entries = append(f.entries,
			entry{versionKey(version), e.values[e.groups[0].end:]}, entry{append(versionKey(version), 0, 0, 0, 0), e.values[:e.groups[0].end]})
		f.vectors = base.AppendBytes(nil, deleteVector{0}.appendTo(binary.BigEndian.AppendUint64([]byte{2}, uint64(e.header.digest))))
	}
	return f
}

// table may be empty or cut short, if the writer refuses the entries.
func (f *forgery) table() []byte {
	var file bytes.Buffer
	w := sstable.NewWriter(&file, f.stamp)
	if f.tombstone != nil {
		_ = w.DeleteRange(f.tombstone.Lower, f.tombstone.Upper) // Finish reports it.
	}
	for _, e := range f.entries {
		if w.Add(e.key, [][]byte{e.value}, f.kind) != nil {
			return nil
		}
	}
	_, _ = w.Finish()
	return file.Bytes()
}

func (f *forgery) stream() rawSource {
	stream := bytes.NewBuffer(preamble(f.version))
	w := frames.NewWriter(stream)
	for _, section := range [][]byte{f.opening, f.vectors, slices.Concat(f.head, f.table())} {
		_, _ = w.Write(section) // A bytes.Buffer does not fail.
		_ = w.EndSection()
	}
	return stream.Bytes()
}

type rawSource []byte

func (s rawSource) Export(context.Context, []Range) (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(s)), nil
}

// cloneAndVerify clones into a new log, which must be sound whatever the stream was.
func cloneAndVerify(t *testing.T, from Source) (held []Range, cloneErr error) {
	t.Helper()
	options := &Options{Engine: lsm.Options{FS: vfs.NewMem()}}
	for round := range 2 {
		store, err := Open("db", options)
		if err != nil {
			t.Fatal(err)
		}
		log, err := store.Log("t")
		if err != nil {
			t.Fatal(err)
		}
		if round == 0 {
			_, cloneErr = log.Clone(context.Background(), from)
			held = log.Versions()
		}
		err = errors.Join(log.Compact(context.Background()), store.Verify(context.Background()))
		if err = errors.Join(err, store.Close()); err != nil || !slices.Equal(log.Versions(), held) {
			t.Fatalf("after a clone that gave %v and %v, the log holds %v: %v", held, cloneErr, log.Versions(), err)
		}
	}
	return held, cloneErr
}

func TestAForgedStreamInstallsNothing(t *testing.T) {
	if held, err := cloneAndVerify(t, honest().stream()); err != nil || !slices.Equal(held, []Range{{1, 2}}) {
		t.Fatalf("the honest stream gave %v, %v", held, err)
	}
	open := func(o opening) func(*forgery) { return func(f *forgery) { f.opening = o.encode() } }
	both := rangeSet{{1, 2}}
	for name, forge := range map[string]func(*forgery){
		"no floor":               open(opening{offered: both}),
		"offers below the floor": open(opening{floor: 2, offered: both}),
		"offers out of order":    open(opening{floor: 1, offered: rangeSet{{5, 6}, {1, 2}}}),
		"offers less than sent":  open(opening{floor: 1, offered: rangeSet{{1, 1}}}),
		"an endless witness":     open(opening{floor: 1, offered: both, witnesses: []witness{{Range: Range{1, maxVersion}}}}),
		"an origin not expired":  open(opening{floor: 1, offered: both, lastExpired: versionOrigin{version: 1}}),
		"endless vectors":        func(f *forgery) { f.vectors = binary.AppendUvarint(nil, 1<<40) },
		"vectors cut short":      func(f *forgery) { f.vectors = f.vectors[:len(f.vectors)-1] },
		"vectors of version 0":   func(f *forgery) { f.vectors[1] = 0 },
		"an unknown flag":        func(f *forgery) { f.head[17] = 4 },
		"a table of other range": func(f *forgery) { f.head[15] = 1 },
		"no table":               func(f *forgery) { f.entries = nil },
		"a missing version":      func(f *forgery) { f.entries = f.entries[:2] },
		"missing rows":           func(f *forgery) { f.entries = slices.Delete(f.entries, 1, 2) },
		"a foreign key":          func(f *forgery) { f.entries = append(f.entries, entry{[]byte("../x"), nil}) },
		"rows before version 1":  func(f *forgery) { f.entries = slices.Insert(f.entries, 0, entry{make([]byte, 12), f.entries[1].value}) },
		"other rows":             func(f *forgery) { f.entries[1].value = f.entries[3].value },
		"a row cut short":        func(f *forgery) { f.entries[1].value = f.entries[1].value[:20] },
		"a compression bomb":     func(f *forgery) { f.entries[1].value = []byte{1, codecSnappy, 2, 0xff, 0xff, 0xff, 0x3f} },
		"merges":                 func(f *forgery) { f.kind = sstable.KindMerge },
		"a tombstone":            func(f *forgery) { f.tombstone = &base.Span{Lower: versionKey(1), Upper: versionKey(2)} },
		"no stamps":              func(f *forgery) { f.stamp = nil },
		"stamps that expire it":  func(f *forgery) { f.stamp = func(_, _ []byte) (uint64, uint64) { return 0, 0 } },
	} {
		f := honest()
		forge(f)
		if held, err := cloneAndVerify(t, f.stream()); !errors.Is(err, lsm.ErrCorrupt) || len(held) > 0 {
			t.Errorf("%s: the clone gave %v, %v", name, held, err)
		}
	}
}

func TestANewerStreamIsNotMistakenForDamage(t *testing.T) {
	f := honest()
	f.version++
	if _, err := cloneAndVerify(t, f.stream()); !errors.Is(err, lsm.ErrIncompatible) {
		t.Errorf("got %v", err)
	}
}

func FuzzExportStream(f *testing.F) {
	f.Add([]byte(honest().stream()))
	f.Fuzz(func(t *testing.T, stream []byte) { wantNamedCause(t, rawSource(stream)) })
}

// FuzzExportContents gets past the checksums, by making them itself.
func FuzzExportContents(f *testing.F) {
	seed := honest()
	f.Add(seed.opening, seed.vectors, seed.head, seed.entries[2].value, seed.entries[3].key, seed.entries[3].value)
	f.Fuzz(func(t *testing.T, opening, vectors, head, header, key, group []byte) {
		forged := honest()
		forged.opening, forged.vectors, forged.head = opening, vectors, head
		forged.entries[2].value, forged.entries[3] = header, entry{key, group}
		wantNamedCause(t, forged.stream())
	})
}

func wantNamedCause(t *testing.T, from Source) {
	if _, err := cloneAndVerify(t, from); err != nil && !errors.Is(err, lsm.ErrCorrupt) && !errors.Is(err, lsm.ErrIncompatible) {
		t.Fatalf("the clone failed for no named cause: %v", err)
	}
}
