package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/shape"
	"github.com/tidemark/tidemark/vfs"
	"github.com/tidemark/tidemark/wal"
)

type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// table returns one that overlaps no table of another number.
func table(number uint64) *shape.SSTable {
	key := fmt.Appendf(nil, "%06d\xff", number)
	return &shape.SSTable{
		ID: number, Place: shape.Place{File: number / 2, Offset: int64(number%2) * 100, FileBytes: 200},
		Bytes: 100, Entries: 2, Bounds: base.Span{Lower: key, Upper: base.Successor(key)},
		Stamps: shape.Stamps{1, 2, 3, 4, 5, 6, 7, 8, 1<<64 - 1},
	}
}

func create(t tester, mem *vfs.Mem, number uint64, application Text) (*Writer, *State) {
	state := &State{Header: Header{Application: application}, Families: map[uint32]Family{}}
	file, err := mem.Create(base.ManifestFile.Name(number))
	must(t, err)
	w, err := Start(file, state)
	must(t, errors.Join(err, mem.SyncDir(".")))
	return w, state
}

// writeRecords makes a manifest of any payloads, with the right checksums.
func writeRecords(t tester, mem *vfs.Mem, number uint64, payloads ...[]byte) {
	file, err := mem.Create(base.ManifestFile.Name(number))
	must(t, err)
	w, err := wal.NewWriter(file, Format, wal.Header{})
	must(t, err)
	for _, payload := range payloads {
		if len(payload) > 0 {
			must(t, w.Append(payload, w.End()))
		}
	}
	must(t, file.Close())
}

// Whatever the edits, the state that a power cut leaves is the last one committed.
func TestDeltasAddUpToTheState(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		mem, name := vfs.NewMem(), Text(rapid.SliceOf(rapid.Byte()).Draw(t, "name"))
		w, state := create(t, mem, 1, name)
		for range rapid.IntRange(1, 6).Draw(t, "edits") {
			id := rapid.Uint32Range(0, 1).Draw(t, "family")
			edit := Edit{Header: state.Header}
			edit.NextFamily, edit.WAL.Synced = 2, rapid.Uint64().Draw(t, "synced")
			family, runs := Family{Info: Info{ID: id, Name: name + Text('a'+byte(id)), TideMark: edit.WAL.Synced}}, map[uint64][]*shape.SSTable{}
			for number := range uint64(6) {
				if run := rapid.Uint64Range(0, 3).Draw(t, "run"); run > 0 {
					moved := table(10*uint64(id) + number + 2)
					moved.File += 100 * rapid.Uint64Range(0, 1).Draw(t, "file")
					runs[run] = append(runs[run], moved)
				}
			}
			for _, run := range rapid.Permutation(slices.Sorted(maps.Keys(runs))).Draw(t, "order") {
				level := rapid.IntRange(0, 2).Draw(t, "level")
				family.Runs = append(family.Runs, shape.Run{ID: run, Level: level, Era: uint64(level), Overlapping: level == 2, SSTables: runs[run]})
			}
			if edit.Families = []Family{family}; rapid.IntRange(0, 4).Draw(t, "drop") == 4 {
				edit.Families, edit.Dropped = nil, []uint32{id}
			}
			must(t, w.Commit(edit))
			if loaded, err := Load(mem.Crash(0), "."); err != nil || !reflect.DeepEqual(loaded, state) {
				t.Fatalf("loaded %+v, %v; want %+v", loaded, err, state)
			}
		}
	})
}

func TestGrowingALongRunCostsOneEntry(t *testing.T) {
	w, _ := create(t, vfs.NewMem(), 1, "")
	var tables []*shape.SSTable
	for number := range uint64(10_001) {
		tables = append(tables, table(number))
	}
	commit := func(tables []*shape.SSTable) int64 {
		must(t, w.Commit(Edit{Header: Header{NextFamily: 1}, Families: []Family{{Runs: []shape.Run{{ID: 1, SSTables: tables}}}}}))
		return w.Bytes()
	}
	if before, after := commit(tables[:10_000]), commit(tables); after-before > 500 {
		t.Errorf("one more sstable took %d bytes", after-before)
	}
}

func TestTheNewestIntactManifestCounts(t *testing.T) {
	mem := vfs.NewMem()
	if _, err := Load(mem, "."); !errors.Is(err, ErrNoDatabase) {
		t.Fatalf("an empty directory gives %v", err)
	}
	writeRecords(t, mem, 9)
	if _, err := Load(mem, "."); !errors.Is(err, ErrNoDatabase) {
		t.Fatalf("a first manifest that was cut short gives %v", err)
	}
	_, err := mem.Create(base.SSTableFile.Name(4))
	must(t, err)
	if _, err := Load(mem, "."); !errors.Is(err, base.ErrCorrupt) {
		t.Fatalf("an sstable with no manifest gives %v", err)
	}
	create(t, mem, 1, "old")
	create(t, mem, 2, "new")
	if state, err := Load(mem, "."); err != nil || state.Application != "new" {
		t.Fatalf("loaded %+v, %v", state, err)
	}
}

var impossible = func() map[string][]byte {
	const table = `{"number":1,"bytes":9,"bounds":{"lower":"YQ==","upper":"Yg=="}}`
	family := func(rest string) []byte { return []byte(`{"next_family":2,"families":[{"id":0,` + rest + `}]}`) }
	added := func(tables string) []byte { return family(`"order":[1],"runs":[{"id":1,"added":[` + tables + `]}]`) }
	return map[string][]byte{
		"not JSON":             []byte("{"),
		"ID never given":       []byte(`{"families":[{"id":0}]}`),
		"too many kept":        family(`"kept":1`),
		"past its file":        added(`{"number":1,"bytes":9,"offset":1}`),
		"unknown run":          family(`"order":[1]`),
		"name twice":           family(`"name":"a"},{"id":1,"name":"a"`),
		"bad escape":           family(`"name":"\\q"`),
		"empty run":            added(``),
		"null sstable":         added(`null`),
		"overlapping sstables": added(table + "," + table),
		"too few stamps":       added(`{"number":1,"bytes":9,"stamps":[1]}`),
		"run twice":            bytes.Replace(added(table), []byte("[1]"), []byte("[1,1]"), 1),
		"sstable in two runs":  family(`"order":[1,2],"runs":[{"id":1,"added":[` + table + `]},{"id":2,"added":[` + table + `]}]`),
	}
}()

func TestImpossibleRecordsAreCorruption(t *testing.T) {
	for name, payload := range impossible {
		mem := vfs.NewMem()
		writeRecords(t, mem, 1, payload)
		if _, err := Load(mem, "."); !errors.Is(err, base.ErrCorrupt) {
			t.Errorf("%s: error = %v", name, err)
		}
	}
}
