package walchain

import (
	"cmp"
	"context"

	"github.com/tidemark/tidemark/internal/base"
)

// Sync makes all that is written durable. Unlike SyncTo, it fails after any failure of the directory.
func (c *Chain) Sync() error { return cmp.Or(c.SyncTo(c.Written()), c.dir.Err()) }

// SyncTo makes the WAL durable up to offset. Concurrent calls share an fsync.
func (c *Chain) SyncTo(offset uint64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.syncing && c.Synced() < offset {
		c.syncDone.Wait()
	}
	if c.Synced() >= offset {
		return nil
	}
	if err := c.stopped(); err != nil {
		return err
	}
	target, segments := c.Written(), c.segments
	c.syncing = true
	c.mu.Unlock()
	err := c.syncSegments(segments)
	c.mu.Lock()
	c.syncing = false
	if err == nil {
		c.synced.Store(target)
	}
	c.syncDone.Broadcast()
	return err
}

// stopped needs c.mu.
func (c *Chain) stopped() error {
	if err := c.dir.Err(); err != nil || !c.closed {
		return err
	}
	return base.ErrClosed
}

func (c *Chain) syncSegments(segments []*segment) error {
	c.syncs.Add(1)
	for i, s := range segments {
		if i+1 < len(segments) && segments[i+1].start <= c.Synced() {
			continue
		}
		if err := s.file.Sync(); err != nil {
			return c.dir.Fail(err)
		}
	}
	if segments[len(segments)-1].start >= c.Synced() { // The newest file's name may not be durable yet.
		return c.dir.Sync()
	}
	return nil
}

// WaitSynced returns once the WAL is durable up to offset, or never will be.
func (c *Chain) WaitSynced(ctx context.Context, offset uint64) error {
	done := make(chan struct{})
	defer close(done)
	go func() {
		select {
		case <-ctx.Done():
		case <-c.dir.Failed():
		case <-done:
			return
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.syncDone.Broadcast()
	}()
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.Synced() < offset {
		if err := cmp.Or(c.stopped(), ctx.Err()); err != nil {
			return err
		}
		c.syncDone.Wait()
	}
	return nil
}
