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
)

const originMagic = "TRO"

var errApplied = errors.New("the binlog already holds a later Raft entry; was Raft's own store reset?")

// An FSM is a raft.FSM that applies Raft's entries to a binlog. Nothing else may append to that
// log. It need not be synced: what a power cut takes from it, Raft applies again.
type FSM struct {
	log *binlog.Log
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

// Apply carries out an entry from Append, MarkDeleted or Expire.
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
	if err == nil {
		c.Version, err = f.execute(c, entry.Index)
	}
	if err != nil && !isRefusal(err) {
		err = fmt.Errorf("the FSM stopped at Raft entry %d: %w", entry.Index, err)
		f.failure.Store(&err)
	}
	return outcome{c.Version, err}
}

func (f *FSM) execute(c command, index uint64) (version uint64, err error) {
	if c.Version != 0 {
		if next := f.nextVersion(); c.Version > next {
			return 0, fmt.Errorf("%w: version %d is beyond the next, %d", binlog.ErrMissingVersion, c.Version, next)
		}
	}
	switch c.kind {
	case markKind:
		return 0, f.log.MarkDeleted(c.Version, c.Deleted...)
	case expireKind:
		return 0, f.log.Expire(c.Version)
	default:
		f.origin = binary.BigEndian.AppendUint64(append(append(f.origin[:0], originMagic...), formatVersion), index)
		c.Origin = append(f.origin, c.Origin...)
		return f.log.Append(c.Commit)
	}
}

func (f *FSM) nextVersion() uint64 {
	if held := f.log.Versions(); len(held) > 0 {
		return held[len(held)-1].Last + 1
	}
	return f.log.Floor()
}

// isRefusal reports whether err is the command's fault, and so the same on every node.
func isRefusal(err error) bool {
	for _, refusal := range []error{binlog.ErrConflict, binlog.ErrExpired, binlog.ErrMissingVersion, lsm.ErrTooLarge, fs.ErrInvalid} {
		if errors.Is(err, refusal) {
			return true
		}
	}
	return false
}
