package cq

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

const testDir = "db"

var orders = Queue{"orders", 0}

// A failer is a *testing.T or a *rapid.T.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

func wantError(t failer, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func wantEqual[T comparable](t failer, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s = %v, want %v", what, got, want)
	}
}

func wantSlice[T comparable](t failer, what string, got, want []T) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("%s[%d] = %+v, want %+v", what, i, got[i], want[i])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("%s has %d items, want %d", what, len(got), len(want))
	}
}

// A fixture is a store in memory that is verified and closed when its test ends.
type fixture struct {
	*Store
	t    testing.TB
	opts Options
}

func openFixture(t testing.TB, opts Options) *fixture {
	t.Helper()
	if opts.Engine.FS == nil {
		opts.Engine.FS = vfs.NewMem()
	}
	f := &fixture{t: t, opts: opts}
	f.open()
	t.Cleanup(func() {
		if f.Store != nil && f.life.Err() == nil {
			must(t, errors.Join(f.Verify(context.Background()), f.Close()))
		}
	})
	return f
}

func newFixture(t testing.TB) *fixture {
	t.Helper()
	return openFixture(t, Options{})
}

func onDisk(fs vfs.FS) Options { return Options{Engine: lsm.Options{FS: fs}} }

func (f *fixture) open() {
	f.t.Helper()
	var err error
	f.Store, err = Open(testDir, &f.opts)
	must(f.t, err)
}

func (f *fixture) reopen() {
	f.t.Helper()
	must(f.t, f.Close())
	f.open()
}

func (f *fixture) compact() {
	f.t.Helper()
	must(f.t, f.Compact(context.Background()))
}

// inEveryPlace runs check with the entries in memory, in tables, compacted, and after a reopening.
func (f *fixture) inEveryPlace(check func()) {
	f.t.Helper()
	check()
	must(f.t, f.Flush())
	check()
	f.compact()
	check()
	f.reopen()
	check()
}

func (f *fixture) append(records ...Record) {
	f.t.Helper()
	must(f.t, f.Append(records))
}

func (f *fixture) wantBounds(q Queue, first, next int64) {
	f.t.Helper()
	gotFirst, gotNext, err := f.Bounds(q)
	must(f.t, err)
	wantEqual(f.t, "bounds of "+q.describe(), [2]int64{gotFirst, gotNext}, [2]int64{first, next})
}

// wantRecords checks that records are all the live entries of their queue.
func (f *fixture) wantRecords(records ...Record) {
	f.t.Helper()
	q, first := records[0].Queue, records[0].Entry.Offset
	f.wantBounds(q, first, first+int64(len(records)))
	got, err := f.Pull(nil, q, first, -1)
	must(f.t, err)
	wantSlice(f.t, q.describe(), got, entriesOf(records))
}

func (f *fixture) wantSeek(q Queue, unixMilli int64, b Boundary, want int64) {
	f.t.Helper()
	got, err := f.SeekTime(q, unixMilli, b)
	must(f.t, err)
	wantEqual(f.t, "SeekTime", got, want)
}

// tableBytes is the size of the store's tables.
func (f *fixture) tableBytes() (bytes int64) {
	for _, family := range f.Metrics().Families {
		bytes += family.Bytes
	}
	return bytes
}

func record(q Queue, offset, phyOffset int64) Record {
	return Record{q, Entry{Offset: offset, PhyOffset: phyOffset, Size: 100, StoreTime: 10 * (offset + 1)}}
}

// run returns count records of 100 bytes each that follow one another in their queue and in the log.
func run(q Queue, offset, phyOffset, count int64) []Record {
	records := make([]Record, count)
	for i := range count {
		records[i] = record(q, offset+i, phyOffset+100*i)
	}
	return records
}

// fill appends a run from offset 0 and physical offset 1000.
func (f *fixture) fill(q Queue, count int64) []Record {
	f.t.Helper()
	records := run(q, 0, 1000, count)
	f.appendInBatches(records)
	return records
}

func (f *fixture) appendInBatches(records []Record) {
	f.t.Helper()
	for batch := range slices.Chunk(records, 1000) {
		f.append(batch...)
	}
}

func entriesOf(records []Record) []Entry {
	entries := make([]Entry, len(records))
	for i, r := range records {
		entries[i] = r.Entry
	}
	return entries
}

func (f *fixture) family(name string) lsm.FamilyMetrics {
	families := f.Metrics().Families
	return families[slices.IndexFunc(families, func(m lsm.FamilyMetrics) bool { return m.Name == name })]
}

func eventually(t failer, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("it is large, and has no concurrency for the race detector to see")
	}
}
