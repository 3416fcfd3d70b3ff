//go:build go1.25

package scaling

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"strconv"
	"testing"
	"testing/synctest"
	"time"
)

const (
	smallWrites = 3000
	// slackBytes is the reserve, the manifest and a small WAL, whatever the size.
	slackBytes = 150 << 10
	// bytesPerSSTable is its footer and filter, and its share of the manifest and the reserve. The manifest may hold
	// its record of 220 bytes twice, and the reserve may be three times the manifest.
	bytesPerSSTable = 2000
	// heapPerSSTable is its place in the catalog and in the views.
	heapPerSSTable = 1500
	// fixedHeapBytes is what the caches of indexes and of readers may hold, however small the block cache is.
	fixedHeapBytes = 6 << 20
)

// The most that a step of the second workload may cost, in its own unit, at any size. Gaps vary by half with the timing of repacks.
var besideLimits = map[string]int64{"queue": 16 << 10, "counter": 300, "gaps": 12 << 10, "small flushes": 16 << 10}

// drawShapes shuffles the choices of each trait apart, so that few shapes cover them all.
func drawShapes(random *rand.Rand, count int) []shape {
	shapes := make([]shape, count)
	deal := func(set func(s *shape, choice string), choices ...string) {
		for i, at := range random.Perm(count) {
			set(&shapes[at], choices[i%len(choices)])
		}
	}
	deal(func(s *shape, c string) { s.Families, _ = strconv.Atoi(c) }, "1", "3", "40")
	deal(func(s *shape, c string) { s.Policy = c }, "leveled", "eras", "tiered")
	deal(func(s *shape, c string) { s.Keys = c }, "ascending", "uniform", "skewed")
	deal(func(s *shape, c string) { s.Death = c }, "points", "ranges", "expiry", "drop", "never")
	deal(func(s *shape, c string) { s.Beside = c }, "queue", "counter", "gaps", "small flushes")
	return shapes
}

func TestCostFollowsTheLiveData(t *testing.T) {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("TIDEMARK_SEED"), "1"), 10, 64)
	must(t, err)
	count := 10
	if os.Getenv("TIDEMARK_LONG") != "" {
		count = 200
	}
	for i, s := range drawShapes(rand.New(rand.NewPCG(seed, 0)), count) {
		t.Run(fmt.Sprintf("%+v", s), func(t *testing.T) {
			var written [2]int64
			for size, writes := range []int{smallWrites, 10 * smallWrites} {
				synctest.Test(t, func(t *testing.T) { written[size] = newRun(t, s, seed+uint64(i)).play(writes) })
			}
			// One more level is a few more copies of each value, and not ten times as many.
			if written[1] > 3*written[0]+4*valueBytes {
				t.Errorf("a write cost %d bytes, and %d at ten times the size", written[0], written[1])
			}
		})
	}
}

// play checks one size, and returns the bytes written for each write of the load.
func (r *run) play(writes int) (written int64) {
	t := r.t
	defer r.checkHeapAndClose()
	if cost := r.beside(writes / 3); cost > besideLimits[r.Beside] {
		t.Errorf("at %d writes, a step of the %s costs %d, want at most %d", writes, r.Beside, cost, besideLimits[r.Beside])
	}
	r.clock = 0
	before := r.db.Metrics().WrittenBytes
	r.load(writes)
	time.Sleep(10 * time.Second)
	written = (r.db.Metrics().WrittenBytes - before) / int64(writes)
	r.kill(writes)
	time.Sleep(10 * time.Second) // With no call from the user.
	r.checkSpace(writes)
	r.checkRest()
	r.checkReads(writes)
	return written
}

func (r *run) checkSpace(writes int) {
	names, err := r.disk.List(r.dir)
	must(r.t, err)
	// Values that were set again may take as much as the live ones.
	used, live := r.disk.Stats().UsedBytes, r.liveBytes()
	if used > 5*live/2+slackBytes+r.sstables()*bytesPerSSTable {
		r.t.Errorf("at %d writes, %d live bytes take %d on disk", writes, live, used)
	}
	if limit := 30 + used/(memtableBytes/64); int64(len(names)) > limit {
		r.t.Errorf("at %d writes, %d bytes are in %d files", writes, used, len(names))
	}
}

func (r *run) checkRest() {
	before := r.disk.Stats().Ops
	time.Sleep(time.Hour)
	if ops := r.disk.Stats().Ops - before; ops > 0 {
		r.t.Errorf("an idle database made %d file operations", ops)
	}
}

// checkReads compares scans in both directions and point reads with the model, and their cost with what they return.
func (r *run) checkReads(writes int) {
	var returned, gets, scanBytes, getBytes int64
	for i, f := range r.families {
		if len(r.stamps[i]) == 0 {
			continue
		}
		start := r.disk.Stats().ReadBytes
		it, err := f.NewIter(nil, nil)
		must(r.t, err)
		var keys []int
		for found := it.First(); found; found = it.Next() {
			keys = append(keys, int(binary.BigEndian.Uint64(it.Key())))
		}
		backwards := 0
		for found := it.Last(); found; found = it.Prev() {
			backwards++
		}
		must(r.t, it.Close())
		if len(keys) != len(r.stamps[i]) || backwards != len(keys) {
			r.t.Fatalf("family %d has %d keys, and %d backwards; want %d", i, len(keys), backwards, len(r.stamps[i]))
		}
		scanned := r.disk.Stats().ReadBytes
		returned += 2 * int64(len(keys)) * valueBytes
		scanBytes += scanned - start
		for range 100 {
			number := keys[r.random.IntN(len(keys))]
			if value, err := f.Get(key(number)); err != nil || binary.BigEndian.Uint64(value) != uint64(r.stamps[i][number]) {
				r.t.Fatalf("family %d, key %d: %.8x, %v", i, number, value, err)
			}
			gets++
		}
		getBytes += r.disk.Stats().ReadBytes - scanned
	}
	if scanBytes > 4*returned+slackBytes || getBytes > gets*8<<10 {
		r.t.Errorf("at %d writes, scans of %d bytes read %d, and %d gets read %d", writes, returned, scanBytes, gets, getBytes)
	}
}

func (r *run) sstables() (count int64) {
	for _, f := range r.db.Metrics().Families {
		count += int64(f.Files)
	}
	return count
}

func (r *run) checkHeapAndClose() {
	sstables, open := r.sstables(), heapBytes()
	must(r.t, r.db.Close())
	r.db, r.families = nil, nil
	if held := open - heapBytes(); held > fixedHeapBytes+sstables*heapPerSSTable {
		r.t.Errorf("a database of %d sstables holds %d bytes of heap", sstables, held)
	}
}

func heapBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // The second empties the pools.
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
