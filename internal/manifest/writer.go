package manifest

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/vfs"
	"github.com/tidemark/tidemark/wal"
)

// File is what a [Writer] needs of its file.
type File interface {
	io.WriterAt
	Truncate(size int64) error
	Sync() error
}

// ErrUndone marks an edit that found the disk full and was cut off again.
var ErrUndone = errors.New("the edit of the manifest was undone")

// Writer appends edits to one manifest. After any error but [ErrUndone], an edit may or may not be on disk.
type Writer struct {
	state   *State
	file    File
	records *wal.Writer
}

// Start writes state to a new file, and syncs that but not its name. Commit keeps state up to date from then on.
func Start(file File, state *State) (*Writer, error) {
	payload, err := new(State).encode(Edit{Header: state.Header, Families: state.Sorted()})
	if err != nil {
		return nil, err
	}
	w := &Writer{state: state, file: file}
	if w.records, err = wal.NewWriter(file, Format, wal.Header{}); err != nil {
		return nil, err
	}
	return w, w.append(payload, 0)
}

// Write makes a manifest that takes no edits, durably.
func Write(fsys vfs.FS, path string, state *State) error {
	file, err := fsys.Create(path)
	if err != nil {
		return err
	}
	_, err = Start(file, state)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return base.SyncDir(fsys, filepath.Dir(path))
}

// Commit makes an edit durable, and then applies it to the state.
func (w *Writer) Commit(edit Edit) error {
	payload, err := w.state.encode(edit)
	if err != nil {
		return err
	}
	if err := w.append(payload, w.records.End()); err != nil {
		return err
	}
	w.state.apply(edit)
	return nil
}

func (w *Writer) append(payload []byte, synced uint64) error {
	before := *w.records
	err := w.records.Append(payload, synced)
	if err == nil {
		return w.file.Sync()
	}
	if !base.IsDiskFull(err) {
		return err
	}
	if cutErr := w.cutTo(before.End()); cutErr != nil {
		return errors.Join(err, cutErr)
	}
	*w.records = before
	return fmt.Errorf("%w: %w", ErrUndone, err)
}

// cutTo drops a part of a record, durably. Else, after a power loss, the end of the next record could complete it.
func (w *Writer) cutTo(size uint64) error {
	if err := w.file.Truncate(int64(size)); err != nil {
		return err
	}
	return w.file.Sync()
}

// Bytes returns the size of the file.
func (w *Writer) Bytes() int64 { return int64(w.records.End()) }
