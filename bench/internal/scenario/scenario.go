// Package scenario holds the steps that the Go benchmarks and the comparison with other engines share.
package scenario

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/tidemark/tidemark/lsm"
)

// Store is an lsm.DB, or one of the stores that stand on it.
type Store interface {
	Flush() error
	Metrics() lsm.Metrics
}

// Settle flushes a store and waits until it has no background work left.
func Settle(s Store) error {
	if err := s.Flush(); err != nil {
		return err
	}
	var m lsm.Metrics
	WaitUntil(func() bool {
		m = s.Metrics()
		return m.PendingJobs == 0 || m.BackgroundErrors > 0
	})
	if m.BackgroundErrors > 0 {
		return fmt.Errorf("%d background jobs failed", m.BackgroundErrors)
	}
	return nil
}

// WaitUntil returns when idle holds twice in a row, so that the moment between two jobs does not pass for rest.
func WaitUntil(idle func() bool) {
	for wasIdle := false; ; time.Sleep(2 * time.Millisecond) {
		isIdle := idle()
		if isIdle && wasIdle {
			return
		}
		wasIdle = isIdle
	}
}

// walExtensions name the WAL files of every engine. After a flush they hold nothing, but some engines keep them for
// reuse or at a fixed large size.
var walExtensions = []string{".wal", ".log", ".mem", ".vlog"}

// EachDataFile visits the files of a database, but for its WAL and its text log. The database may be in use: a file
// that vanishes meanwhile is passed over.
func EachDataFile(dir string, visit func(path string, bytes int64) error) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || entry.Name() == "LOG" || slices.Contains(walExtensions, filepath.Ext(path)) {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			err = visit(path, info.Size())
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

// DiskBytes returns the size of the files that EachDataFile visits.
func DiskBytes(dir string) (total int64, err error) {
	err = EachDataFile(dir, func(_ string, bytes int64) error {
		total += bytes
		return nil
	})
	return total, err
}
