package lsm

import (
	"slices"
	"sync"

	"github.com/tidemark/tidemark/internal/base"
)

// maxGroupBytes bounds how long a writer works for others, and the copy that joins their batches.
const maxGroupBytes = 1 << 20

// Apply makes all of a batch's writes, or none. The batch is not changed, and may be reused.
// Apply waits while flushing or compaction is far behind, and fails if that work then fails.
func (db *DB) Apply(b *Batch) error {
	receipt, err := db.Commit(b)
	if err != nil || !db.opts.SyncWrites {
		return err
	}
	return db.log.SyncTo(uint64(receipt))
}

var errNilBatch = base.Invalid("the batch is nil")

// Sync makes all earlier writes survive a loss of power. Concurrent calls share an fsync.
func (db *DB) Sync() error {
	if err := db.enterToWrite(); err != nil {
		return err
	}
	defer db.calls.Done()
	return db.syncLog()
}

func (db *DB) syncLog() error {
	if err := db.log.SyncTo(db.log.Written()); err != nil {
		return err
	}
	return db.failed()
}

// pendingWrite is a batch on its way into the log. All but batch is guarded by DB.commitMu.
type pendingWrite struct {
	batch *Batch
	done  bool
	err   error
}

// commitQueue holds the writers that found the commit lock taken. Whoever gets it next writes for
// all of them with one system call.
type commitQueue struct {
	mu      sync.Mutex
	waiting []*pendingWrite

	group  []*pendingWrite // Guarded by DB.commitMu, like record.
	record []byte
}

func (db *DB) commit(b *Batch) error {
	if db.commitMu.TryLock() {
		defer db.commitMu.Unlock()
		alone := pendingWrite{batch: b}
		db.commitGroup([]*pendingWrite{&alone})
		return alone.err
	}
	w := &pendingWrite{batch: b}
	db.commits.join(w)
	db.commitMu.Lock()
	defer db.commitMu.Unlock()
	for !w.done {
		db.commitGroup(db.commits.nextGroup())
	}
	return w.err
}

func (q *commitQueue) join(w *pendingWrite) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, w)
}

func (q *commitQueue) nextGroup() []*pendingWrite {
	q.mu.Lock()
	defer q.mu.Unlock()
	count, size := 1, len(q.waiting[0].batch.data)
	for ; count < len(q.waiting) && len(q.waiting[count].batch.data) <= maxGroupBytes-size; count++ {
		size += len(q.waiting[count].batch.data)
	}
	q.group = append(q.group[:0], q.waiting[:count]...)
	q.waiting = slices.Delete(q.waiting, 0, count)
	return q.group
}

// commitGroup writes one record to the log, then the memtables, and then lets reads see it.
func (db *DB) commitGroup(group []*pendingWrite) {
	for _, w := range group {
		w.done, w.err = true, db.checkTargets(w.batch)
	}
	record := db.commits.recordOf(group)
	if len(record) == 0 {
		return
	}
	_, err := db.log.Append(record)
	grown := 0
	for _, w := range group {
		if w.err == nil {
			if w.err = err; err == nil {
				grown += db.active.insertBatch(w.batch)
			}
		}
		w.batch = nil
	}
	if err == nil {
		db.publishWrites()
		db.counters.appliedBytes.Add(int64(len(record)))
		db.charge(max(grown, len(record))) // Overwrites of a long key take more log than memory.
	}
}

// checkTargets repeats, under the commit lock, the checks that Close or DropFamily could outdate.
func (db *DB) checkTargets(b *Batch) error {
	if err := db.checkWritable(); err != nil {
		return err
	}
	for _, f := range b.families {
		if f.dropped {
			return f.errDropped()
		}
	}
	return nil
}

// recordOf returns the batches that were not refused, end to end.
func (q *commitQueue) recordOf(group []*pendingWrite) []byte {
	if len(group) == 1 && group[0].err == nil {
		return group[0].batch.data
	}
	q.record = q.record[:0]
	for _, w := range group {
		if w.err == nil {
			q.record = append(q.record, w.batch.data...)
		}
	}
	return q.record
}
