package base

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/tidemark/tidemark/vfs"
)

// Listing is the numbers of a directory's files by type, ascending.
type Listing map[FileType][]uint64

// List returns the numbered files in dir.
func List(fsys vfs.FS, dir string) (Listing, error) {
	names, err := fsys.List(dir)
	if err != nil {
		return nil, err
	}
	listing := Listing{}
	for _, name := range names {
		if t, number, ok := ParseFileName(name); ok {
			listing[t] = append(listing[t], number)
		}
	}
	for _, numbers := range listing {
		slices.Sort(numbers)
	}
	return listing, nil
}

// Highest returns the highest number in use, or 0.
func (l Listing) Highest() (highest uint64) {
	for _, numbers := range l {
		highest = max(highest, numbers[len(numbers)-1])
	}
	return highest
}

// MakeDir makes dir and its missing parents, durably. It also syncs the name of the deepest one that
// exists, since whoever made that may have died before doing so.
func MakeDir(fsys vfs.FS, dir string) error {
	dir = filepath.Clean(dir)
	parent := filepath.Dir(dir)
	_, err := fsys.Stat(dir)
	switch {
	case err == nil:
		return syncForeignDir(fsys, parent)
	case errors.Is(err, fs.ErrNotExist) && parent != dir:
		err = MakeDir(fsys, parent)
		if err == nil {
			err = fsys.Mkdir(dir)
		}
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return SyncDir(fsys, parent)
}

// syncForeignDir passes over a directory that we may not read or change.
func syncForeignDir(fsys vfs.FS, dir string) error {
	err := SyncDir(fsys, dir)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) {
		return nil
	}
	return err
}

// SyncDir makes the names in a directory durable, where the file system has a way to.
func SyncDir(fsys vfs.FS, dir string) error { return UnlessUnsupported(fsys.SyncDir(dir)) }

// UnlessUnsupported drops the error with which some network and FUSE file systems refuse to sync a directory.
func UnlessUnsupported(err error) error {
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EINVAL) {
		return nil
	}
	return err
}

// RemoveFile deletes a file that may be gone already.
func RemoveFile(fsys vfs.FS, path string) error {
	if err := fsys.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// CopyFile writes the first size bytes of a file to a new one, and syncs it.
func CopyFile(fsys vfs.FS, from, to string, size int64) (err error) {
	source, err := fsys.Open(from)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, source.Close()) }()
	target, err := fsys.Create(to)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, target.Close()) }()
	buffer := make([]byte, min(max(size, 1), 1<<20))
	copied, err := io.CopyBuffer(io.NewOffsetWriter(target, 0), io.NewSectionReader(source, 0, size), buffer)
	if err != nil {
		return err
	}
	if copied < size {
		return Corrupt(from, copied, "the file is cut short")
	}
	return target.Sync()
}
