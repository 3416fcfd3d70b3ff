package files

import (
	"sync"

	"github.com/tidemark/tidemark/internal/base"
)

// deleter removes files in the order they were given, on a goroutine that exists only while there are
// some. No reader or lock holder so waits for the disk to delete.
type deleter struct {
	dir *Dir

	mu       sync.Mutex
	progress sync.Cond
	queue    []string
	resisted []string // Tried again with the next file, as Windows needs while a scanner has one open.
	given    int64    // How many files have joined the queue, and how many of those were tried.
	tried    int64
	closed   bool
}

// Remove deletes files that nothing names, in the background. After Fail or StopRemoving it does nothing.
func (d *deleter) Remove(paths ...string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed || d.dir.ReadOnly {
		return
	}
	wasIdle := d.tried == d.given
	d.given += int64(len(d.resisted) + len(paths))
	d.queue = append(append(d.queue, d.resisted...), paths...)
	d.resisted = nil
	if wasIdle && len(d.queue) > 0 {
		go d.run()
	}
}

func (d *deleter) run() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for len(d.queue) > 0 {
		path := d.queue[0]
		d.queue = d.queue[1:]
		d.mu.Unlock()
		// After a failure, nobody knows which files the manifest on disk names.
		gone := d.dir.Err() != nil || base.RemoveFile(d.dir.FS, path) == nil
		d.mu.Lock()
		if !gone {
			d.resisted = append(d.resisted, path)
		}
		d.tried++
		d.progress.Broadcast()
	}
}

// IsRemoving reports whether files wait to be deleted.
func (d *deleter) IsRemoving() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.tried < d.given
}

// AwaitRemovals returns once every file given to Remove so far has been tried.
func (d *deleter) AwaitRemovals() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for target := d.given; d.tried < target; {
		d.progress.Wait()
	}
}

// StopRemoving finishes the deletions that were asked for, and takes no more.
func (d *deleter) StopRemoving() {
	d.Remove() // Those that resisted get a last try.
	d.mu.Lock()
	d.closed = true
	d.mu.Unlock()
	d.AwaitRemovals()
}
