package binlog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

const (
	application     = "binlog"
	metaFamily      = "meta"
	logFamilyPrefix = "log/"
)

// Options configure a store. The zero value is a good default.
type Options struct {
	Compaction compaction.Tiered // for every log; it may differ from one Open to the next
	Engine     lsm.Options       // but for Family and Application, which the store sets
}

// Store is a folder of logs.
type Store struct {
	db         *lsm.DB
	meta       *lsm.Family // nil in a read-only store that never had a log
	fs         vfs.FS
	readOnly   bool
	syncWrites bool
	logger     *slog.Logger // may be nil

	// logs maps names to *Log. The engine's callbacks read it, and so must not need mu.
	logs sync.Map
	mu   sync.Mutex // orders making and dropping logs, starting tasks, and Close

	life          context.Context // ends at Close
	end           context.CancelFunc
	tasks         sync.WaitGroup // the retention loop, exports, clones and writes that are yet to sync
	retentionWake chan struct{}
}

// Open opens the store in dir, and makes it if it is absent.
func Open(dir string, opts *Options) (*Store, error) {
	if opts == nil {
		opts = &Options{}
	}
	s := &Store{readOnly: opts.Engine.ReadOnly, logger: opts.Engine.Logger, retentionWake: make(chan struct{}, 1)}
	engine, policy := opts.Engine, opts.Compaction
	engine.Application = application
	s.fs = engine.FS
	if s.fs == nil {
		s.fs = vfs.OS{}
	}
	s.syncWrites, engine.SyncWrites = engine.SyncWrites, false // Log.endWrite does it, outside the log's lock.
	engine.Family = func(name string) lsm.FamilyOptions { return s.familyOptions(name, policy) }
	var err error
	if s.db, err = lsm.Open(dir, &engine); err != nil {
		return nil, err
	}
	if err := s.loadLogs(); err != nil {
		return nil, errors.Join(err, s.db.Close())
	}
	s.life, s.end = context.WithCancel(context.Background())
	if !s.readOnly {
		s.tasks.Add(1)
		go s.retentionLoop()
	}
	return s, nil
}

func (s *Store) familyOptions(family string, policy compaction.Tiered) lsm.FamilyOptions {
	name, isLog := strings.CutPrefix(family, logFamilyPrefix)
	if !isLog {
		return lsm.FamilyOptions{}
	}
	hooks := logHooks{s, name}
	return lsm.FamilyOptions{Policy: policy, Ordered: hooks, CompactionFilterFactory: hooks}
}

func (s *Store) loadLogs() (err error) {
	families := s.db.Families()
	if s.readOnly && len(families) == 0 {
		return nil
	}
	if s.meta, err = s.db.Family(metaFamily); err != nil {
		return err
	}
	for _, family := range families {
		if name, isLog := strings.CutPrefix(family, logFamilyPrefix); isLog {
			if _, err := s.loadLog(name); err != nil {
				return err
			}
		}
	}
	return nil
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
	// A crash in DropLog may have left the marks and cursors of an earlier log of this name.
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

// DropLog deletes a log with its marks, cursors and retention, or gives [lsm.ErrNotFound].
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
	// Rows go first: the other order could leave marked rows without their marks.
	if err := s.db.DropFamily(l.family.Name()); err != nil {
		return err
	}
	s.logs.Delete(name)
	l.close()
	return s.purgeMeta(l.keys)
}

// Sync makes all earlier writes survive power loss. Concurrent calls share an fsync.
func (s *Store) Sync() error { return s.db.Sync() }

// Flush turns the commits that are in memory into rowsets.
func (s *Store) Flush() error { return s.db.Flush() }

// Metrics returns the engine's metrics. A log's family is "log/" and its name.
func (s *Store) Metrics() lsm.Metrics { return s.db.Metrics() }

// Checkpoint writes a copy of the store that [Open] can open, by hard links where possible.
func (s *Store) Checkpoint(dir string) error { return s.db.Checkpoint(dir) }

// Close stops the store's exports, clones and waits, and closes the engine.
func (s *Store) Close() error {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	for _, l := range s.allLogs() {
		l.close()
	}
	s.tasks.Wait() // A clone must have removed its staged files before the folder is unlocked.
	return s.db.Close()
}

// startTask registers work that Close must stop and wait for. The context ends with ctx, with the
// store or with done.
func (s *Store) startTask(ctx context.Context) (task context.Context, done func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.interrupted(ctx); err != nil {
		return nil, nil, err
	}
	s.tasks.Add(1)
	task, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(s.life, func() { cancel(lsm.ErrClosed) })
	return task, func() { stop(); cancel(nil); s.tasks.Done() }, nil
}

// interrupted returns why a task started under ctx must stop, or nil.
func (s *Store) interrupted(ctx context.Context) error {
	if s.life.Err() != nil {
		return lsm.ErrClosed
	}
	return ctx.Err()
}
