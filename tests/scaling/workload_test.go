//go:build go1.25

package scaling

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

const (
	memtableBytes = 256 << 10
	valueBytes    = 200
	batchWrites   = 20
)

// A shape is a kind of workload, of any size.
type shape struct {
	Families int
	Policy   string // leveled, eras or tiered
	Keys     string // ascending, uniform or skewed
	Death    string // how nine tenths of the data die: points, ranges, expiry, drop or never
	Beside   string // what else goes on: a queue, a counter, gaps, or small flushes
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// unsynced is the real file system without fsync. A disk in memory would hide the engine's heap.
type unsynced struct{ vfs.OS }

type unsyncedFile struct{ vfs.File }

func (unsyncedFile) Sync() error { return nil }

func (unsynced) SyncDir(string) error { return nil }

func (u unsynced) Create(name string) (vfs.File, error) {
	file, err := u.OS.Create(name)
	if err != nil {
		return nil, err
	}
	return unsyncedFile{file}, nil
}

// adder sums operands, and counts them.
type adder struct{ operands *atomic.Int64 }

func (adder) Name() string { return "adder" }

func (a adder) Merge(dst, _ []byte, parts [][]byte, _ bool) ([]byte, error) {
	a.operands.Add(int64(len(parts)))
	var sum uint64
	for _, part := range parts {
		sum += binary.BigEndian.Uint64(part)
	}
	return binary.BigEndian.AppendUint64(dst, sum), nil
}

type byNumber struct{}

func (byNumber) Position(key []byte) uint64   { return binary.BigEndian.Uint64(key) }
func (byNumber) NeedsFilter(_, _ uint64) bool { return false }

func key(n int) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }

// A run is one database that goes through a shape.
type run struct {
	shape
	t      *testing.T
	random *rand.Rand
	dir    string
	disk   *faultfs.FS
	db     *lsm.DB

	families []*lsm.Family
	stamps   []map[int]int // The model: for each family, when each key was last set.
	clock    int
	operands atomic.Int64
	// besideBytes is the live size of what goes on beside the main families.
	besideBytes int64
}

func newRun(t *testing.T, s shape, seed uint64) *run {
	r := &run{shape: s, t: t, random: rand.New(rand.NewPCG(seed, 1)), dir: t.TempDir(), disk: faultfs.New(unsynced{})}
	var err error
	r.db, err = lsm.Open(r.dir, &lsm.Options{FS: r.disk, MemtableBytes: memtableBytes, CacheBytes: -1, Family: r.familyOptions})
	must(t, err)
	for i := range s.Families {
		r.families = append(r.families, r.family(fmt.Sprint(i)))
		r.stamps = append(r.stamps, map[int]int{})
	}
	return r
}

func (r *run) familyOptions(name string) lsm.FamilyOptions {
	switch name {
	case "counter":
		return lsm.FamilyOptions{Merger: adder{&r.operands}}
	case "gaps":
		return lsm.FamilyOptions{Policy: compaction.Tiered{}, Ordered: byNumber{}}
	case "queue", "quiet":
		return lsm.FamilyOptions{}
	}
	policies := map[string]compaction.Policy{
		"leveled": compaction.Leveled{}, "eras": compaction.Leveled{Eras: true},
		"tiered": compaction.Tiered{GoalBytes: 2 * memtableBytes, ScoreThreshold: 6, TimeThreshold: -1},
	}
	return lsm.FamilyOptions{Policy: policies[r.Policy], Stamp: func(_, value []byte) (uint64, uint64) {
		return binary.BigEndian.Uint64(value), binary.BigEndian.Uint64(value)
	}}
}

func (r *run) family(name string) *lsm.Family {
	f, err := r.db.Family(name)
	must(r.t, err)
	return f
}

func (r *run) value() []byte {
	r.clock++
	value := key(r.clock)
	for len(value) < valueBytes {
		value = binary.BigEndian.AppendUint64(value, r.random.Uint64())
	}
	return value
}

func (r *run) load(writes int) {
	var b lsm.Batch
	for n := range writes {
		family, number := r.random.IntN(r.Families), n
		switch r.Keys {
		case "uniform":
			number = r.random.IntN(writes)
		case "skewed":
			number = int(r.random.ExpFloat64() * float64(writes) / 4)
		}
		b.Set(r.families[family], key(number), r.value())
		r.stamps[family][number] = r.clock
		if b.Len() == batchWrites || n == writes-1 {
			must(r.t, r.db.Apply(&b))
			b.Reset()
		}
	}
}

