package lsm

import (
	"context"

	"github.com/tidemark/tidemark/internal/base"
)

// Receipt is a batch's place in the order of writes. A later batch has a higher one, and 0 is before
// them all. It means nothing after the database is closed.
type Receipt uint64

// Apply makes all of a batch's writes, or none. The batch is not changed, and may be reused.
// Apply waits while flushing or compaction is far behind, and fails if that work then fails.
func (db *DB) Apply(b *Batch) error {
	receipt, err := db.Commit(b)
	if err != nil || !db.opts.SyncWrites {
		return err
	}
	return db.SyncTo(receipt)
}

// ApplySync is Apply, and on success the batch and all before it survive a loss of power, whatever
// [Options.SyncWrites] says. Concurrent calls share an fsync.
func (db *DB) ApplySync(b *Batch) error {
	receipt, err := db.Commit(b)
	if err != nil {
		return err
	}
	return db.SyncTo(receipt)
}

// Commit is Apply without the sync of [Options.SyncWrites]. A caller that commits under a lock of its own
// can so leave the lock before it waits for the disk, with [DB.SyncTo].
func (db *DB) Commit(b *Batch) (Receipt, error) {
	if err := db.checkWritable(); err != nil {
		return 0, err
	}
	if b == nil {
		return 0, base.Invalid("the batch is nil")
	}
	if err := b.check(db); err != nil {
		return 0, err
	}
	end, err := db.committer.Commit(&b.writes)
	return Receipt(end), err
}

// CommitToFreeRoom is [DB.Commit] for a small batch that must be stored before data can expire. On a full
// disk, Commit would fail and stop all writes. This first makes room for the batch by shrinking the reserve,
// a file of zeros that the database keeps for recovering from a full disk.
func (db *DB) CommitToFreeRoom(b *Batch) (receipt Receipt, err error) {
	if err := db.checkWritable(); err != nil {
		return 0, err
	}
	db.wal.Borrowing(func() { receipt, err = db.Commit(b) })
	return receipt, err
}

// Sync makes all earlier writes survive a loss of power. Concurrent calls share an fsync.
func (db *DB) Sync() error {
	if db.peek != nil {
		return db.syncPeek()
	}
	if err := db.enterToWrite(); err != nil {
		return err
	}
	defer db.life.Leave()
	return db.wal.Sync()
}

// SyncTo makes the batch with that receipt, and all before it, survive a loss of power. Concurrent
// calls share an fsync. It succeeds also after Close, if Close synced the batch.
func (db *DB) SyncTo(r Receipt) error {
	if db.opts.ReadOnly && r > 0 {
		return ErrReadOnly
	}
	return db.wal.SyncTo(min(uint64(r), db.wal.Written()))
}

// Durable returns the receipt up to which batches survive a loss of power.
func (db *DB) Durable() Receipt { return Receipt(db.wal.Synced()) }

// WaitDurable returns once [DB.Durable] has reached r. It starts no sync of its own.
func (db *DB) WaitDurable(ctx context.Context, r Receipt) error {
	return db.wal.WaitSynced(ctx, uint64(r))
}
