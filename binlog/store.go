package binlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/internal/lifetime"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

const (
	application     = "binlog"
	metaFamily      = "meta"
	logFamilyPrefix = "log/"
	ownFamilyPrefix = "own/"
)

// Options configure a store. The zero value is a good default.
type Options struct {
	Compaction compaction.Tiered // for every log; it may differ from one Open to the next
	// Engine configures the database. The store sets its Application, and asks its Family only about
	// the caller's own families, by the names given to [Store.Family].
	Engine lsm.Options
	// RetainFrom returns the lowest version that a log's [Retention] must keep, for a consumer that may
	// lose none. It holds back every limit, but not [Log.Expire]. It must not call the log.
	RetainFrom func(log string) uint64
	// FixedVectors is for a store built on this one, which acts on each version as it arrives. A held version's
	// delete vector can then not grow: a MarkDeleted, Append or Clone that would add to it gives [ErrConflict].
	FixedVectors bool
	// These are asked before [Log.Reset], [Store.DropLog] and [Store.DropFamily], and an error refuses the call.
	// They must not call the store.
	CheckReset, CheckDropLog, CheckDropFamily func(name string) error
}

// guard may refuse a call. A nil one refuses none.
type guard func(name string) error

func (g guard) ask(name string) error {
	if g == nil {
		return nil
	}
	return g(name)
}

// Store is a folder of logs.
type Store struct {
	db           *lsm.DB
	meta         *lsm.Family // nil in a read-only store that never had a log
	fs           vfs.FS
	readOnly     bool
	syncWrites   bool
	fixedVectors bool
	logger       *slog.Logger            // may be nil
	retainFrom   func(log string) uint64 // may be nil

	checkReset, checkDropLog, checkDropFamily guard

	// syncRead makes all commits durable in a store that only reads, which cannot tell which of them their
	// writer has synced. In any other it does nothing.
	syncRead func() error

	// logs maps names to *Log. The engine's callbacks read it, and so must not need mu.
	logs sync.Map
	mu   sync.Mutex // orders making and dropping logs, and Close

	life          *lifetime.Lifetime // of the retention loop, exports and clones
	retentionWake chan struct{}
}

// Open opens the store in dir, and makes it if it is absent.
func Open(dir string, opts *Options) (*Store, error) {
	var given Options
	if opts != nil {
		given = *opts
	}
	engine := given.Engine
	engine.Application = application
	s := &Store{
		fs: engine.FS, readOnly: engine.ReadOnly || engine.Peek, syncWrites: engine.SyncWrites, logger: engine.Logger,
		retainFrom: given.RetainFrom, fixedVectors: given.FixedVectors,
		checkReset: given.CheckReset, checkDropLog: given.CheckDropLog, checkDropFamily: given.CheckDropFamily,
		life: lifetime.New(), retentionWake: make(chan struct{}, 1),
	}
	if s.fs == nil {
		s.fs = vfs.OS{}
	}
	engine.Family = func(name string) lsm.FamilyOptions { return s.familyOptions(name, &given) }
	db, err := lsm.Open(dir, &engine)
	if err != nil {
		return nil, err
	}
	s.db = db
	s.syncRead = readSyncer(db, dir, engine)
	if err := s.loadLogs(); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	if !s.readOnly {
		s.life.Go(s.retentionLoop)
	}
	return s, nil
}

func (s *Store) familyOptions(family string, opts *Options) lsm.FamilyOptions {
	if name, isLog := strings.CutPrefix(family, logFamilyPrefix); isLog {
		hooks := logHooks{s, name}
		return lsm.FamilyOptions{Policy: opts.Compaction, Ordered: hooks, CompactionFilterFactory: hooks}
	}
	if name, isOwn := strings.CutPrefix(family, ownFamilyPrefix); isOwn && opts.Engine.Family != nil {
		return opts.Engine.Family(name)
	}
	return lsm.FamilyOptions{}
}

func (s *Store) loadLogs() (err error) {
	if s.readOnly && len(s.db.Families()) == 0 {
		return nil
	}
	s.meta, err = s.db.Family(metaFamily)
	if err != nil {
		return err
	}
	if !s.readOnly {
		if err := s.finishResets(); err != nil {
			return err
		}
	}
	for _, name := range s.familiesUnder(logFamilyPrefix) {
		if _, err := s.loadLog(name); err != nil {
			return err
		}
	}
	return nil
}

