package wal

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/vfs"
)

// A file is padded once it has had minPaddingSyncs, with under maxBytesPerPaddedSync for each.
// Else writing everything twice would cost more than it saves.
const (
	minPaddingSyncs       = 8
	maxBytesPerPaddedSync = 64 << 10
)

// Log writes a chain of files. One goroutine at a time calls Append and Rotate; the other methods
// are safe for concurrent use. After a failed write or fsync, every later one fails too: a retry
// could report success for data that the kernel has dropped.
type Log struct {
	fs     vfs.FS
	dir    string
	salt   uint32
	failed func(error) error

	writer          *Writer
	syncsAtRotate   int64
	written, synced atomic.Uint64
	syncs           atomic.Int64
	failure         atomic.Pointer[error]

	mu       sync.Mutex
	syncDone sync.Cond
	syncing  bool
	segments []segment // Not yet flushed, oldest first.
}

type segment struct {
	number, start uint64
	file          vfs.File
	writer        *Writer
}

// NewLog returns a log that goes on from position end, and has no file until Rotate.
// failed hears of the error that stops the log, and returns the one that callers get.
func NewLog(fsys vfs.FS, dir string, salt uint32, end uint64, failed func(error) error) *Log {
	l := &Log{fs: fsys, dir: dir, salt: salt, failed: failed}
	l.syncDone.L = &l.mu
	l.written.Store(end)
	return l
}

// Written returns the position after the last record.
func (l *Log) Written() uint64 { return l.written.Load() }

// Synced returns the position up to which the log survives power loss.
func (l *Log) Synced() uint64 { return l.synced.Load() }

// Syncs returns how many times the log has been synced.
func (l *Log) Syncs() int64 { return l.syncs.Load() }

func (l *Log) fail(err error) error {
	err = l.failed(err)
	l.failure.CompareAndSwap(nil, &err)
	return err
}

func (l *Log) err() error {
	if err := l.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Append writes a record, and returns the position after it.
func (l *Log) Append(payload []byte) (uint64, error) {
	if err := l.err(); err != nil {
		return 0, err
	}
	if syncs := l.Syncs() - l.syncsAtRotate; syncs >= minPaddingSyncs && l.writer.size < syncs*maxBytesPerPaddedSync {
		if err := l.writer.pad(len(payload)); err != nil {
			return 0, l.fail(err)
		}
	}
	if err := l.writer.Append(payload, l.Synced()); err != nil {
		return 0, l.fail(err)
	}
	l.written.Store(l.writer.Position())
	return l.writer.Position(), nil
}

// Rotate goes on in a new file, and returns its position. It syncs nothing, so writers do not wait.
func (l *Log) Rotate(number uint64) (start uint64, err error) {
	if err := l.err(); err != nil {
		return 0, err
	}
	file, err := l.fs.Create(base.LogFile.Path(l.dir, number))
	if err != nil {
		return 0, err
	}
	start = l.Written()
	writer, err := NewWriter(file, Batches, Header{Salt: l.salt + uint32(number), Start: start})
	if err != nil {
		return 0, l.fail(errors.Join(err, file.Close()))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.writer, l.segments = writer, append(l.segments, segment{number, start, file, writer})
	l.syncsAtRotate = l.Syncs()
	l.written.Store(writer.Position())
	return start, nil
}

// Length returns the length of a file's records, without its padding. It may not run beside Append.
func (l *Log) Length(number uint64) (int64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.segments {
		if s.number == number {
			return int64(min(s.writer.Position(), l.Written()) - s.start), nil // A failed record does not count.
		}
	}
	info, err := l.fs.Stat(base.LogFile.Path(l.dir, number)) // An earlier process wrote it.
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// Trim cuts the padding off the files. It may not run beside Append.
func (l *Log) Trim() (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.segments {
		err = errors.Join(err, s.writer.trim())
	}
	return err
}

// Adopt makes a file that an earlier process wrote durable, for when its records cannot be flushed.
func (l *Log) Adopt(number uint64) error {
	file, err := l.fs.Open(base.LogFile.Path(l.dir, number))
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// SyncTo makes the log durable up to position. Concurrent calls share an fsync.
func (l *Log) SyncTo(position uint64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.syncing && l.Synced() < position {
		l.syncDone.Wait()
	}
	if l.Synced() >= position {
		return nil
	}
	if err := l.err(); err != nil {
		return err
	}
	target, segments := l.Written(), l.segments
	l.syncing = true
	l.mu.Unlock()
	err := l.syncSegments(segments)
	if err != nil {
		err = l.fail(err)
	}
	l.mu.Lock()
	l.syncing = false
	l.syncDone.Broadcast()
	if err == nil {
		l.synced.Store(target)
	}
	return err
}

func (l *Log) syncSegments(segments []segment) error {
	l.syncs.Add(1)
	for i, s := range segments {
		if i+1 < len(segments) && segments[i+1].start <= l.Synced() {
			continue
		}
		if err := s.file.Sync(); err != nil {
			return err
		}
	}
	if segments[len(segments)-1].start >= l.Synced() { // The newest file's name may not be durable yet.
		return l.fs.SyncDir(l.dir)
	}
	return nil
}

// WaitSynced returns once the log is durable up to position, or never will be.
func (l *Log) WaitSynced(ctx context.Context, position uint64) error {
	defer context.AfterFunc(ctx, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.syncDone.Broadcast()
	})()
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.Synced() < position {
		if err := cmp.Or(l.err(), ctx.Err()); err != nil {
			return err
		}
		l.syncDone.Wait()
	}
	return nil
}

// Release closes the files before the one numbered first, whose records are now in tables.
func (l *Log) Release(first uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.awaitSync()
	for l.segments[0].number < first {
		_ = l.segments[0].file.Close() // Its records are durable elsewhere.
		l.segments = slices.Delete(l.segments, 0, 1)
	}
	l.synced.Store(max(l.Synced(), l.segments[0].start))
	l.syncDone.Broadcast()
}

// Close closes the files, and syncs nothing.
func (l *Log) Close() (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.awaitSync()
	l.failure.CompareAndSwap(nil, &base.ErrClosed)
	l.syncDone.Broadcast()
	for _, s := range l.segments {
		err = errors.Join(err, s.file.Close())
	}
	l.segments = nil
	return err
}

func (l *Log) awaitSync() {
	for l.syncing {
		l.syncDone.Wait()
	}
}
