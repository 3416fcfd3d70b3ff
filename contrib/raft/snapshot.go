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

// Snapshot pins the log or table as it is. Persist then streams its export, while commits go on.
func (f *FSM) Snapshot() (raft.FSMSnapshot, error) {
	if err := f.Err(); err != nil {
		return nil, err // Raft would drop entries that this node has not applied.
	}
	if f.table != nil {
		export, err := f.table.Export(context.Background(), nil)
		if err != nil {
			return nil, err
		}
		return &snapshot{export: export}, nil
	}
	export, err := f.log.Export(context.Background(), nil)
	if err != nil {
		return nil, err
	}
	// The floor is read after the export began, so it is not below the export's.
	return &snapshot{snapshotHeader(f.log.Floor()), export}, nil
}

type snapshot struct {
	header []byte
	export io.ReadCloser
}

func (s *snapshot) Persist(sink raft.SnapshotSink) error {
	if _, err := io.Copy(sink, io.MultiReader(bytes.NewReader(s.header), s.export)); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (s *snapshot) Release() { _ = s.export.Close() } // Raft has no use for an error here.

// Restore makes the log or table the snapshot's, whatever it held: Raft.Restore may bring another history,
// or an earlier point of this one, and an FSM cannot tell either from a restart. The node keeps its cursors
// and retention. If Restore fails after it has begun to write, the FSM is stopped until one succeeds.
func (f *FSM) Restore(source io.ReadCloser) error {
	var err error
	if f.table != nil {
		err = f.replaceTable(source)
	} else {
		floor, headerErr := readSnapshotHeader(source)
		if headerErr != nil {
			return fmt.Errorf("reading a snapshot: %w", headerErr)
		}
		err = f.replaceLog(source, floor)
	}
	if err != nil {
		return f.stop(fmt.Errorf("the FSM stopped while restoring a snapshot: %w", err))
	}
	// Raft goes on after the snapshot, whose origins may hold the indexes of another cluster.
	f.applied = 0
	f.failure.Store(nil)
	return nil
}

func (f *FSM) replaceLog(export io.Reader, floor uint64) error {
	cursors := f.log.Cursors()
	if err := f.log.Reset(); err != nil {
		return err
	}
	if err := f.setCursors(cursors); err != nil {
		return err
	}
	if _, err := f.log.Clone(context.Background(), logSource{export}); err != nil {
		return err
	}
	return f.log.Expire(floor)
}

func (f *FSM) replaceTable(export io.Reader) error {
	cursors := f.log.Cursors()
	_, err := f.table.Replace(context.Background(), tableSource{export})
	return errors.Join(err, f.setCursors(cursors))
}

func (f *FSM) setCursors(cursors map[string]uint64) error {
	for name, next := range cursors {
		if err := f.log.SetCursor(name, max(next, f.log.Floor())); err != nil {
			return err
		}
	}
	return nil
}

// A logSource gives one export that was made earlier, and so does a tableSource. Raft closes it.
type (
	logSource   struct{ io.Reader }
	tableSource struct{ io.Reader }
)

func (s logSource) Export(context.Context, []binlog.Range) (io.ReadCloser, error) {
	return io.NopCloser(s.Reader), nil
}

func (s tableSource) Export(context.Context, []byte) (io.ReadCloser, error) {
	return io.NopCloser(s.Reader), nil
}
