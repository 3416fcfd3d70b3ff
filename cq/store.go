package cq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/lifetime"
	"github.com/tidemark/tidemark/lsm"
)

const (
	application   = "cq"
	entriesFamily = "entries"
	metaFamily    = "meta"
	// ownPrefix keeps the names of the caller's families apart from the store's.
	ownPrefix = "own/"
)

// Options configure a [Store]. The zero value is a good default.
type Options struct {
	// MinPhyOffset, if set, returns where the commit log now starts, and the mark follows it. It is called by Open,
	// by Compact, and a few times a second on another goroutine, which Close waits for. A read-only store never
	// calls it.
	MinPhyOffset func() int64
	// Engine configures the database underneath, but for Application, which the store sets. Its Family is asked
	// only about the caller's own families, under the names given to [Store.Family].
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
	ownOptions func(name string) lsm.FamilyOptions
	supplier   func() int64
	logger     *slog.Logger

	// The locks, in the order they are taken. Reads need only mu, which is never held across I/O.
	upkeep    sync.Mutex // for all writes but Append
	writing   sync.Mutex // guards writer, and lets its holder read all but the heads of queues without mu
	replacing sync.Mutex // held while the engine has lost entries that the queue index still shows
	mu        sync.RWMutex

	writer       writer
	queues       queueIndex // changed under both writing and mu, like state
	state        state
	replacements atomic.Uint64 // rises whenever queues are replaced or removed
	waiters      waiters

	life *lifetime.Lifetime
}

// Open opens the store in dir, and makes it if there is none. It finishes a truncation that a crash cut short.
func Open(dir string, opts *Options) (*Store, error) {
	if opts == nil {
		opts = &Options{}
	}
	engine := opts.Engine
	s := &Store{
		readOnly: engine.ReadOnly || engine.Peek, syncWrites: engine.SyncWrites, ownOptions: engine.Family, logger: engine.Logger,
		life: lifetime.New(),
	}
	engine.Application, engine.Family = application, s.familyOptions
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
	if own, isOwn := strings.CutPrefix(name, ownPrefix); isOwn && s.ownOptions != nil {
		return s.ownOptions(own)
	}
	if name != entriesFamily {
		return lsm.FamilyOptions{}
	}
	// The filter reads the stored mark and not the supplier, so that it drops nothing that a crash could bring back.
	return lsm.FamilyOptions{
		Policy:                  compaction.Leveled{Eras: true},
		CompactionFilterFactory: trimFactory{NewCompactionFilterFactory(s.MinPhyOffset)},
		Merger:                  chunkMerger{},
		Stamp:                   stampChunk,
	}
}

// Family returns a family of the caller's own, and makes it if it is absent. It shares the store's WAL and
// checkpoints, and [Store.AppendWith] writes to it in one commit with records.
func (s *Store) Family(name string) (*lsm.Family, error) {
	if limit := lsm.MaxNameBytes - len(ownPrefix); len(name) > limit {
		return nil, base.TooLarge("family name", len(name), limit)
	}
	return s.db.Family(ownPrefix + name)
}

// Families returns the names of the caller's own families, sorted.
func (s *Store) Families() []string {
	var names []string
	for _, name := range s.db.Families() {
		if own, isOwn := strings.CutPrefix(name, ownPrefix); isOwn {
			names = append(names, own)
		}
	}
	return names
}

// Err returns why writes have stopped, or nil.
func (s *Store) Err() error { return s.db.Err() }

// Dispatched returns where in the commit log indexing resumes: the highest physical offset plus size that was
// appended, and never less than the mark. Only [Store.Truncate] lowers it.
func (s *Store) Dispatched() int64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return max(s.state.dispatched, s.MinPhyOffset())
}

// Sync makes all earlier writes survive a loss of power.
func (s *Store) Sync() error { return s.db.Sync() }

// Flush writes what is in memory to sstables.
func (s *Store) Flush() error { return s.db.Flush() }

// StartFlush starts writing what is in memory to sstables, and does not wait for that. Later writes go to other
// sstables, so an own family whose keys rise in stages can keep its sstables from overlapping.
func (s *Store) StartFlush() error { return s.db.StartFlush() }

// Compact reads [Options.MinPhyOffset] afresh and rewrites the index, leaving out all that is expired or deleted.
// Space comes back without it too, but later and not to the last byte. It leaves the caller's own families alone.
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

// Metrics describes the engine. Its families are "entries", "meta", and "own/" before each name of the caller's.
func (s *Store) Metrics() lsm.Metrics { return s.db.Metrics() }

// Close closes the store. Calls of [Store.Wait] return [lsm.ErrClosed].
func (s *Store) Close() error {
	if !s.life.End() {
		return lsm.ErrClosed
	}
	err := s.db.Close() // It comes first, to end a write of the poller's that has stalled.
	s.life.Wait()
	return err
}

func (s *Store) checkWritable() error {
	if err := s.life.Err(); err != nil {
		return err
	}
	if s.readOnly {
		return lsm.ErrReadOnly
	}
	return nil
}

func (s *Store) warn(message string, attrs ...slog.Attr) {
	if s.logger != nil {
		s.logger.LogAttrs(context.Background(), slog.LevelWarn, message, attrs...)
	}
}
