package tidemarkraft

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/table"
)

const originMagic = "TRO"

var errApplied = errors.New("the binlog already holds a later Raft entry; was Raft's own store reset?")

// An FSM is a raft.FSM that applies Raft's entries to a binlog or a table. Nothing else may write
// there. It need not be synced: what a power cut takes from it, Raft applies again.
type FSM struct {
	log   *binlog.Log
	table *table.Table // nil for a plain log
	store *table.Store
	// applied is the Raft index of the newest commit, which has it in its origin. After a restart Raft
	// repeats entries; the later ones add no version, so they do the same again.
	applied uint64
	origin  []byte
	failure atomic.Pointer[error]
}

var _ raft.FSM = (*FSM)(nil)

// NewFSM returns an FSM for a log that is new or that an FSM has written.
func NewFSM(log *binlog.Log) (*FSM, error) {
	f := &FSM{log: log}
	if err := f.readApplied(); err != nil {
		return nil, err
	}
	return f, nil
}

// NewTableFSM returns an FSM for the store's table of that name, which is new or was written by an FSM.
// Every node must open its store with the same table.Options, and with callbacks that depend on their
// arguments alone.
func NewTableFSM(store *table.Store, name string) (*FSM, error) {
	t, err := store.Table(name)
	if err != nil {
		return nil, err
	}
	f := &FSM{log: t.Log(), table: t, store: store}
	if err := f.readApplied(); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *FSM) readApplied() error {
	origin, err := f.log.Origin(0)
	if err != nil || len(origin) == 0 && len(f.log.Versions()) == 0 {
		return err
	}
	rest, ours := bytes.CutPrefix(origin, []byte(originMagic))
	if !ours {
		return fmt.Errorf("%w: log %q has commits that did not come through Raft", lsm.ErrIncompatible, f.log.Name())
	}
	d, err := openRecord(rest)
	if err != nil {
		return err
	}
	f.applied = d.Uint64()
	if d.Failed {
		return errMalformed
	}
	return nil
}

// Err returns what stopped the FSM, or nil. One that cannot write its log, or meets a command of a
// newer format, applies nothing more, since it would differ from the other nodes. Watch for this,
// and restart the node once the cause is gone.
func (f *FSM) Err() error {
	if err := f.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Apply carries out an entry from Append, MarkDeleted, Write or Expire.
func (f *FSM) Apply(entry *raft.Log) any {
	if err := f.Err(); err != nil {
		return outcome{err: err}
	}
	if entry.Index <= f.applied {
		return outcome{err: errApplied}
	}
	c, err := decodeCommand(entry.Data)
	if errors.Is(err, errMalformed) {
		return outcome{err: err}
	}
	var version uint64
	if err == nil {
		version, err = f.execute(c, entry.Index)
	}
	if err != nil && !isRefusal(err) {
		err = f.stop(fmt.Errorf("the FSM stopped at Raft entry %d: %w", entry.Index, err))
	}
	return outcome{version, err}
}

func (f *FSM) stop(cause error) error {
	f.failure.Store(&cause)
	return cause
}

func (f *FSM) execute(c command, index uint64) (version uint64, err error) {
	if next := f.log.Next(); c.Version > next {
		return 0, fmt.Errorf("%w: version %d is beyond the next, %d", binlog.ErrMissingVersion, c.Version, next)
	}
	if c.kind == expireKind {
		return 0, f.log.Expire(c.Version)
	}
	if (c.kind == writeKind) != (f.table != nil) {
		return 0, fmt.Errorf("%w: a replicated table takes Write, and a replicated log Append and MarkDeleted", fs.ErrInvalid)
	}
	if c.kind == markKind {
		return 0, f.log.MarkDeleted(c.Version, c.Deleted...)
	}
	f.origin = append(append(f.origin[:0], originMagic...), formatVersion)
	f.origin = binary.BigEndian.AppendUint64(f.origin, index)
	c.Origin = append(f.origin, c.Origin...)
	if c.kind == writeKind {
		return f.write(c)
	}
	return f.log.Append(c.Commit)
}

func (f *FSM) write(c command) (version uint64, err error) {
	if next := f.log.Next(); c.Version != 0 && c.Version != next {
		return 0, fmt.Errorf("%w: version %d is taken, and the next is %d", binlog.ErrConflict, c.Version, next)
	}
	txn, err := f.store.Begin()
	if err != nil {
		return 0, err
	}
	defer txn.Close()
	if err := txn.Write(f.table, c.writes...); err != nil {
		return 0, err
	}
	if err := txn.Commit(table.Commit{Time: c.Time, Origin: c.Origin}); err != nil {
		return 0, err
	}
	return txn.Version(f.table), nil
}

// isRefusal reports whether err is the command's fault, and so the same on every node.
func isRefusal(err error) bool {
	for _, refusal := range []error{binlog.ErrConflict, binlog.ErrExpired, binlog.ErrMissingVersion, lsm.ErrTooLarge, fs.ErrInvalid, table.ErrCallback} {
		if errors.Is(err, refusal) {
			return true
		}
	}
	return false
}
