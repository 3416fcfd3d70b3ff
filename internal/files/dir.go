// Package files owns a database's directory: its lock, the numbers of its files, the descriptors of those
// being read, and the one deleter. It also knows when the disk's state can no longer be trusted.
package files

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync/atomic"
	"syscall"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/vfs"
)

// maxNumber is never reached by counting, and leaves room to count on.
const maxNumber = 1 << 62

// Options configure a [Dir].
type Options struct {
	FS           vfs.FS
	Logger       *slog.Logger
	MaxOpenFiles int
	// ReadOnly shares the lock, and makes and deletes nothing.
	ReadOnly bool
	// MustExist keeps the directory from being made.
	MustExist bool
}

// Dir is an open directory. It is safe for concurrent use.
type Dir struct {
	Options
	Path string
	// Found is what the directory held at Open.
	Found base.Listing

	Descriptors *Descriptors
	Reserve     Reserve

	lock       io.Closer
	lastNumber atomic.Uint64
	shared     sharedFiles
	deleter

	failure atomic.Pointer[error]
	failed  chan struct{}
	errors  atomic.Int64
}

// Open locks and lists a directory, which it makes unless it is ReadOnly.
func Open(path string, opts Options) (*Dir, error) {
	path, err := Resolve(opts.FS, path)
	if err != nil {
		return nil, err
	}
	d := &Dir{Options: opts, Path: path, Descriptors: NewDescriptors(opts.FS, opts.MaxOpenFiles), failed: make(chan struct{})}
	d.Reserve.dir = d
	d.dir = d
	d.progress.L = &d.mu
	d.shared.files = map[uint64]*Shared{}
	if opts.MustExist {
		if _, err := opts.FS.Stat(path); err != nil {
			return nil, err
		}
	}
	if !opts.ReadOnly {
		if err := base.MakeDir(opts.FS, path); err != nil {
			return nil, err
		}
	}
	if d.lock, err = opts.FS.Lock(path, opts.ReadOnly); err != nil {
		return nil, err
	}
	if err := d.list(); err != nil {
		return nil, errors.Join(err, d.lock.Close())
	}
	return d, nil
}

// list refuses a stray file after whose number new files would get names that no Open recognises.
func (d *Dir) list() (err error) {
	if d.Found, err = base.List(d.FS, d.Path); err != nil {
		return err
	}
	for fileType, numbers := range d.Found {
		if highest := numbers[len(numbers)-1]; highest > maxNumber {
			return base.Corrupt(d.PathOf(fileType, highest), 0, "its number is too high to be the database's; move it away")
		}
	}
	d.lastNumber.Store(d.Found.Highest())
	return nil
}

// NewNumber returns a number that no file or sstable has.
func (d *Dir) NewNumber() uint64 { return d.lastNumber.Add(1) }

// SkipNumbers keeps NewNumber above highest. It is called before the directory is shared.
func (d *Dir) SkipNumbers(highest uint64) { d.lastNumber.Store(max(d.lastNumber.Load(), highest)) }

// PathOf returns where a numbered file is.
func (d *Dir) PathOf(t base.FileType, number uint64) string { return t.Path(d.Path, number) }

// Create makes a file. If descriptors are short, it first gives some of its own back.
func (d *Dir) Create(path string) (vfs.File, error) {
	file, err := d.FS.Create(path)
	if d.Descriptors.Yield(err) {
		return d.FS.Create(path)
	}
	return file, err
}

// Sync makes the names of new files durable. A failure stops all writing, unless the sync never began
// for want of a descriptor.
func (d *Dir) Sync() error {
	err := d.syncDir()
	if d.Descriptors.Yield(err) {
		err = d.syncDir()
	}
	if err != nil && !LacksDescriptors(err) {
		return d.Fail(err)
	}
	return err
}

func (d *Dir) syncDir() error {
	// The system's lock keeps the directory open. A file system that wraps it must still see the call.
	if held, ok := d.lock.(interface{ SyncDir() error }); ok && isSystem(d.FS) {
		return base.UnlessUnsupported(held.SyncDir())
	}
	return base.SyncDir(d.FS, d.Path)
}

// LacksDescriptors reports whether err says that the process or the system has too many open files.
func LacksDescriptors(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// Fail stops all writing and deleting until the next Open, since what is on disk is no longer known.
// It returns the error that writers get.
func (d *Dir) Fail(cause error) error {
	err := fmt.Errorf("the database takes no more writes until it is reopened: %w", cause)
	if d.failure.CompareAndSwap(nil, &err) {
		d.errors.Add(1)
		d.Logger.Error("writes stopped", "error", cause)
		close(d.failed)
	}
	return d.Err()
}

// Err returns what Fail returned, or nil.
func (d *Dir) Err() error {
	if err := d.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Failed is closed by Fail.
func (d *Dir) Failed() <-chan struct{} { return d.failed }

// Report counts and logs the failure of work that no caller waits for.
func (d *Dir) Report(work string, err error) {
	d.errors.Add(1)
	d.Logger.Error("background work failed", "work", work, "error", err)
	d.Descriptors.Yield(err)
}

// Errors returns how many failures were reported.
func (d *Dir) Errors() int64 { return d.errors.Load() }

// Close ends all reading and deleting, and unlocks the directory.
func (d *Dir) Close() error {
	d.Descriptors.Close()
	d.Reserve.close()
	d.StopRemoving()
	return d.lock.Close()
}