// familiesUnder returns the rest of each family's name that starts with prefix, sorted.
func (s *Store) familiesUnder(prefix string) []string {
	var names []string
	for _, family := range s.db.Families() {
		if name, found := strings.CutPrefix(family, prefix); found {
			names = append(names, name)
		}
	}
	return names
}

func (s *Store) loaded(name string) *Log {
	value, _ := s.logs.Load(name)
	l, _ := value.(*Log)
	return l
}

func (s *Store) allLogs() []*Log {
	var logs []*Log
	for _, value := range s.logs.Range {
		logs = append(logs, value.(*Log))
	}
	slices.SortFunc(logs, func(a, b *Log) int { return strings.Compare(a.name, b.name) })
	return logs
}

// Log returns the log of that name, and makes it if it is absent. A name is any text that is not
// empty; it never becomes a path.
func (s *Store) Log(name string) (*Log, error) {
	if l, err := s.Lookup(name); !errors.Is(err, lsm.ErrNotFound) {
		return l, err
	} else if s.readOnly {
		return nil, fmt.Errorf("%w: %w", err, lsm.ErrReadOnly)
	}
	if err := checkName("log", name); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if l, err := s.Lookup(name); !errors.Is(err, lsm.ErrNotFound) {
		return l, err
	}
	// A crash in DropLog may have left the delete vectors and cursors of an earlier log of this name.
	if err := s.purgeMeta(newMetaKeys(name)); err != nil {
		return nil, err
	}
	return s.loadLog(name)
}

// Lookup returns the log of that name, or [lsm.ErrNotFound]. It never makes one.
func (s *Store) Lookup(name string) (*Log, error) {
	if s.life.Err() != nil {
		return nil, lsm.ErrClosed
	}
	if l := s.loaded(name); l != nil {
		return l, nil
	}
	return nil, fmt.Errorf("log %.*q: %w", MaxNameBytes, name, lsm.ErrNotFound)
}

// Logs returns the names of all logs, sorted.
func (s *Store) Logs() []string {
	var names []string
	for _, l := range s.allLogs() {
		names = append(names, l.name)
	}
	return names
}

// DropLog deletes a log with its delete vectors, cursors and retention, or gives [lsm.ErrNotFound].
// Its [Log] gives [lsm.ErrClosed] from then on.
func (s *Store) DropLog(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	l, err := s.Lookup(name)
	if err != nil {
		return err
	}
	if err := l.lockWriter(); err != nil {
		return err
	}
	defer l.writer.Unlock()
	if err := s.checkDropLog.ask(name); err != nil {
		return err
	}
	// Rows go first: the other order could leave marked rows without their delete vectors.
	if err := s.db.DropFamily(l.family.Name()); err != nil {
		return err
	}
	s.logs.Delete(name)
	l.close()
	return s.purgeMeta(l.keys)
}

// Sync makes all earlier writes survive power loss. Concurrent calls share an fsync.
func (s *Store) Sync() error {
	if err := s.syncRead(); err != nil {
		return err
	}
	return s.db.Sync()
}

// Flush turns the commits that are in memory into rowsets.
func (s *Store) Flush() error { return s.db.Flush() }

// Err returns why writes have stopped, or nil.
func (s *Store) Err() error { return s.db.Err() }

// Metrics returns the engine's metrics. A log's family is "log/" and its name, and one of the
// caller's own is "own/" and its name.
func (s *Store) Metrics() lsm.Metrics { return s.db.Metrics() }

// Checkpoint writes a copy of the store that [Open] can open, by hard links where possible.
func (s *Store) Checkpoint(dir string) error { return s.db.Checkpoint(dir) }

// Close stops the store's exports, clones and waits, and closes the engine.
func (s *Store) Close() error {
	s.mu.Lock()
	s.life.End()
	s.mu.Unlock()
	for _, l := range s.allLogs() {
		l.close()
	}
	s.life.Wait() // A clone must have removed its staged files before the folder is unlocked.
	return s.db.Close()
}

// startTask registers work that Close must stop and wait for. The context ends with ctx, with the
// store or with done.
func (s *Store) startTask(ctx context.Context) (task context.Context, done func(), err error) {
	if err := s.interrupted(ctx); err != nil {
		return nil, nil, err
	}
	return s.life.Task(ctx)
}

// interrupted returns why a task started under ctx must stop, or nil.
func (s *Store) interrupted(ctx context.Context) error {
	return cmp.Or(s.life.Err(), ctx.Err())
}
