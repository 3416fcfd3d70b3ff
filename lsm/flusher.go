package lsm

import (
	"sync/atomic"
	"time"

	"github.com/tidemark/tidemark/internal/commit"
	"github.com/tidemark/tidemark/internal/lifetime"
	"github.com/tidemark/tidemark/internal/manifest"
	"github.com/tidemark/tidemark/internal/shape"
)

const (
	// Once data has died and reclaimDelay has passed, the WAL is flushed if it is over one reclaimShare-th
	// of the sstables. Else an idle database would keep that data in its WAL.
	reclaimDelay = 2 * time.Second
	reclaimShare = 4
	// After deletes alone the WAL must also be over this size, or steady deletes would cause tiny flushes.
	minReclaimBytes = 64 << 10
)

// flusher turns frozen memtables into runs. This file decides when, and flush.go does the work.
type flusher struct {
	db *DB

	lock   lifetime.Lock      // Held to start or release a WAL file. It guards frozen.
	frozen *commit.Generation // Being flushed, or left by a flush that failed.

	expired, deleted atomic.Bool // Since the last reclaim.
}

// noteExpiry says that data has expired or was dropped, and that the WAL may hold some of it.
func (fl *flusher) noteExpiry() {
	fl.expired.Store(true)
	fl.db.budget.FlushDue.Ring()
}

// noteDelete is noteExpiry for deletes.
func (fl *flusher) noteDelete() {
	fl.deleted.Store(true)
	fl.db.budget.FlushDue.Ring()
}

// run flushes whenever that is due, until the database closes or fails.
func (fl *flusher) run() {
	db, life := fl.db, fl.db.life.Context()
	var retry backoff
	var reclaim <-chan time.Time
	reclaimFrom := int64(-1) // The size of the WAL above which a reclaim is due, or -1 for none.
	due := func() bool { return db.budget.IsFlushDue() || reclaimFrom >= 0 && fl.walOutweighsSSTables(reclaimFrom) }
	for db.checkWritable() == nil {
		began := time.Now()
		if err := fl.flush(life, due); err != nil {
			select {
			case <-time.After(retry.next(time.Since(began))):
			case <-life.Done():
			}
			continue
		}
		retry, reclaimFrom = backoff{}, -1
		if reclaim == nil && (fl.expired.Load() || fl.deleted.Load()) {
			reclaim = time.After(reclaimDelay)
		}
		select {
		case <-db.budget.FlushDue:
		case <-reclaim:
			reclaim, reclaimFrom = nil, minReclaimBytes
			fl.deleted.Store(false)
			if fl.expired.Swap(false) {
				reclaimFrom = 0
			}
		case <-life.Done():
		}
	}
}

func (fl *flusher) walOutweighsSSTables(minBytes int64) bool {
	var sstableBytes int64
	fl.db.catalog.Inspect(func(state *manifest.State) { sstableBytes = shape.Bytes(state.SSTables()) })
	return fl.db.wal.Bytes() > max(sstableBytes/reclaimShare, minBytes)
}

// close frees the frozen memtables. The background work must have ended.
func (fl *flusher) close() {
	if fl.frozen != nil {
		fl.frozen.Retire()
	}
}
