package tidemarkprom

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/tidemark/tidemark/lsm"
)

const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue

// A series is one metric, and how to take its value from a T.
type series[T any] struct {
	kind  prometheus.ValueType
	desc  *prometheus.Desc
	value func(*T) float64
}

// namer returns a function that describes metrics with these labels.
func namer(labels ...string) func(name, help string) *prometheus.Desc {
	return func(name, help string) *prometheus.Desc {
		return prometheus.NewDesc("tidemark_"+name, help, labels, nil)
	}
}

func databaseSeries() []series[lsm.Metrics] {
	named := namer()
	return []series[lsm.Metrics]{
		{gauge, named("writes_stopped", "1 if a failure has stopped writes until the database is reopened."),
			func(m *lsm.Metrics) float64 {
				if m.WritesStopped {
					return 1
				}
				return 0
			}},
		{gauge, named("memtable_bytes", "Bytes in memtables."),
			func(m *lsm.Metrics) float64 { return float64(m.MemtableBytes) }},
		{gauge, named("wal_bytes", "Bytes in the write-ahead logs that are still needed."),
			func(m *lsm.Metrics) float64 { return float64(m.WALBytes) }},
		{gauge, named("cache_bytes", "Bytes in the block cache."),
			func(m *lsm.Metrics) float64 { return float64(m.CacheBytes) }},
		{counter, named("cache_hits_total", "Blocks found in the cache."),
			func(m *lsm.Metrics) float64 { return float64(m.CacheHits) }},
		{counter, named("cache_misses_total", "Blocks not found in the cache."),
			func(m *lsm.Metrics) float64 { return float64(m.CacheMisses) }},
		{counter, named("applied_bytes_total", "Bytes of batches applied."),
			func(m *lsm.Metrics) float64 { return float64(m.AppliedBytes) }},
		{counter, named("written_bytes_total", "Bytes written to files."),
			func(m *lsm.Metrics) float64 { return float64(m.WrittenBytes) }},
		{counter, named("syncs_total", "Syncs of the write-ahead log."),
			func(m *lsm.Metrics) float64 { return float64(m.Syncs) }},
		{counter, named("flushes_total", "Flushes of memtables."),
			func(m *lsm.Metrics) float64 { return float64(m.Flushes) }},
		{counter, named("compactions_total", "Compactions."),
			func(m *lsm.Metrics) float64 { return float64(m.Compactions) }},
		{counter, named("stalls_total", "Writes that waited for a flush or compaction."),
			func(m *lsm.Metrics) float64 { return float64(m.Stalls) }},
		{counter, named("stall_seconds_total", "Time that writes waited for a flush or compaction."),
			func(m *lsm.Metrics) float64 { return m.StallTime.Seconds() }},
		{counter, named("background_errors_total", "Flushes and compactions that failed."),
			func(m *lsm.Metrics) float64 { return float64(m.BackgroundErrors) }},
		{gauge, named("pinned_table_bytes", "Bytes of sstables that only snapshots and iterators keep."),
			func(m *lsm.Metrics) float64 { return float64(m.PinnedTableBytes) }},
		{gauge, named("pinned_memtable_bytes", "Bytes of memtables that only snapshots and iterators keep."),
			func(m *lsm.Metrics) float64 { return float64(m.PinnedMemtableBytes) }},
		{gauge, named("open_files", "Sstables that are open."),
			func(m *lsm.Metrics) float64 { return float64(m.OpenFiles) }},
		{gauge, named("snapshots", "Snapshots that are open."),
			func(m *lsm.Metrics) float64 { return float64(m.Snapshots) }},
		{gauge, named("transactions", "Transactions that are open."),
			func(m *lsm.Metrics) float64 { return float64(m.Transactions) }},
		{gauge, named("pending_jobs", "Families that are being compacted, or wait for a worker."),
			func(m *lsm.Metrics) float64 { return float64(m.PendingJobs) }},
	}
}

func familySeries() []series[lsm.FamilyMetrics] {
	named := namer("family")
	return []series[lsm.FamilyMetrics]{
		{gauge, named("family_tide_mark", "The stamp below which entries are dead."),
			func(m *lsm.FamilyMetrics) float64 { return float64(m.TideMark) }},
		{gauge, named("family_files", "Sstables in the family."),
			func(m *lsm.FamilyMetrics) float64 { return float64(m.Files) }},
		{gauge, named("family_read_amplification", "Runs that a read may have to look at."),
			func(m *lsm.FamilyMetrics) float64 { return float64(m.ReadAmplification) }},
		{gauge, named("family_memtable_bytes", "Bytes in the family's memtables."),
			func(m *lsm.FamilyMetrics) float64 { return float64(m.MemtableBytes) }},
		{gauge, named("family_bytes", "Bytes in the family's sstables."),
			func(m *lsm.FamilyMetrics) float64 { return float64(m.Bytes) }},
		{gauge, named("family_expired_bytes", "Estimated bytes of sstables below the tide mark."),
			func(m *lsm.FamilyMetrics) float64 { return float64(m.ExpiredBytes) }},
		{counter, named("family_flushed_bytes_total", "Bytes written by flushes, since the family was made."),
			func(m *lsm.FamilyMetrics) float64 { return float64(m.FlushedBytes) }},
		{counter, named("family_compacted_bytes_total", "Bytes written by compactions, since the family was made."),
			func(m *lsm.FamilyMetrics) float64 { return float64(m.CompactedBytes) }},
	}
}

func levelSeries() []series[levelMetrics] {
	named := namer("family", "level")
	return []series[levelMetrics]{
		{gauge, named("level_runs", "Runs at the level."),
			func(m *levelMetrics) float64 { return float64(m.runs) }},
		{gauge, named("level_files", "Sstables at the level."),
			func(m *levelMetrics) float64 { return float64(m.files) }},
		{gauge, named("level_bytes", "Bytes of sstables at the level."),
			func(m *levelMetrics) float64 { return float64(m.bytes) }},
		{gauge, named("level_entries", "Entries in sstables at the level."),
			func(m *levelMetrics) float64 { return float64(m.entries) }},
	}
}
