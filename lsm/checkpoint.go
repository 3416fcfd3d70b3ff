package lsm

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/files"
	"github.com/tidemark/tidemark/internal/manifest"
	"github.com/tidemark/tidemark/internal/runs"
	"github.com/tidemark/tidemark/internal/walchain"
	"github.com/tidemark/tidemark/vfs"
)

// Checkpoint makes a durable copy of the database in dir, which must be absent or empty. The copy
// holds every earlier write and opens on its own. Sstables are hard links where the file system allows.
func (db *DB) Checkpoint(dir string) error {
	if err := db.life.Enter(); err != nil {
		return err
	}
	defer db.life.Leave()
	c := checkpoint{db: db, fs: db.opts.FS}
	if err := c.make(dir); err != nil {
		return fmt.Errorf("checkpoint to %s: %w", dir, err)
	}
	return nil
}

// checkpoint is a copy in the making.
type checkpoint struct {
	db   *DB
	fs   vfs.FS
	dir  string
	made []string // Each path is added before its file is made.

	state  *manifest.State
	pinned *runs.Pinned
}

func (c *checkpoint) make(dir string) (err error) {
	c.dir, err = files.Resolve(c.fs, dir)
	if err != nil {
		return err
	}
	names, err := c.fs.List(c.dir)
	isNew := errors.Is(err, fs.ErrNotExist)
	switch {
	case len(names) > 0:
		return fmt.Errorf("the directory is not empty: %w", fs.ErrExist)
	case err != nil && !isNew:
		return err
	}
	if err := base.MakeDir(c.fs, c.dir); err != nil {
		return err
	}
	err = c.copyAll()
	if err == nil {
		return nil
	}
	if errors.Is(err, fs.ErrExist) && len(c.made) > 0 {
		c.made = c.made[:len(c.made)-1] // Someone else got to that name first.
	}
	for _, path := range slices.Backward(c.made) { // The manifest goes first, so that what is left never opens.
		_ = c.fs.Remove(path) // The first error is the one to report.
	}
	if isNew {
		_ = c.fs.Remove(c.dir)
	}
	return err
}

// copyAll writes the manifest last, so a copy that is cut short is refused by Open.
func (c *checkpoint) copyAll() error {
	err := c.db.flusher.withLock(c.db.life.Context(), c.copyWAL)
	if c.pinned != nil {
		defer c.pinned.Unref()
	}
	if err != nil {
		return err
	}
	sizes := c.state.Files()
	for _, number := range slices.Sorted(maps.Keys(sizes)) {
		from, to := c.db.library.Path(number), c.newPath(base.SSTableFile, number)
		if err := c.fs.Link(from, to); err == nil {
			continue
		}
		if err := base.CopyFile(c.fs, from, to, sizes[number]); err != nil {
			return err
		}
	}
	if err := base.SyncDir(c.fs, c.dir); err != nil {
		return err
	}
	return manifest.Write(c.fs, c.newPath(base.ManifestFile, c.db.dir.NewNumber()), c.state)
}

func (c *checkpoint) newPath(t base.FileType, number uint64) string {
	path := filepath.Join(c.dir, t.Name(number))
	c.made = append(c.made, path)
	return path
}

// copyWAL pins the state, and copies the WAL as far as it was written at that moment.
func (c *checkpoint) copyWAL() error {
	db := c.db
	var extents []walchain.Extent
	db.catalog.Inspect(func(state *manifest.State) {
		c.state = &manifest.State{Header: state.Header, Families: maps.Clone(state.Families)}
		c.state.Closed = false
		c.pinned = db.library.Pin(state.Runs())
		extents, c.state.WAL.Synced = db.wal.Extents()
	})
	for _, extent := range extents {
		from := db.dir.PathOf(base.WALFile, extent.Number)
		if extent.Bytes < 0 {
			info, err := c.fs.Stat(from)
			if err != nil {
				return err
			}
			extent.Bytes = info.Size()
		}
		if err := base.CopyFile(c.fs, from, c.newPath(base.WALFile, extent.Number), extent.Bytes); err != nil {
			return err
		}
	}
	// A sync that fails may lose pages while they are copied. The cause is then that failure, and not damage.
	err := verifyWAL(c.fs, c.dir, walchain.Anchor(c.state.WAL), extents, c.state.WAL.Synced)
	if errors.Is(err, ErrCorrupt) && !db.opts.ReadOnly {
		if syncErr := db.wal.Sync(); syncErr != nil {
			return syncErr
		}
	}
	return err
}
