package changestream

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/table"
)

const (
	// snapshotCommitBytes cuts a Debezium snapshot, which is no transaction, into commits.
	snapshotCommitBytes = 4 << 20
	// Past handOverBytes, a transaction's changes go on to the table's Txn, which can put them on disk.
	handOverBytes = 16 << 20
	// changeBytes is about what a change takes beside its images.
	changeBytes = 200
)

// A transaction is the one being read.
type transaction struct {
	line       int // where it starts; 0 if none is open
	id         []byte
	lsn        uint64
	time       time.Time
	events     int
	bytes      int // of its images
	handedOver int // its size in memory at the last hand-over
	targets    []*target
	txn        *table.Txn // nil until changes are handed over
}

func (l *loader) start(e *event) {
	if e.hasPlace() {
		l.placed = true
		if l.framed {
			l.chain.restart()
		}
	}
	l.open.line = l.lines.number
	l.open.id = append(l.open.id[:0], e.group()...)
	l.open.lsn = e.lsn
	l.open.time = e.time
}

func (l *loader) add(ctx context.Context, e *event) error {
	t, err := l.target(ctx, e)
	if err != nil {
		return err
	}
	if t.pending == nil {
		t.pending = &pending{record: t.record, rowsKey: t.record.Key}
		l.open.targets = append(l.open.targets, t)
	}
	l.open.events++
	l.open.bytes += e.before.objectBytes() + e.after.objectBytes()
	if l.open.lsn == 0 {
		l.chain.add(e)
	}
	if err := t.add(e); err != nil {
		return t.describe(err)
	}
	// Without an LSN, only a framed transaction's end tells whether it is held.
	if l.open.bytes+l.open.events*changeBytes-l.open.handedOver < handOverBytes || l.framed && l.open.lsn == 0 {
		return nil
	}
	if err := l.handOver(ctx); err != nil || l.framed {
		return err
	}
	for _, t := range l.open.targets {
		if err := t.storeMarksEarly(); err != nil {
			return t.describe(err)
		}
	}
	return nil
}

// handOver applies the changes so far to the Txn.
func (l *loader) handOver(ctx context.Context) error {
	for _, t := range l.open.targets {
		if err := t.handOver(ctx); err != nil {
			return t.describe(err)
		}
	}
	l.open.handedOver = l.open.bytes + l.open.events*changeBytes
	l.arena.reset()
	return nil
}

// txn returns the open transaction's Txn. It begins late, since it keeps exports waiting.
func (l *loader) txn() (*table.Txn, error) {
	var err error
	if l.open.txn == nil {
		l.open.txn, err = l.store.Begin()
	}
	return l.open.txn, err
}

// commit stores the open transaction, if there is one, in all its tables or in none.
func (l *loader) commit(ctx context.Context) error {
	if err := l.handOver(ctx); err != nil {
		return err
	}
	var own lsm.Batch
	for _, t := range l.open.targets {
		if err := t.seal(&own); err != nil {
			return t.describe(err)
		}
	}
	if l.open.txn != nil {
		if err := l.open.txn.Commit(table.Commit{Time: l.open.time, Own: &own}); err != nil {
			return err
		}
	}
	for _, t := range l.open.targets {
		t.noteCommit()
	}
	l.discard()
	return nil
}

// discard forgets the open transaction but for its id.
func (l *loader) discard() {
	if l.open.txn != nil {
		_ = l.open.txn.Close() // Its changes are stored or unwanted.
	}
	for _, t := range l.open.targets {
		if t.pending != nil && t.pending.rows > 0 {
			t.indexes = nil // They hold changes that were not stored.
		}
		t.pending = nil
	}
	l.open = transaction{id: l.open.id, targets: l.open.targets[:0]}
	l.arena.reset()
}

// witness tells two servers' transactions at one LSN apart: by their time, or else their content.
func (tx *transaction) witness(content uint32) []byte {
	if tx.time.IsZero() {
		return binary.BigEndian.AppendUint32([]byte{'c'}, content)
	}
	return binary.BigEndian.AppendUint32([]byte{'t'}, uint32(tx.time.UnixMicro()))
}
