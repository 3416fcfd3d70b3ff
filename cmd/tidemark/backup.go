package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tidemark/tidemark/cmd/tidemark/internal/stores"
	"github.com/tidemark/tidemark/vfs"
)

func backupCommand() command {
	return command{
		name:    "backup",
		args:    "DB NEW_DIR",
		summary: "copy a database into a new folder",
		details: `The copy is a database of its own: to restore it, use it. On the same file system its sstables
are hard links, which take no room but also share any damage. Copy to another disk for safety.`,
		example: "tidemark backup index.db index.backup",
		json:    true,
		setup:   withoutFlags(backUp),
	}
}

func backUp(ctx context.Context, c *console, args []string) error {
	to := args[1]
	return withAnyKind(c, args[0], readOnly.until(ctx), func(k *stores.Kind, db stores.Database) error {
		progress := c.startProgress("copying", 0)
		err := fillNewFolder(to, args[0], func() error { return db.Checkpoint(to) })
		progress.stop()
		if err != nil {
			return err
		}
		result := contentsOf(k, db.Metrics())
		return c.result(result, "Backed up %s to %s: %v.\n", escapeControls(args[0]), escapeControls(to), result)
	})
}

// fillNewFolder calls fill once dir is an empty folder outside source. If fill fails, it must leave
// the folder empty, and one that was made for it is removed.
func fillNewFolder(dir, source string, fill func() error) error {
	parent := filepath.Dir(filepath.Clean(dir))
	switch {
	case dir == "":
		return usagef("NEW_DIR is empty")
	case samePath(parent, source):
		return usagef("NEW_DIR must be outside the database")
	}
	err := os.Mkdir(dir, 0o777)
	if errors.Is(err, fs.ErrExist) {
		if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
			return fmt.Errorf("%s already exists; give a new name, or an empty folder", dir)
		}
		return fill()
	} else if err != nil {
		return describePathError(parent, err)
	}
	if err := fill(); err != nil {
		_ = os.Remove(dir) // The failure to fill it says more.
		return err
	}
	return vfs.OS{}.SyncDir(parent)
}

// interruptibleFS ends work that takes no context, by refusing it the next file.
type interruptibleFS struct {
	vfs.OS
	ctx context.Context
}

func (f interruptibleFS) Create(name string) (vfs.File, error) {
	if err := f.ctx.Err(); err != nil {
		return nil, err
	}
	return f.OS.Create(name)
}
