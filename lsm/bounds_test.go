package lsm_test

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/lsm"
)

// flood writes some 1,100 bytes at a time until it has made count writes, or one fails.
func (f family) flood(count int) <-chan error {
	value := []byte(noise(0, 1000))
	return start(func() error {
		for n := range count {
			if err := f.Set([]byte(numberedKey(n*37%count)), value); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *store) awaitStall(work string) {
	s.t.Helper()
	eventually(s.t, "a write waits for "+work, func() bool { return s.log.has("WARN a write stalled", work) })
}

func TestWritersWaitForAFlushWithinTheBudget(t *testing.T) {
	const budget = 32 << 10
	s := open(t, lsm.Options{MemtableBytes: budget, Family: always(withPolicy(manualOnly))})
	f, pause := s.family("f"), s.pauseAt(faultfs.Create, ".sst")
	flooded := f.flood(200)
	s.awaitStall("a flush")
	if used := s.Metrics().MemtableBytes; used > budget+2000 {
		t.Errorf("the memtables take %d bytes", used)
	}
	if _, found := lookUp(t, f, numberedKey(0)); !found {
		t.Error("the first write cannot be read")
	}
	pause.open()
	must(t, <-flooded)
	if m := s.Metrics(); m.Stalls == 0 || m.StallTime == 0 || len(scan(t, f)) != 200 {
		t.Errorf("%d keys; %+v", len(scan(t, f)), m)
	}
}

// stuckFamily returns the family "f", whose jobs wait at a gate and then fail with the error stored, if any.
func stuckFamily(t *testing.T, policy compaction.Policy) (f family, pause *gate, failure *atomic.Pointer[error]) {
	failure = new(atomic.Pointer[error])
	filter := closingFilter{removing(""), func() error {
		if pause.pass(); failure.Load() != nil {
			return *failure.Load()
		}
		return nil
	}}
	s := open(t, lsm.Options{MemtableBytes: 4 << 10, Family: always(lsm.FamilyOptions{Policy: policy, CompactionFilterFactory: filter})})
	pause = newGate(t)
	return s.family("f"), pause, failure
}

func TestWritersWaitForCompactionOnlyInTheirFamily(t *testing.T) {
	forEach(t, inPairs, func(t *testing.T, policy compaction.Policy) {
		f, pause, _ := stuckFamily(t, policy)
		flooded := f.flood(200)
		f.s.awaitStall("a compaction")
		if runs, limit := len(f.metrics().Runs), map[string]int{"leveled": 12, "tiered": 32}[policy.Name()]; runs > limit+2 {
			t.Errorf("%d runs have piled up", runs)
		}
		f.s.family("other").write("k=v")
		pause.open()
		must(t, <-flooded)
	})
}

func TestAWaitingWriterIsToldWhyItCannotGoOn(t *testing.T) {
	for _, cause := range []error{syscall.EIO, fmt.Errorf("lookup: %w", lsm.ErrClosed)} {
		f, pause, failure := stuckFamily(t, inPairs[0])
		flooded := f.flood(200)
		f.s.awaitStall("a compaction")
		failure.Store(&cause)
		pause.open()
		wantError(t, <-flooded, cause, "compaction")
		failure.Store(nil)
		must(t, <-f.flood(50))
	}

	f, _, _ := stuckFamily(t, inPairs[0])
	flooded := f.flood(200)
	f.s.awaitStall("a compaction")
	must(t, f.s.DropFamily("f"))
	wantError(t, <-flooded, lsm.ErrClosed, "dropped")

	f = open(t, lsm.Options{MemtableBytes: 4 << 10}).family("f")
	f.s.failAt(faultfs.Create, ".sst", syscall.ENOSPC)
	wantError(t, <-f.flood(200), syscall.ENOSPC, "flush")
	f.s.disk.SetHook(nil)
	must(t, <-f.flood(50))
}

// Whatever the thresholds, no stall lasts, and a family that was written once keeps no WAL file alive.
func TestFloodsEndAndTheWALStaysShort(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		small := rapid.IntRange(-1, 3)
		policy := oneOf[compaction.Policy](t, "policy",
			compaction.Leveled{L0Runs: small.Draw(t, "runs"), L1Bytes: int64(small.Draw(t, "L1")), TableBytes: 5000},
			compaction.Tiered{
				GoalBytes: 1000 * int64(small.Draw(t, "goal")), ScoreThreshold: small.Draw(t, "score"),
				MaxInputs: small.Draw(t, "inputs"), MaxScore: small.Draw(t, "max score"), MaxLevel: small.Draw(t, "level"),
			})
		budget := oneOf[int64](t, "budget", 1, 2000, 8000)
		s := open(t, lsm.Options{MemtableBytes: budget, Family: always(withPolicy(policy))})
		s.family("quiet").write("k=v")
		flooded := s.family("busy").flood(min(effort(40), 40))
		eventually(t, "the flood ends", func() bool {
			if size := s.Metrics().WALBytes; size > budget+2500 {
				t.Fatalf("the WAL has %d bytes", size)
			}
			return len(flooded) > 0
		})
		must(t, <-flooded)
		s.settle()
		s.family("quiet").expect("k=v")
	})
}

func TestWithNoLimitOnlyFlushFlushes(t *testing.T) {
	f := open(t, lsm.Options{MemtableBytes: -1}).family("f")
	must(t, <-f.flood(1000))
	if m := f.s.Metrics(); m.Flushes > 0 || m.Stalls > 0 || m.MemtableBytes < 1000*1000 {
		t.Errorf("%+v", m)
	}
}

func heapStats() (stats runtime.MemStats) {
	runtime.GC()
	runtime.GC() // The second empties the pools.
	runtime.ReadMemStats(&stats)
	return stats
}

func TestTrimmingAQueueTakesLinearMemory(t *testing.T) {
	allocated := func(rounds int) uint64 {
		f, before := openFamily(t, lsm.FamilyOptions{}), heapStats().TotalAlloc
		for n := range rounds {
			f.write(numberedKey(n) + "=v .." + numberedKey(n))
			if _, found := lookUp(t, f, numberedKey(n/2)); found != (n == 0) {
				t.Fatalf("round %d finds key %d: %v", n, n/2, found)
			}
		}
		f.reopen().expect(numberedKey(rounds-1) + "=v")
		return heapStats().TotalAlloc - before
	}
	rounds := min(effort(10_000), 10_000)
	if once, twice := allocated(rounds), allocated(2*rounds); twice > once*5/2 {
		t.Errorf("%d rounds allocate %d bytes, and twice as many %d", rounds, once, twice)
	}
}

func TestMemoryDoesNotGrowWithTheData(t *testing.T) {
	const budget = 1 << 20
	before := heapStats().HeapAlloc
	db, err := lsm.Open(t.TempDir(), &lsm.Options{MemtableBytes: budget, CacheBytes: budget})
	must(t, err)
	defer db.Close()
	f, err := db.Family("f")
	must(t, err)
	value := make([]byte, 8<<10)
	for n := range 4000 {
		must(t, f.Set([]byte(numberedKey(n*37%4000)), value))
		_, _ = lookUp(t, f, numberedKey(n/2))
	}
	must(t, db.Flush())
	eventually(t, "compaction rests", func() bool { return db.Metrics().PendingJobs == 0 })
	if after := heapStats().HeapAlloc; after > before+3*budget {
		t.Errorf("after 32 MiB of writes, the heap has grown by %d bytes", after-before)
	}
}

func TestIdleFamiliesCostLittle(t *testing.T) {
	const families = 1000
	s := open(t, lsm.Options{})
	for i := range families {
		s.family(strconv.Itoa(i)).write("k=v")
	}
	s.reopen()
	s.close()
	goroutines, before := runtime.NumGoroutine(), heapStats().HeapAlloc
	s.open()
	for i := range families {
		s.family(strconv.Itoa(i)).write("j=v")
	}
	eventually(t, "the workers end", func() bool { return runtime.NumGoroutine() <= goroutines+1 })
	if each := (int64(heapStats().HeapAlloc) - int64(before)) / families; each > 4<<10 || s.disk.Stats().OpenFiles > 4 {
		t.Errorf("each family takes %d bytes, and %d files are open", each, s.disk.Stats().OpenFiles)
	}
}

func TestManySSTablesOnFewDescriptors(t *testing.T) {
	const descriptors = 64
	sstables := min(effort(2000), 2000)
	for _, maxOpenFiles := range []int{32, -1} { // With no cap, the engine must give way when the system refuses.
		s := open(t, lsm.Options{
			MaxOpenFiles: maxOpenFiles, CacheBytes: -1,
			Family: always(withPolicy(compaction.Leveled{TableBytes: 1})),
		})
		s.disk.SetMaxOpenFiles(descriptors)
		f, want := s.family("f"), numbered(0, sstables, 1)
		f.flush(want)
		f.expect(want)
		must(t, f.Compact(context.Background(), nil, nil))
		f.expect(want)
		m := s.Metrics()
		if m.Families[0].Files != sstables || maxOpenFiles > 0 && (m.OpenFiles > maxOpenFiles || s.disk.Stats().PeakOpenFiles >= descriptors) {
			t.Errorf("with a cap of %d: %+v, %+v", maxOpenFiles, m, s.disk.Stats())
		}
		f.write("last=1")
		s.flush()
		s.family("other").flush("k=v")
		f.expect(want + " last=1")
		s.close()
	}
}
