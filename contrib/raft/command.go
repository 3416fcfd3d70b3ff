package tidemarkraft

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/hashicorp/raft"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/table"
)

// Append stores a commit on every node, and returns its version once a majority has it on disk.
// r must be the leader and run an FSM; timeout is that of its Apply.
//
// A version of 0 means the next. To retry safely after an error that leaves the outcome open, such
// as raft.ErrLeadershipLost, name the version: the same rows again add nothing. A version beyond
// the next gives binlog.ErrMissingVersion.
func Append(r *raft.Raft, c binlog.Commit, timeout time.Duration) (version uint64, err error) {
	if c.Time.IsZero() {
		c.Time = time.Now() // Here, so that all nodes store the same.
	}
	return submit(r, command{kind: appendKind, Commit: c}, timeout)
}

// MarkDeleted adds rows to the delete vector of a version on every node. See Append.
func MarkDeleted(r *raft.Raft, version uint64, rows []uint32, timeout time.Duration) error {
	_, err := submit(r, command{kind: markKind, Commit: binlog.Commit{Version: version, Deleted: rows}}, timeout)
	return err
}

// Write is table.Table.Write on every node, for a cluster whose FSMs come from NewTableFSM. See Append.
//
// A version of 0 means the next. Any other must be the next, or nothing is written: a lower one gives
// binlog.ErrConflict. So a write that names its version can be retried, and never takes effect twice.
func Write(r *raft.Raft, version uint64, writes []table.Write, timeout time.Duration) (uint64, error) {
	return submit(r, command{writeKind, binlog.Commit{Version: version, Time: time.Now()}, writes}, timeout)
}

// Expire makes every node forget the versions below version, which may be the next at most. See
// Append.
func Expire(r *raft.Raft, version uint64, timeout time.Duration) error {
	_, err := submit(r, command{kind: expireKind, Commit: binlog.Commit{Version: version}}, timeout)
	return err
}

// An outcome is what FSM.Apply returns.
type outcome struct {
	version uint64
	err     error
}

func submit(r *raft.Raft, c command, timeout time.Duration) (uint64, error) {
	// An entry that the log store refuses would cost the leader its office.
	if size := c.maxBytes(); size > maxCommandBytes {
		return 0, fmt.Errorf("%w: a replicated commit may have %d bytes, not %d", lsm.ErrTooLarge, maxCommandBytes, size)
	}
	future := r.Apply(c.encode(), timeout)
	if err := future.Error(); err != nil {
		return 0, err
	}
	result, ok := future.Response().(outcome)
	if !ok {
		return 0, errors.New("the Raft node does not run a tidemarkraft.FSM")
	}
	return result.version, result.err
}

const maxCommandBytes = lsm.MaxValueBytes - 1<<10

type commandKind byte

const (
	appendKind commandKind = iota + 1
	markKind
	expireKind
	writeKind
)

// The flags of a table's write.
const (
	deleteFlag = 1 << iota
	patchFlag
)

// A command is the data of a Raft entry. Each kind uses the fields of the commit that it needs.
type command struct {
	kind commandKind
	binlog.Commit
	writes []table.Write
}

func (c command) maxBytes() int64 {
	const lengthBytes, fixedBytes = binary.MaxVarintLen32, 64
	size := fixedBytes + int64(len(c.Origin)) + lengthBytes*int64(len(c.Deleted))
	for _, row := range c.Rows {
		size += 1 + 3*lengthBytes + int64(len(row.Key)) + int64(len(row.Before)) + int64(len(row.After))
	}
	for _, w := range c.writes {
		size += 1 + 2*lengthBytes + int64(len(w.Key)) + int64(len(w.Value))
	}
	return size
}

func (c command) encode() []byte {
	data := binary.AppendUvarint(append(make([]byte, 0, c.maxBytes()), formatVersion, byte(c.kind)), c.Version)
	if c.kind == expireKind {
		return data
	}
	if c.kind == writeKind {
		return appendWrites(appendTime(data, c.Time), c.writes)
	}
	data = binary.AppendUvarint(data, uint64(len(c.Deleted)))
	for _, row := range c.Deleted {
		data = binary.AppendUvarint(data, uint64(row))
	}
	if c.kind == markKind {
		return data
	}
	data = binary.AppendUvarint(appendNullable(appendTime(data, c.Time), c.Origin), uint64(len(c.Rows)))
	for _, row := range c.Rows {
		data = appendNullable(appendNullable(appendNullable(append(data, byte(row.Op)), row.Key), row.Before), row.After)
	}
	return data
}

func decodeCommand(data []byte) (command, error) {
	d, err := openRecord(data)
	if err != nil {
		return command{}, err
	}
	c := command{kind: commandKind(d.Byte()), Commit: binlog.Commit{Version: d.Uvarint()}}
	switch c.kind {
	case appendKind:
		c.Deleted = readDeleteVector(&d)
		c.Time = readTime(&d)
		c.Origin = readNullable(&d)
		c.Rows = make([]binlog.Row, readCount(&d, 4))
		for i := range c.Rows {
			c.Rows[i] = binlog.Row{Op: binlog.Op(d.Byte()), Key: readNullable(&d), Before: readNullable(&d), After: readNullable(&d)}
		}
	case markKind:
		c.Deleted = readDeleteVector(&d)
	case writeKind:
		c.Time = readTime(&d)
		c.writes = readWrites(&d)
	case expireKind:
	default:
		return command{}, errMalformed
	}
	if !d.Done() {
		return command{}, errMalformed
	}
	return c, nil
}

func appendWrites(dst []byte, writes []table.Write) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(writes)))
	for _, w := range writes {
		var flags byte
		if w.Delete {
			flags |= deleteFlag
		}
		if w.Patch {
			flags |= patchFlag
		}
		dst = appendNullable(appendNullable(append(dst, flags), w.Key), w.Value)
	}
	return dst
}

func readWrites(d *base.Decoder) []table.Write {
	writes := make([]table.Write, readCount(d, 3))
	for i := range writes {
		flags := d.Byte()
		d.Require(flags <= deleteFlag|patchFlag)
		writes[i] = table.Write{Key: readNullable(d), Value: readNullable(d), Delete: flags&deleteFlag != 0, Patch: flags&patchFlag != 0}
	}
	return writes
}

func readDeleteVector(d *base.Decoder) []uint32 {
	rows := make([]uint32, d.Count())
	for i := range rows {
		rows[i] = uint32(d.UvarintUpTo(math.MaxUint32))
	}
	return rows
}
