package files

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/vfs"
)

// Held is a file system in which one directory stands still while another process writes it. That
// directory lists only the files that were added, at the sizes that they had then. Those that are held
// open can be read after their deletion. It is safe for concurrent use once all have been added.
type Held struct {
	vfs.FS
	dir   string
	infos map[string]fs.FileInfo
	open  map[string]vfs.File
}

// NewHeld returns fsys with dir empty.
func NewHeld(fsys vfs.FS, dir string) *Held {
	return &Held{FS: fsys, dir: dir, infos: map[string]fs.FileInfo{}, open: map[string]vfs.File{}}
}

// Note adds a file without opening it. If it vanishes, Open gives ErrTryAgain.
func (h *Held) Note(path string) error {
	info, err := h.FS.Stat(path)
	if err != nil {
		return base.MissingIfAbsent(path, err)
	}
	h.infos[path] = info
	return nil
}

// Hold adds a file, and keeps it open.
func (h *Held) Hold(path string) error {
	if err := h.Note(path); err != nil {
		return err
	}
	file, err := h.FS.Open(path)
	if err != nil {
		delete(h.infos, path)
		return base.MissingIfAbsent(path, err)
	}
	h.open[path] = file
	return nil
}

// Len returns the number of files that are held open.
func (h *Held) Len() int { return len(h.open) }

// Cut lowers the size that Stat gives for a file which was added.
func (h *Held) Cut(path string, size int64) {
	info := h.infos[path]
	h.infos[path] = cutInfo{info, min(size, info.Size())}
}

type cutInfo struct {
	fs.FileInfo
	size int64
}

func (i cutInfo) Size() int64 { return i.size }

// Stat implements [vfs.FS].
func (h *Held) Stat(path string) (fs.FileInfo, error) {
	if info := h.infos[path]; info != nil {
		return info, nil
	}
	return h.FS.Stat(path)
}

// Open implements [vfs.FS].
func (h *Held) Open(path string) (vfs.File, error) {
	if file := h.open[path]; file != nil {
		return borrowedFile{file}, nil
	}
	file, err := h.FS.Open(path)
	if err == nil && h.infos[path] != nil {
		if err = h.checkSame(path, path); err != nil {
			_ = file.Close() // Nothing was written through it.
			file = nil
		}
	}
	if errors.Is(err, fs.ErrNotExist) && h.infos[path] != nil {
		return nil, fmt.Errorf("the writer has deleted %s, which there was no descriptor to keep; %w", path, base.ErrTryAgain)
	}
	return file, err
}

// Link implements [vfs.FS]. It fails for a file that was added and has since been replaced.
func (h *Held) Link(from, to string) error {
	if err := h.FS.Link(from, to); err != nil || h.infos[from] == nil {
		return err
	}
	if err := h.checkSame(from, to); err != nil {
		return errors.Join(err, h.Remove(to))
	}
	return nil
}

// checkSame gives fs.ErrNotExist unless the file now at path is the one that was added. A writer that
// restarts after a crash can use the number of a deleted file again.
func (h *Held) checkSame(added, path string) error {
	now, err := h.FS.Stat(path)
	if err != nil {
		return err
	}
	if then := h.infos[added]; now.Size() != then.Size() || !now.ModTime().Equal(then.ModTime()) {
		return fs.ErrNotExist
	}
	return nil
}

type borrowedFile struct{ vfs.File }

func (borrowedFile) Close() error { return nil }

// List implements [vfs.FS].
func (h *Held) List(dir string) ([]string, error) {
	if dir != h.dir {
		return h.FS.List(dir)
	}
	names := slices.Sorted(maps.Keys(h.infos))
	for i, path := range names {
		names[i] = filepath.Base(path)
	}
	return names, nil
}

// Lock implements [vfs.FS], and takes no lock.
func (h *Held) Lock(string, bool) (io.Closer, error) { return borrowedFile{}, nil }

// Sync makes the manifests and the WAL durable, with their names. The writer has synced the sstables.
func (h *Held) Sync() error {
	for path, file := range h.open {
		if filepath.Ext(path) == string(base.SSTableFile) {
			continue
		}
		if err := file.Sync(); err != nil {
			return err
		}
	}
	return base.SyncDir(h.FS, h.dir)
}

// Close closes the files.
func (h *Held) Close() {
	for _, file := range h.open {
		_ = file.Close() // Nothing was written through it.
	}
}
