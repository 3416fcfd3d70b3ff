package files

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/vfs"
)

// Resolve returns a path that means one directory for good: also when a file's name is joined to it,
// which cleans it, and on the real disk when the process changes its working directory.
func Resolve(fsys vfs.FS, dir string) (string, error) {
	if dir == "" {
		return "", base.Invalid("the path is empty")
	}
	if isSystem(fsys) || !filepath.IsAbs(dir) && wrapsSystem(fsys) {
		return absolute(dir)
	}
	return filepath.Clean(dir), nil
}

func isSystem(fsys vfs.FS) bool {
	switch fsys := fsys.(type) {
	case *Held:
		return isSystem(fsys.FS)
	case vfs.OS, *vfs.OS:
		return true
	}
	return false
}

// wrapsSystem reports whether the working directory of fsys is that of the process, by both of its names.
func wrapsSystem(fsys vfs.FS) bool {
	working, err := syscall.Getwd()
	if err != nil {
		return false
	}
	relative, err := fsys.Stat(".")
	if err != nil || !os.SameFile(relative, relative) { // Only the system's own descriptions compare equal.
		return false
	}
	named, err := fsys.Stat(working)
	return err == nil && os.SameFile(relative, named)
}

// absolute is [filepath.Abs], but takes ".." after a symbolic link as the system does.
func absolute(path string) (string, error) {
	if at := strings.LastIndex(filepath.ToSlash(path)+"/", "/../"); at >= 0 {
		end := at + len("/..")
		if head, err := filepath.EvalSymlinks(path[:end]); err == nil {
			path = filepath.Join(head, path[end:])
		}
	}
	path = filepath.Clean(path)
	if !strings.HasPrefix(path, "..") {
		return filepath.Abs(path)
	}
	working, err := syscall.Getwd() // Abs would start from $PWD, which may hold links.
	return filepath.Join(working, path), err
}
