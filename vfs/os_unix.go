//go:build unix

package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

func openForReading(name string) (File, error) { return asFile(os.Open(name)) }

// SyncDir implements [FS].
func (OS) SyncDir(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// Lock implements [FS] with flock on the directory. NFS does not show that lock to other hosts, so a
// writer also locks a file named LOCK, which is there only while it is needed.
func (OS) Lock(dir string, shared bool) (io.Closer, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	l := &dirLock{dir: file}
	err = flock(file, shared)
	if err == nil {
		err = l.lockFile(filepath.Join(dir, "LOCK"), shared)
	}
	if err != nil {
		return nil, errors.Join(&fs.PathError{Op: "lock", Path: dir, Err: err}, l.Close())
	}
	return l, nil
}

type dirLock struct {
	dir, file *os.File // file may be nil.
	madeFile  bool
}

// lockFile does without a file that cannot be opened or made, as on a full disk, which must still open.
func (l *dirLock) lockFile(path string, shared bool) error {
	var made bool
	if shared {
		l.file, _ = os.Open(path)
	} else {
		l.file, _ = os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666)
		made = l.file != nil
		if !made {
			l.file, _ = os.OpenFile(path, os.O_RDWR, 0)
		}
	}
	if l.file == nil {
		return nil
	}
	if err := flock(l.file, shared); err != nil {
		return err
	}
	// The last holder may have removed the file since it was opened, and the next may have made another.
	held, _ := l.file.Stat()
	if named, _ := os.Stat(path); !shared && !os.SameFile(held, named) {
		return ErrLocked
	}
	l.madeFile = made
	return nil
}

func flock(file *os.File, shared bool) error {
	how := syscall.LOCK_EX
	if shared {
		how = syscall.LOCK_SH
	}
	err := syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return ErrLocked
	}
	return err
}

// SyncDir syncs the locked directory, and so needs no new descriptor.
func (l *dirLock) SyncDir() error { return l.dir.Sync() }

// Close unlocks first: a child process between fork and exec shares the descriptors, and would keep the locks.
func (l *dirLock) Close() (err error) {
	if l.madeFile {
		_ = os.Remove(l.file.Name()) // One that stays does no harm.
		l.madeFile = false
	}
	for _, file := range []*os.File{l.file, l.dir} {
		if file != nil {
			err = errors.Join(err, syscall.Flock(int(file.Fd()), syscall.LOCK_UN), file.Close())
		}
	}
	return err
}
