package crash

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"sync"
	"time"

	"github.com/tidemark/tidemark/vfs"
)

// progress is what the oracle knows. Its counts are of steps.
type progress struct {
	Synced, Returned, Begun int
	Checkpoint              checkpoint // The last one.
}

// A checkpoint must hold the state after the first At steps, or else be unfinished and not open.
type checkpoint struct {
	Number, At int
	Finished   bool
}

func (p progress) afterKill() window      { return window{p.Returned, p.Begun} }
func (p progress) afterPowerLoss() window { return window{p.Synced, p.Begun} }

// A run plays a script on one disk.
type run struct {
	*script
	disk  vfs.FS
	root  string
	store store // Nil while closed.

	report  func(progress) // Optional.
	journal journal

	mu       sync.Mutex // Hooks read progress from background goroutines.
	progress progress
}

// dir is two levels below the root, so that Open has parents to make and sync.
func (r *run) dir() string { return filepath.Join(r.root, "data", "db") }

func (r *run) update(change func(*progress)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.progress)
	if r.report != nil {
		r.report(r.progress)
	}
}

func (r *run) openDir(dir string, readOnly bool) (store, error) {
	options := r.options
	options.FS, options.ReadOnly = r.disk, readOnly
	options.Logger = slog.New(&r.journal)
	opened, err := r.open(dir, options)
	if err != nil {
		return nil, fmt.Errorf("open: %w", err)
	}
	return opened, nil
}

func (r *run) close() error {
	closing := r.store
	if r.store = nil; closing == nil {
		return nil
	}
	return closing.Close()
}

func (r *run) reopen() (err error) {
	if err = r.close(); err == nil {
		r.store, err = r.openDir(r.dir(), false)
	}
	return err
}

// resume opens the store, checks that it is within the window, and moves the script to where it is.
// What Open has recovered is durable.
func (r *run) resume(w window) error {
	if err := r.reopen(); err != nil {
		return err
	}
	at, err := r.check(r.store, w)
	if err == nil {
		r.update(func(p *progress) { p.Synced, p.Returned, p.Begun = at.certain, at.certain, at.begun })
	}
	return err
}

func (r *run) check(opened store, w window) (window, error) {
	got, err := opened.facts()
	if err != nil {
		return w, fmt.Errorf("read: %w", err)
	}
	return r.locate(got, w)
}

// inspect checks and verifies a closed database without changing it.
func (r *run) inspect(w window) (window, error) {
	opened, err := r.openDir(r.dir(), true)
	if errors.Is(err, fs.ErrNotExist) && w.certain == 0 {
		return window{}, nil
	}
	if err != nil {
		return w, fmt.Errorf("read-only: %w", err)
	}
	at, err := r.check(opened, w)
	if err = errors.Join(err, opened.Verify(context.Background()), opened.Close()); err != nil {
		return w, fmt.Errorf("read-only: %w", err)
	}
	return at, nil
}

// play goes on for up to count steps, and stops at the first that fails.
func (r *run) play(count int) error {
	for ; count > 0 && r.progress.Returned < len(r.steps); count-- {
		i := r.progress.Returned
		r.update(func(p *progress) { p.Begun = max(p.Begun, i+1) })
		if err := r.steps[i].do(r); err != nil {
			return fmt.Errorf("step %d (%s): %w", i+1, r.steps[i].name, err)
		}
		r.update(func(p *progress) {
			if p.Returned++; r.steps[i].durable {
				p.Synced = p.Returned
			}
		})
	}
	return nil
}

// checkpointStep copies the store to a new directory, and remembers what that must hold.
var checkpointStep = step{name: "checkpoint", do: func(r *run) error {
	r.update(func(p *progress) { p.Checkpoint = checkpoint{Number: p.Checkpoint.Number + 1, At: p.Returned} })
	if err := r.store.Checkpoint(r.checkpointDir()); err != nil {
		return err
	}
	r.update(func(p *progress) { p.Checkpoint.Finished = true })
	return nil
}}

func (r *run) checkpointDir() string {
	return filepath.Join(r.root, "copies", fmt.Sprint(r.progress.Checkpoint.Number))
}

// checkLastCheckpoint looks at one only, since each is the last for a while.
func (r *run) checkLastCheckpoint() error {
	last := r.progress.Checkpoint
	opened, err := r.openDir(r.checkpointDir(), true)
	if err == nil {
		_, err = r.check(opened, window{last.At, last.At})
		err = errors.Join(err, opened.Close())
	} else if !last.Finished {
		return nil
	}
	if err != nil {
		return fmt.Errorf("checkpoint: %w", err)
	}
	return nil
}

// settle waits for the background jobs, or until one fails.
func settle(s store) error {
	for m := s.Metrics(); m.PendingJobs > 0 && m.BackgroundErrors == 0; m = s.Metrics() {
		time.Sleep(50 * time.Microsecond)
	}
	return nil
}
