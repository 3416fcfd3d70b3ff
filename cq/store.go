package cq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/tidemark/tidemark/lsm"
)

const (
	application   = "cq"
	entriesFamily = "entries"
	metaFamily    = "meta"
)

// Options configure a [Store]. The zero value is a good default.
type Options struct {
	// MinPhyOffset, if set, returns where the commit log now starts, and the mark follows it. It is called by Open,
	// by Compact, and a few times a second on another goroutine, which Close waits for. A read-only store never
	// calls it.
	MinPhyOffset func() int64
	// Engine configures the database underneath, but for Family and Application, which the store sets.
	Engine lsm.Options
}

// Store holds the consume queues of one commit log.
type Store struct {
	db         *lsm.DB
	entries    atomic.Pointer[lsm.Family] // compactions may ask for its mark before Open has it
	parts      partVisitor                // entries again, for reading chunks without merging them
	meta       *lsm.Family
	readOnly   bool
	syncWrites bool
	supplier   func() int64
	logger     *slog.Logger

	// The locks, in the order they are taken. Reads need only mu, which is never held across I/O.
	upkeep    sync.Mutex // for all writes but Append
	writing   sync.Mutex // guards writer, and lets its holder read all but the heads of queues without mu
	replacing sync.Mutex // held while the engine has lost entries that the table still shows
	mu        sync.RWMutex

	writer       writer
	queues       table // changed under both writing and mu, like state
	state        state
	replacements atomic.Uint64 // rises whenever queues are replaced or removed
	waiters      waiters

	closed  atomic.Bool
	done    chan struct{}
	polling sync.WaitGroup
}

// Open opens the store in dir, and makes it if there is none. It finishes a truncation that a crash cut short.
func Open(dir string, opts *Options) (*Store, error) {
	if opts == nil {
		opts = &Options{}
	}
	s := &Store{readOnly: opts.Engine.ReadOnly, logger: opts.Engine.Logger, done: make(chan struct{})}
	engine := opts.Engine
	engine.Application, engine.Family = application, s.familyOptions
	s.syncWrites, engine.SyncWrites = engine.SyncWrites, false // Store.write does it.
	var err error
	if s.db, err = lsm.Open(dir, &engine); err != nil {
		return nil, err
	}
	if err := s.load(); err != nil {
		return nil, errors.Join(fmt.Errorf("cq: opening %s: %w", dir, err), s.db.Close())
	}
	if opts.MinPhyOffset != nil && !s.readOnly {
		s.supplier = opts.MinPhyOffset
		s.startPolling()
	}
	return s, nil
}

func (s *Store) familyOptions(name string) lsm.FamilyOptions {
	if name != entriesFamily {
		return lsm.FamilyOptions{}
	}
	// The filter reads the stored mark and not the supplier, so that it drops nothing that a crash could bring back.
	return lsm.FamilyOptions{
		CompactionFilterFactory: trimFactory{NewCompactionFilterFactory(s.MinPhyOffset)},
		Merger:                  chunkMerger{},
		Stamp:                   stampChunk,
	}
}

// Dispatched returns where in the commit log indexing resumes: the highest physical offset plus size that was
// appended, and never less than the mark. Only [Store.Truncate] lowers it.
func (s *Store) Dispatched() int64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return max(s.state.dispatched, s.MinPhyOffset())
}

// Sync makes all earlier writes survive a loss of power.
func (s *Store) Sync() error { return s.db.Sync() }

// Flush writes what is in memory to tables.
func (s *Store) Flush() error { return s.db.Flush() }

// Compact reads [Options.MinPhyOffset] afresh and rewrites the whole store, leaving out all that is expired or
// deleted. Space comes back without it too, but later and not to the last byte.
func (s *Store) Compact(ctx context.Context) error {
	if err := cmp.Or(s.checkWritable(), ctx.Err()); err != nil {
		return err
	}
	if err := s.followSupplier(); err != nil {
		return err
	}
	if err := s.entries.Load().Compact(ctx, nil, nil); err != nil {
		return err
	}
	return s.meta.Compact(ctx, nil, nil)
}

// Checkpoint makes a copy of the store in dir that [Open] accepts, by hard links where it can.
func (s *Store) Checkpoint(dir string) error { return s.db.Checkpoint(dir) }

// Metrics describes the engine. Its families are "entries" and "meta".
func (s *Store) Metrics() lsm.Metrics { return s.db.Metrics() }

// Close closes the store. Calls of [Store.Wait] return [lsm.ErrClosed].
func (s *Store) Close() error {
	if s.closed.Swap(true) {
		return lsm.ErrClosed
	}
	close(s.done)
	defer s.polling.Wait()
	return s.db.Close()
}

func (s *Store) checkOpen() error {
	if s.closed.Load() {
		return lsm.ErrClosed
	}
	return nil
}

func (s *Store) checkWritable() error {
	if err := s.checkOpen(); err != nil || !s.readOnly {
		return err
	}
	return lsm.ErrReadOnly
}

func (s *Store) warn(message string, err error) {
	if s.logger != nil {
		s.logger.Warn(message, "error", err)
	}
}
