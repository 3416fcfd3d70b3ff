package tidemarkraft

import (
	"errors"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"pgregory.net/rapid"

	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

// tester is what *testing.T and *rapid.T share.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func wantIs(t tester, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("error = %v, want %v", err, want)
	}
}

func openStore(t tester, fs vfs.FS) *Store {
	t.Helper()
	store, err := Open("raft", &lsm.Options{FS: fs})
	must(t, err)
	t.Cleanup(func() { _ = store.Close() }) // Some tests close it themselves.
	return store
}

type storeMachine struct {
	disk    *vfs.Mem
	store   *Store
	entries map[uint64]raft.Log
	term    uint64
}

func someIndexes() []uint64 { return []uint64{0, 1, 2, 3, 4, 255, 256, math.MaxUint64} }

func (m *storeMachine) StoreLogs(t *rapid.T) {
	blobs := rapid.SampledFrom([][]byte{nil, {}, []byte("data")})
	var batch []*raft.Log
	for _, index := range rapid.SliceOfN(rapid.SampledFrom(someIndexes()), 0, 4).Draw(t, "indexes") {
		entry := raft.Log{
			Index: index, Term: rapid.Uint64().Draw(t, "term"), Type: raft.LogType(rapid.Byte().Draw(t, "type")),
			Data: blobs.Draw(t, "data"), Extensions: blobs.Draw(t, "extensions"),
			AppendedAt: rapid.SampledFrom([]time.Time{{}, time.Unix(-5, 1), time.Unix(1800000000, 999999999)}).Draw(t, "time"),
		}
		batch, m.entries[index] = append(batch, &entry), entry
	}
	must(t, m.store.StoreLogs(batch))
}

func (m *storeMachine) DeleteRange(t *rapid.T) {
	first, last := rapid.SampledFrom(someIndexes()).Draw(t, "first"), rapid.SampledFrom(someIndexes()).Draw(t, "last")
	must(t, m.store.DeleteRange(first, last))
	maps.DeleteFunc(m.entries, func(index uint64, _ raft.Log) bool { return first <= index && index <= last })
}

func (m *storeMachine) SetTerm(t *rapid.T) {
	m.term = rapid.Uint64().Draw(t, "term")
	must(t, m.store.SetUint64([]byte("term"), m.term))
}

func (m *storeMachine) LosePower(t *rapid.T) {
	m.disk = m.disk.Crash(rapid.Uint64().Draw(t, "seed"))
	must(t, m.store.Close())
	m.store = openStore(t, m.disk)
}

func (m *storeMachine) Check(t *rapid.T) {
	for _, index := range someIndexes() {
		var got raft.Log
		err := m.store.GetLog(index, &got)
		if want, held := m.entries[index]; !reflect.DeepEqual(got, want) || (err == nil) != held {
			t.Fatalf("GetLog(%d) = %+v, %v, want %+v", index, got, err, want)
		} else if !held {
			wantIs(t, err, raft.ErrLogNotFound)
		}
	}
	var want [3]uint64
	if held := slices.Sorted(maps.Keys(m.entries)); len(held) > 0 {
		want[0], want[1] = held[0], held[len(held)-1]
	}
	want[2] = m.term
	first, firstErr := m.store.FirstIndex()
	last, lastErr := m.store.LastIndex()
	term, termErr := m.store.GetUint64([]byte("term"))
	must(t, errors.Join(firstErr, lastErr, termErr))
	if got := [3]uint64{first, last, term}; got != want {
		t.Fatalf("first, last and term = %v, want %v", got, want)
	}
}

// Every write that returned survives a power cut.
func TestStoreMatchesMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		disk := vfs.NewMem()
		t.Repeat(rapid.StateMachineActions(&storeMachine{disk: disk, store: openStore(t, disk), entries: map[uint64]raft.Log{}}))
	})
}

func TestStableValues(t *testing.T) {
	store := openStore(t, vfs.NewMem())
	must(t, store.Set([]byte("empty"), nil))
	must(t, store.Set([]byte("vote"), []byte("node 2")))
	for key, want := range map[string][]byte{"absent": nil, "empty": {}, "vote": []byte("node 2")} {
		if got, err := store.Get([]byte(key)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("Get(%q) = %#v, %v, want %#v", key, got, err, want)
		}
	}
	if n, err := store.GetUint64([]byte("vote")); err == nil {
		t.Errorf("text was read as the number %d", n)
	}
}

func TestStoreRefusesWhatItDidNotWrite(t *testing.T) {
	store := openStore(t, vfs.NewMem())
	for record, want := range map[string]error{"": lsm.ErrCorrupt, "\x01\x00\x01\x00\x00\x00\x7f": lsm.ErrCorrupt, "\x02": lsm.ErrIncompatible} {
		must(t, store.log.Set(indexKey(1), []byte(record)))
		wantIs(t, store.GetLog(1, new(raft.Log)), want)
	}
	disk := vfs.NewMem()
	db, err := lsm.Open("raft", &lsm.Options{FS: disk})
	must(t, err)
	must(t, db.Close())
	_, err = Open("raft", &lsm.Options{FS: disk})
	wantIs(t, err, lsm.ErrIncompatible)
}

