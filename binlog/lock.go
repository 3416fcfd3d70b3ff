package binlog

import "github.com/tidemark/tidemark/lsm"

func (l *Log) close() { l.update(func() { l.closed = true }) }

func (l *Log) writable() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return lsm.ErrClosed
	}
	if l.store.readOnly {
		return lsm.ErrReadOnly
	}
	return l.halfReset
}

// lockWriter takes l.writer, unless the log can no longer be changed.
func (l *Log) lockWriter() error {
	l.writer.Lock()
	err := l.writable()
	if err != nil {
		l.writer.Unlock()
	}
	return err
}

// commit writes a batch without waiting for the disk. The caller holds l.writer.
func (l *Log) commit(batch *lsm.Batch) error {
	receipt, err := l.store.db.Commit(batch)
	l.receipt = max(l.receipt, receipt)
	return err
}

// setMeta commits one record of the meta family. The caller holds l.writer.
func (l *Log) setMeta(key, value []byte) error {
	var batch lsm.Batch
	batch.Set(l.store.meta, key, value)
	return l.commit(&batch)
}

// endWrite unlocks l.writer, and only then does the sync of SyncWrites, so that writers to one log can
// share an fsync.
func (l *Log) endWrite(err *error) {
	receipt := l.receipt
	l.writer.Unlock()
	if *err == nil {
		*err = l.store.syncIfAsked(receipt)
	}
}

func (s *Store) syncIfAsked(receipt lsm.Receipt) error {
	if !s.syncWrites {
		return nil
	}
	return s.db.SyncTo(receipt)
}
