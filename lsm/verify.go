package lsm

import (
	"context"
	"errors"

	"github.com/tidemark/tidemark/internal/batch"
	"github.com/tidemark/tidemark/internal/manifest"
	"github.com/tidemark/tidemark/internal/runs"
	"github.com/tidemark/tidemark/internal/walchain"
	"github.com/tidemark/tidemark/vfs"
)

// Verify reads the manifest, the WAL and every sstable from disk, and checks each checksum and the
// order of all keys. It returns all the damage that it finds. Writes may go on meanwhile.
func (db *DB) Verify(ctx context.Context) error {
	ctx, done, err := db.life.Task(ctx)
	if err != nil {
		return err
	}
	defer done()
	var pinned *runs.Pinned
	var damage error
	err = db.flusher.withLock(ctx, func() error {
		var anchor walchain.Anchor
		db.catalog.Inspect(func(state *manifest.State) {
			anchor = walchain.Anchor(state.WAL)
			pinned = db.library.Pin(state.Runs())
		})
		extents, end := db.wal.Extents()
		damage = errors.Join(db.catalog.Verify(), verifyWAL(db.opts.FS, db.dir.Path, anchor, extents, end))
		return nil
	})
	if err != nil {
		return err
	}
	defer pinned.Unref()
	return errors.Join(damage, pinned.Verify(ctx))
}

// verifyWAL checks that the WAL in dir is whole up to the offset end.
func verifyWAL(fsys vfs.FS, dir string, anchor walchain.Anchor, extents []walchain.Extent, end uint64) error {
	var numbers []uint64
	for _, extent := range extents {
		numbers = append(numbers, extent.Number)
	}
	anchor.Synced = max(anchor.Synced, end)
	_, err := walchain.ReplayLive(fsys, dir, anchor, numbers, func(record []byte) error {
		return batch.Each(record, func(*batch.Op) {})
	})
	return err
}
