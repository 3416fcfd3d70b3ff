package lsm

import (
	"cmp"
	"sync/atomic"

	"github.com/tidemark/tidemark/internal/budget"
	"github.com/tidemark/tidemark/internal/catalog"
	"github.com/tidemark/tidemark/internal/commit"
	"github.com/tidemark/tidemark/internal/files"
	"github.com/tidemark/tidemark/internal/lifetime"
	"github.com/tidemark/tidemark/internal/runs"
	"github.com/tidemark/tidemark/internal/views"
	"github.com/tidemark/tidemark/internal/walchain"
)

// DB is an open database.
type DB struct {
	opts Options
	life *lifetime.Lifetime
	peek *peek // nil without Options.Peek.

	// The parts. Each has its own lock, and docs/architecture.md gives their order.
	dir       *files.Dir
	library   *runs.Library
	wal       *walchain.Chain // Never written if read-only.
	views     views.Set
	catalog   *catalog.Catalog
	budget    *budget.Budget
	committer *commit.Committer
	families  registry

	// The background work.
	flusher   flusher
	scheduler scheduler
	packer    packer

	sstableBytes, flushes, compactions, snapshots atomic.Int64
}

// Err returns why writes have stopped, or nil. After a failed write or sync of the WAL, the manifest or
// the directory, they stay stopped until the database is reopened. After Close it returns that failure,
// or [ErrClosed].
func (db *DB) Err() error { return cmp.Or(db.dir.Err(), db.life.Err()) }

func (db *DB) checkWritable() error {
	if err := db.life.Err(); err != nil {
		return err
	}
	if db.opts.ReadOnly {
		return ErrReadOnly
	}
	return db.dir.Err()
}

// enterToWrite registers a call that changes files, for Close to wait for. db.life.Leave must follow.
func (db *DB) enterToWrite() error {
	if err := db.checkWritable(); err != nil {
		return err
	}
	return db.life.Enter()
}
