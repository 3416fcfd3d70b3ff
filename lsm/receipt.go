package lsm

import "context"

// Receipt is a batch's place in the order of writes, since Open. A later batch has a higher one,
// and 0 is before them all.
type Receipt uint64

// Commit is [DB.Apply] without the sync of [Options.SyncWrites]. A caller that commits under a lock of
// its own can so leave the lock before it waits for the disk, with [DB.SyncTo].
func (db *DB) Commit(b *Batch) (Receipt, error) {
	if err := db.checkWritable(); err != nil {
		return 0, err
	}
	if b == nil {
		return 0, errNilBatch
	}
	if err := b.check(db); err != nil {
		return 0, err
	}
	if err := db.admit(b); err != nil {
		return 0, err
	}
	if err := db.commit(b); err != nil {
		return 0, err
	}
	return Receipt(db.log.Written()), nil
}

// SyncTo makes the batch with that receipt, and all before it, survive a loss of power. Concurrent
// calls share an fsync. It succeeds also after Close, if Close synced the batch.
func (db *DB) SyncTo(r Receipt) error { return db.log.SyncTo(min(uint64(r), db.log.Written())) }

// Durable returns the receipt up to which batches survive a loss of power.
func (db *DB) Durable() Receipt { return Receipt(db.log.Synced()) }

// WaitDurable returns once [DB.Durable] has reached r. It starts no sync of its own.
func (db *DB) WaitDurable(ctx context.Context, r Receipt) error {
	return db.log.WaitSynced(ctx, uint64(r))
}

// Err returns why writes have stopped, or nil.
func (db *DB) Err() error {
	if err := db.failed(); err != nil || !db.closed.Load() {
		return err
	}
	return ErrClosed
}
