package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tidemark/tidemark/cmd/tidemark/internal/stores"
	"github.com/tidemark/tidemark/vfs"
)

func binlogExportCommand() command {
	return command{
		name:    "binlog export",
		args:    "DB LOG FILE",
		summary: "write a snapshot of one log to a new file",
		details: "The file is checksummed, and gets its name only once it is whole. 'binlog clone' restores it.",
		example: "tidemark binlog export changes.db public.items items.export",
		json:    true,
		setup: func(flags *flag.FlagSet) action {
			withRows := flags.Bool("rows", false, "export the table: its rows too, which outlive the log's retention")
			return func(ctx context.Context, c *console, args []string) error { return exportLog(ctx, c, args, *withRows) }
		},
	}
}

func exportLog(ctx context.Context, c *console, args []string, withRows bool) error {
	path := args[2]
	if path == "-" {
		return usagef("FILE must be a file's name: an export cannot go to standard output")
	}
	if samePath(filepath.Dir(path), args[0]) {
		return usagef("FILE must be outside the database")
	}
	if err := checkNewPath(path); err != nil {
		return err
	}
	return withLogStore(c, args[0], readOnly, func(store *stores.LogStore) error {
		log, err := existingLog(store.Store, args[1])
		if err != nil {
			return err
		}
		if !withRows && store.Tables != nil && log.Floor() > 1 {
			c.warnf("the log's first versions have expired, so the export cannot restore every row; see --rows")
		}
		stream, err := store.Export(ctx, log, withRows)
		if err != nil {
			return err
		}
		defer stream.Close()
		progress := c.startProgress("exporting", 0)
		defer progress.stop()
		for _, rowset := range log.Rowsets() {
			progress.total.Add(rowset.Bytes)
		}
		if err := writeWholeFile(path, io.TeeReader(stream, progress)); err != nil {
			return err
		}
		result := struct {
			logJSON
			Bytes int64 `json:"bytes"`
		}{describeLog(log), progress.done.Load()}
		return c.result(result, "Exported versions %s of %s to %s (%s).\n",
			formatVersions(log.Versions()), escape(log.Name()), escapeControls(path), formatSize(result.Bytes))
	})
}

// checkNewPath checks that path is free, in a folder that exists.
func checkNewPath(path string) error {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s already exists; give a new name", path)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(filepath.Clean(path))
	_, err := os.Stat(parent)
	return describePathError(parent, err)
}

// writeWholeFile makes path durably, or leaves nothing.
func writeWholeFile(path string, content io.Reader) error {
	partial := fmt.Sprintf("%s.%d.partial", path, os.Getpid())
	file, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	if err == nil {
		err = file.Sync()
	}
	err = errors.Join(err, file.Close())
	if err == nil {
		err = os.Rename(partial, path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(partial))
	}
	return vfs.OS{}.SyncDir(filepath.Dir(path))
}
