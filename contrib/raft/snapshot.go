package tidemarkraft

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/hashicorp/raft"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
)

const snapshotMagic = "TRS"

func snapshotHeader(floor uint64) []byte {
	header := binary.BigEndian.AppendUint64(append([]byte(snapshotMagic), formatVersion), floor)
	return binary.BigEndian.AppendUint32(header, crc32.Checksum(header, crc32.MakeTable(crc32.Castagnoli)))
}

func readSnapshotHeader(r io.Reader) (floor uint64, err error) {
	header := snapshotHeader(0)
	if _, err := io.ReadFull(r, header); err != nil {
		return 0, err
	}
	if rest, ours := bytes.CutPrefix(header, []byte(snapshotMagic)); ours {
		d, err := openRecord(rest)
		if err != nil {
			return 0, err
		}
		floor = d.Uint64()
		if bytes.Equal(header, snapshotHeader(floor)) {
			return floor, nil
		}
	}
	return 0, fmt.Errorf("%w: not the start of a binlog's snapshot", lsm.ErrCorrupt)
}

// Snapshot pins the log as it is. Persist then streams its export, while commits go on.
func (f *FSM) Snapshot() (raft.FSMSnapshot, error) {
	if err := f.Err(); err != nil {
		return nil, err // Raft would drop entries that this node has not applied.
	}
	export, err := f.log.Export(context.Background(), nil)
	if err != nil {
		return nil, err
	}
	return &snapshot{f.log.Floor(), export}, nil
}

type snapshot struct {
	floor  uint64 // read after the export began, so not below the export's
	export io.ReadCloser
}

func (s *snapshot) Persist(sink raft.SnapshotSink) error {
	if _, err := io.Copy(sink, io.MultiReader(bytes.NewReader(snapshotHeader(s.floor)), s.export)); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (s *snapshot) Release() { _ = s.export.Close() } // Raft has no use for an error here.

// Restore clones from a snapshot what the log lacks, and takes on its floor. A binlog only grows,
// so nothing is discarded: a snapshot of another history gives binlog.ErrConflict.
func (f *FSM) Restore(source io.ReadCloser) error {
	floor, err := readSnapshotHeader(source)
	if err != nil {
		return fmt.Errorf("reading a snapshot: %w", err)
	}
	// Clone cannot bridge versions that the snapshot has lost. Otherwise the floor waits, so that a
	// snapshot that is refused costs nothing.
	if f.nextVersion() < floor {
		if err := f.log.Expire(floor); err != nil {
			return err
		}
	}
	if _, err := f.log.Clone(context.Background(), streamSource{source}); err != nil {
		return err
	}
	if err := f.log.Expire(floor); err != nil {
		return err
	}
	return f.readApplied()
}

// A streamSource gives one export that was made earlier. Raft closes it.
type streamSource struct{ io.Reader }

func (s streamSource) Export(context.Context, []binlog.Range) (io.ReadCloser, error) {
	return io.NopCloser(s.Reader), nil
}
