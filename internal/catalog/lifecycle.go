package catalog

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/manifest"
)

// Start writes the state to a new manifest, so that nothing is ever written after a torn tail. That also
// upgrades a database of an older format.
func (c *Catalog) Start() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.state.Closed = false
	err := c.file.replace(c.state, c.sstables)
	if !base.IsDiskFull(err) || c.file.dir.Err() != nil {
		return err
	}
	// Close may have given the last room to the copy, which an intact manifest can do without.
	c.file.dir.Logger.Warn("the disk is full, so the manifest's copy is given up", "error", err)
	if err := base.RemoveFile(c.file.dir.FS, c.copyPath()); err != nil {
		return err
	}
	return c.file.replace(c.state, c.sstables)
}

// Seal records the WAL's length in a manifest of one record, and leaves a copy for salvage. A closed
// database so has no tail that could be taken for torn, and any damage to it is refused.
func (c *Catalog) Seal() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.state.Closed = true
	c.state.WAL.Synced = c.WAL.Written()
	fsys := c.file.dir.FS
	if err := base.RemoveFile(fsys, c.copyPath()); err != nil {
		return err
	}
	if err := manifest.Write(fsys, c.copyPath(), c.state); err != nil {
		return err
	}
	return c.file.replace(c.state, c.sstables)
}

func (c *Catalog) copyPath() string { return filepath.Join(c.file.dir.Path, base.ManifestCopyName) }

// Bytes returns the size of the manifest that is being written.
func (c *Catalog) Bytes() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.file.writer.Bytes()
}

// Verify reads the manifest from disk, and checks that it describes the state.
func (c *Catalog) Verify() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	dir := c.file.dir
	if !dir.ReadOnly {
		return c.verifyFile(c.file.path)
	}
	_, err := manifest.Load(dir.FS, dir.Path)
	if c.state.Closed {
		err = errors.Join(err, c.verifyFile(c.copyPath()))
	}
	return err
}

func (c *Catalog) verifyFile(path string) error {
	stored, err := manifest.LoadFile(c.file.dir.FS, path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return base.Missing(path)
	case err == nil && c.file.dir.Err() == nil && !stored.Equal(c.state):
		return base.Corrupt(path, 0, "it does not describe the database that is open")
	}
	return err
}

// Close closes the manifest and removes every view. The directory must have stopped removing, or the files
// of those views would be deleted.
func (c *Catalog) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id := range c.state.Families {
		c.views.Remove(id)
	}
	return c.file.close()
}
