package lsm_test

import (
	"reflect"
	"testing"

	"github.com/tidemark/tidemark/lsm"
)

func TestMetricsFollowAWriteToTheBottom(t *testing.T) {
	s := open(t, lsm.Options{Family: always(withPolicy(manualOnly))})
	f := s.family("f")
	s.family("a")
	syncs := s.Metrics().Syncs
	f.write(numbered(0, 100, 100))
	must(t, s.Sync())
	must(t, s.Sync())
	m := s.Metrics()
	if m.AppliedBytes < 11_000 || m.AppliedBytes > 12_000 || m.WrittenBytes != m.AppliedBytes || m.Syncs != syncs+1 ||
		m.WALBytes != int64(len(s.readFile(s.files(".wal")[0]))) || m.MemtableBytes < m.AppliedBytes ||
		m.Families[0].Name != "a" || m.Families[1].MemtableBytes != m.MemtableBytes {
		t.Errorf("after a write: %+v", m)
	}

	s.flush()
	f.flush(numbered(50, 60, 100))
	first, second := int64(len(s.readFile(s.files(".sst")[0]))), int64(len(s.readFile(s.files(".sst")[1])))
	want := lsm.FamilyMetrics{
		Name: "f", Policy: "leveled", Files: 2, Bytes: first + second, FlushedBytes: first + second, ReadAmplification: 2,
		Runs: []lsm.RunMetrics{{Files: 1, Bytes: first, Entries: 100}, {Files: 1, Bytes: second, Entries: 10}},
	}
	if m = s.Metrics(); !reflect.DeepEqual(m.Families[1], want) || m.Flushes != 2 || m.MemtableBytes != 0 || m.WALBytes > 100 {
		t.Errorf("after two flushes: %+v, want the family %+v", m, want)
	}

	f.compact()
	want.Files, want.Bytes, want.CompactedBytes, want.ReadAmplification = 1, first, first, 1
	want.Runs = []lsm.RunMetrics{{Level: 1, Files: 1, Bytes: first, Entries: 100}}
	if m = s.Metrics(); m.Compactions != 1 || m.WrittenBytes != m.AppliedBytes+2*first+second || m.Stalls != 0 {
		t.Errorf("after a compaction: %+v", m)
	}
	if got := f.reopen().metrics(); !reflect.DeepEqual(got, want) || s.Metrics().Compactions != 0 {
		t.Errorf("after reopening: %+v, want the family %+v", s.Metrics(), want)
	}
	for _, line := range []string{"INFO flushed families=1 bytes=", "INFO compacted family=f reason=manual level=1"} {
		if !s.log.has(line) || s.log.has("WARN") || s.log.has("ERROR") {
			t.Errorf("the logger heard %q, want %q and no alarm", s.log.matching(), line)
		}
	}
}

func TestMetricsShowWhatReadersPin(t *testing.T) {
	f := openFamily(t, withPolicy(manualOnly))
	f.flush(numbered(0, 100, 100))
	f.write(numbered(0, 10, 100))
	before, snapshot, it := f.metrics(), f.s.snapshot(), f.iter(nil, nil)
	expectPinned := func(snapshots int, sstables, memtables int64) {
		t.Helper()
		if m := f.s.Metrics(); m.Snapshots != snapshots || m.PinnedTableBytes != sstables || m.PinnedMemtableBytes != memtables {
			t.Errorf("%+v, want %d snapshots that pin %d and %d bytes", m, snapshots, sstables, memtables)
		}
	}
	expectPinned(1, 0, 0)
	f.compact()
	expectPinned(1, before.Bytes, before.MemtableBytes)
	must(t, snapshot.Close())
	expectPinned(0, before.Bytes, before.MemtableBytes)
	must(t, it.Close())
	expectPinned(0, 0, 0)
}

func TestTheBlockCacheSavesReadsWithinItsSize(t *testing.T) {
	for _, size := range []int64{-1, 20_000, 0} {
		s := open(t, lsm.Options{CacheBytes: size})
		f := s.family("f")
		f.flush(numbered(0, 1000, 100))
		if s.Metrics().OpenFiles != 0 {
			t.Errorf("an sstable was opened before any read")
		}
		for n := range 1000 {
			lookUp(t, f, numberedKey(n))
		}
		before, ops := s.Metrics(), s.disk.Stats().Ops
		lookUp(t, f, numberedKey(999))
		m, reads := s.Metrics(), s.disk.Stats().Ops-ops
		hits, misses := m.CacheHits-before.CacheHits, m.CacheMisses-before.CacheMisses
		if hits+misses != 1 || reads != misses || (hits == 1) != (size >= 0) || m.OpenFiles != 1 ||
			size != 0 && m.CacheBytes > max(size, 0) || size == 0 && m.CacheBytes < 100_000 {
			t.Errorf("with CacheBytes %d, a repeated Get made %d reads: %+v", size, reads, m)
		}
	}
}

func TestAbsentKeysSeldomReadABlock(t *testing.T) {
	s := open(t, lsm.Options{CacheBytes: -1})
	f := s.family("f")
	f.flush(numbered(0, 1000, 10))
	for n := range 1000 {
		lookUp(t, f, numberedKey(n)+"x")
	}
	if misses := s.Metrics().CacheMisses; misses > 30 {
		t.Errorf("1,000 absent keys read %d blocks", misses)
	}
}