// kill ends about nine tenths of the data.
func (r *run) kill(writes int) {
	stretch := writes / 30
	for i, f := range r.families {
		var b lsm.Batch
		dies := func(number, _ int) bool { return number%stretch >= stretch/10 }
		switch r.Death {
		case "never":
			return
		case "points":
			dies = func(number, _ int) bool { return number%10 != 0 }
		case "ranges":
			for from := 0; from < 4*writes; from += stretch {
				b.DeleteRange(f, key(from+stretch/10), key(from+stretch))
			}
		case "expiry":
			dies = func(_, stamp int) bool { return stamp < writes/10*9 }
			must(r.t, f.RaiseTideMark(uint64(writes/10*9)))
		case "drop":
			if i%10 == 9 {
				continue
			}
			dies = func(_, _ int) bool { return true }
			must(r.t, r.db.DropFamily(f.Name()))
		}
		for number, stamp := range r.stamps[i] {
			if !dies(number, stamp) {
				continue
			}
			delete(r.stamps[i], number)
			if r.Death == "points" {
				b.Delete(f, key(number))
			}
		}
		if b.Len() > 0 {
			must(r.t, r.db.Apply(&b))
		}
	}
}

func (r *run) liveBytes() int64 {
	bytes := r.besideBytes
	for _, stamps := range r.stamps {
		bytes += int64(len(stamps)) * (valueBytes + 16)
	}
	return bytes
}

// beside runs the second workload, and returns what each of its steps cost, in its own unit.
func (r *run) beside(steps int) (cost int64) {
	switch r.Beside {
	case "queue":
		return r.workQueue(steps)
	case "counter":
		return r.counter(steps)
	case "gaps":
		return r.gaps(steps)
	}
	return r.smallFlushes(steps)
}

// workQueue takes each item from the head of a queue that was filled first. It returns bytes read.
func (r *run) workQueue(steps int) int64 {
	f := r.family("queue")
	for n := range steps {
		must(r.t, f.Set(key(n), key(n)))
	}
	must(r.t, r.db.Flush())
	before := r.disk.Stats().ReadBytes
	for n := range steps {
		it, err := f.NewIter(nil, nil)
		must(r.t, err)
		if !it.First() || binary.BigEndian.Uint64(it.Key()) != uint64(n) {
			r.t.Fatalf("the head of the queue is %x, want %d", it.Key(), n)
		}
		must(r.t, it.Close())
		must(r.t, f.Delete(key(n)))
	}
	return (r.disk.Stats().ReadBytes - before) / int64(steps)
}

// counter adds to one key and reads it. It returns operands merged.
func (r *run) counter(steps int) int64 {
	f := r.family("counter")
	var b lsm.Batch
	b.Merge(f, nil, key(1))
	for n := range steps {
		must(r.t, r.db.Apply(&b))
		if sum, err := f.Get(nil); err != nil || binary.BigEndian.Uint64(sum) != uint64(n+1) {
			r.t.Fatalf("the counter is %x, %v; want %d", sum, err, n+1)
		}
	}
	return r.operands.Load() / int64(steps)
}

// gaps writes every other position, with a flush now and then. It returns bytes written.
func (r *run) gaps(steps int) int64 {
	f, before := r.family("gaps"), r.disk.Stats().WrittenBytes
	for n := range steps / 10 {
		must(r.t, f.Set(key(2*n+1), nil))
		if n%4 == 3 {
			must(r.t, r.db.Flush())
		}
	}
	return (r.disk.Stats().WrittenBytes - before) / int64(steps/10)
}

// smallFlushes writes a little at a time to a family that holds much. It returns bytes written.
func (r *run) smallFlushes(steps int) int64 {
	const flushes = 40
	f := r.family("quiet")
	for n := range steps / 2 {
		must(r.t, f.Set(key(n), r.value()))
		r.besideBytes += valueBytes + 16
	}
	must(r.t, f.Compact(r.t.Context(), nil, nil))
	before := r.disk.Stats().WrittenBytes
	for range flushes {
		must(r.t, f.Set(key(0), r.value()))
		must(r.t, f.Set(key(steps/2-1), r.value()))
		must(r.t, r.db.Flush())
		must(r.t, f.Settle(r.t.Context()))
	}
	return (r.disk.Stats().WrittenBytes - before) / flushes
}