func TestClosedStore(t *testing.T) {
	store := openStore(t, vfs.NewMem())
	must(t, store.Close())
	_, firstErr := store.FirstIndex()
	_, getErr := store.GetUint64(nil)
	for _, err := range []error{
		firstErr, getErr, store.GetLog(1, new(raft.Log)), store.StoreLog(new(raft.Log)), store.DeleteRange(1, 2), store.Set(nil, nil),
	} {
		wantIs(t, err, lsm.ErrClosed)
	}
}

func TestTruncatedEntriesFreeTheirSpace(t *testing.T) {
	store, err := Open("raft", &lsm.Options{FS: vfs.NewMem(), MemtableBytes: 256 << 10})
	must(t, err)
	defer store.Close()
	const entries, entryBytes, trailing = 20_000, 1 << 10, 100
	random := rand.NewChaCha8([32]byte{})
	for index := uint64(1); index <= entries; index++ {
		data := make([]byte, entryBytes)
		_, _ = random.Read(data) // It never fails.
		must(t, store.StoreLog(&raft.Log{Index: index, Data: data}))
		if index%1000 == 0 {
			must(t, store.DeleteRange(0, index-trailing))
		}
	}
	eventually(t, "the engine to settle", func() bool { return store.Metrics().PendingJobs == 0 })
	var held int64
	for _, family := range store.Metrics().Families {
		held += family.Bytes
	}
	if held > entries*entryBytes/5 {
		t.Errorf("%d bytes are held for %d entries of %d bytes", held, trailing, entryBytes)
	}
}

func entriesOf(count int, data []byte) (entries []*raft.Log) {
	for index := range uint64(count) {
		entries = append(entries, &raft.Log{Index: index + 1, Data: data})
	}
	return entries
}

// A follower that catches up gets MaxAppendEntries at once, whatever their size.
func TestMoreEntriesThanOneBatchHolds(t *testing.T) {
	store, err := Open(t.TempDir(), nil)
	must(t, err)
	defer store.Close()
	data := make([]byte, 17<<20)
	if os.Getenv("TIDEMARK_LONG") != "1" {
		data = data[:len(data)>>10]
		store.maxBatchBytes >>= 10
	}
	must(t, store.StoreLogs(entriesOf(64, data)))
	for index := uint64(1); index <= 64; index++ {
		var entry raft.Log
		must(t, store.GetLog(index, &entry))
		if len(entry.Data) != len(data) {
			t.Fatalf("entry %d has %d bytes", index, len(entry.Data))
		}
	}
}

func TestFailedStoreLogsLeavesTheFirstEntries(t *testing.T) {
	prefixes := map[uint64]bool{}
	for n := int64(1); !prefixes[6]; n++ {
		mem := vfs.NewMem()
		disk := faultfs.New(mem)
		store := openStore(t, disk)
		store.maxBatchBytes = 2500
		disk.FailNth(n, faultfs.IOError, faultfs.ForGood)
		if err := store.StoreLogs(entriesOf(6, make([]byte, 1000))); err != nil {
			wantIs(t, store.Err(), syscall.EIO)
		}
		claimed, err := store.LastIndex()
		must(t, err)
		reopened := openStore(t, mem.Crash(0))
		for index := uint64(1); index <= claimed; index++ {
			must(t, reopened.GetLog(index, new(raft.Log)))
		}
		prefixes[claimed] = true
	}
	if want := map[uint64]bool{0: true, 2: true, 4: true, 6: true}; !maps.Equal(prefixes, want) {
		t.Errorf("the log ended at %v", prefixes)
	}
}

func TestEntryTooLargeStoresNothing(t *testing.T) {
	store := openStore(t, vfs.NewMem())
	store.maxBatchBytes = 1
	wantIs(t, store.StoreLogs(append(entriesOf(2, nil), &raft.Log{Index: 3, Data: make([]byte, lsm.MaxValueBytes)})), lsm.ErrTooLarge)
	wantIs(t, store.GetLog(1, new(raft.Log)), raft.ErrLogNotFound)
}

func TestCheckpointOpensAsAStore(t *testing.T) {
	disk := vfs.NewMem()
	store := openStore(t, disk)
	must(t, store.StoreLogs(entriesOf(3, nil)))
	must(t, store.SetUint64([]byte("term"), 7))
	must(t, store.Checkpoint("copy"))
	must(t, store.DeleteRange(1, 3))
	copied, err := Open("copy", &lsm.Options{FS: disk})
	must(t, err)
	defer copied.Close()
	last, lastErr := copied.LastIndex()
	term, termErr := copied.GetUint64([]byte("term"))
	if err := errors.Join(lastErr, termErr, copied.Err()); last != 3 || term != 7 || err != nil {
		t.Errorf("the copy has last index %d and term %d (%v)", last, term, err)
	}
}
