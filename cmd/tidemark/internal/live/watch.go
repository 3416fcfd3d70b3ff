// Package live keeps up with a database that another process writes. An open beside a writer shows one
// moment, so a command that runs on opens the database again whenever its folder changes.
package live

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	pollInterval = 100 * time.Millisecond
	// restRatio bounds the share of time that goes into opening: each open replays the WAL.
	restRatio = 4
	// A file's time is coarse, so a write this soon after a listing may leave the next one the same.
	timeGrain = 2 * time.Second
)

// A Watch tells when a folder may have changed.
type Watch struct {
	dir     string
	listing string
	listed  time.Time
	settled bool // the listing was already timeGrain old when the watch started
}

// StartWatch notes the state of dir. Call it just before the database is opened.
func StartWatch(dir string) *Watch {
	listing, newest := list(dir)
	return &Watch{dir: dir, listing: listing, listed: time.Now(), settled: time.Since(newest) > timeGrain}
}

// Wait returns once the database is worth opening again. opening is how long the last open took.
func (w *Watch) Wait(ctx context.Context, opening time.Duration) error {
	for pause := max(pollInterval, restRatio*opening); ; pause = pollInterval {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
		listing, _ := list(w.dir)
		if listing != w.listing || !w.settled && time.Since(w.listed) > timeGrain {
			return nil
		}
	}
}

// list describes the files of dir. One that cannot be read is left out, which is a change like any other.
func list(dir string) (listing string, newest time.Time) {
	var text strings.Builder
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		// On Windows the entry's own Info lags behind a file that is open for writing.
		info, err := os.Stat(filepath.Join(dir, entry.Name()))
		if err != nil {
			continue
		}
		fmt.Fprintln(&text, entry.Name(), info.Size(), info.ModTime().UnixNano())
		if info.ModTime().After(newest) {
			newest = info.ModTime()
		}
	}
	return text.String(), newest
}
