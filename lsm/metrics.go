package lsm

import (
	"slices"
	"strings"
	"time"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/internal/manifest"
	"github.com/tidemark/tidemark/internal/views"
)

// Metrics describes a database at one moment. Its counts start at Open; those of a family cover its whole life.
type Metrics struct {
	MemtableBytes int64 // charged against Options.MemtableBytes
	WALBytes      int64 // WAL that is not yet flushed
	CacheBytes    int64 // in the block cache
	OpenFiles     int   // files open for reading
	PendingJobs   int   // families that are being compacted or wait for a worker, and work on files

	// WritesStopped is set once a failure has stopped writes until the next Open. [DB.Err] says which.
	WritesStopped bool

	// Snapshots and Transactions are how many are open. With iterators, they pin what would otherwise be freed.
	Snapshots, Transactions               int
	PinnedTableBytes, PinnedMemtableBytes int64

	AppliedBytes int64 // of batches
	WrittenBytes int64 // of batches to the WAL, and of sstables
	Syncs        int64 // of the WAL

	CacheHits, CacheMisses int64
	Flushes, Compactions   int64
	BackgroundErrors       int64

	// Stalls is how often a write was delayed for a flush or compaction, and StallTime how long in all.
	Stalls    int64
	StallTime time.Duration

	Families []FamilyMetrics // sorted by name
}

// FamilyMetrics describes one family.
type FamilyMetrics struct {
	Name, Policy  string
	TideMark      uint64
	MemtableBytes int64

	Files             int   // sstables, of which a file on disk may hold several
	Bytes             int64 // in sstables
	ExpiredBytes      int64 // about how much of that is below the tide mark
	ReadAmplification int   // the most sstables that a Get may have to look at

	// FlushedBytes and CompactedBytes count the sstables written in the family's whole life.
	FlushedBytes, CompactedBytes int64

	Runs []RunMetrics // oldest first
}

// RunMetrics describes one run: sstables with disjoint keys, at one level.
type RunMetrics struct {
	Level, Files   int
	Bytes, Entries int64
}

// Metrics returns the database's metrics, without waiting for the disk. After Close they are zero.
func (db *DB) Metrics() Metrics {
	if db.life.Enter() != nil {
		return Metrics{}
	}
	defer db.life.Leave()
	m := Metrics{
		PendingJobs: db.pendingJobs(), WritesStopped: db.dir.Err() != nil, BackgroundErrors: db.dir.Errors(),
		MemtableBytes: db.budget.Bytes(), WALBytes: db.wal.Bytes(), OpenFiles: db.dir.Descriptors.Len(),
		Snapshots: int(db.snapshots.Load()), Transactions: db.committer.OpenTxns(), PinnedMemtableBytes: db.views.RetiredBytes(),
		AppliedBytes: db.committer.AppliedBytes(), Syncs: db.wal.Syncs(),
		Flushes: db.flushes.Load(), Compactions: db.compactions.Load(),
	}
	m.WrittenBytes = m.AppliedBytes + db.sstableBytes.Load()
	m.CacheBytes, m.CacheHits, m.CacheMisses = db.library.Cache.Stats()
	m.Stalls, m.StallTime = db.budget.Stalls()
	moments := db.views.Together(nil)
	m.PinnedTableBytes = db.library.PinnedBytes()
	for _, moment := range moments {
		family := describeFamily(moment.View)
		moment.Release()
		m.Families = append(m.Families, family)
		m.PinnedTableBytes -= family.Bytes
	}
	slices.SortFunc(m.Families, func(a, b FamilyMetrics) int { return strings.Compare(a.Name, b.Name) })
	return m
}

// pendingJobs counts the packer and the deleter as one each. Jobs and the packer make work for each other,
// so it looks again if an edit came between.
func (db *DB) pendingJobs() int {
	for {
		packing, before := db.packer.status()
		pending := db.scheduler.pending()
		if packing {
			pending++
		}
		if db.dir.IsRemoving() {
			pending++
		}
		if _, after := db.packer.status(); pending > 0 || after == before {
			return pending
		}
	}
}

func describeFamily(v *views.View) FamilyMetrics {
	m := FamilyMetrics{
		Name: string(v.Info.Name), Policy: v.Info.Policy, TideMark: v.Info.TideMark,
		MemtableBytes: v.Active.Bytes() + v.Frozen.Bytes(), ReadAmplification: v.Runs.ReadAmplification(),
		FlushedBytes: v.Info.FlushedBytes, CompactedBytes: v.Info.CompactedBytes,
	}
	if m.Policy == manifest.OrderedPolicy {
		m.Policy = compaction.Tiered{}.Name() // What the user chose; the difference is the engine's own.
	}
	for _, run := range v.Runs.Runs {
		described := RunMetrics{Level: run.Level, Files: len(run.SSTables), Bytes: run.Bytes()}
		for _, t := range run.SSTables {
			described.Entries += t.Entries
			m.ExpiredBytes += int64(float64(t.Bytes) * t.Stamps.ShareBelow(v.Info.TideMark))
		}
		m.Runs = append(m.Runs, described)
		m.Files += described.Files
		m.Bytes += described.Bytes
	}
	return m
}
