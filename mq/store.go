package mq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/cq"
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/lifetime"
	"github.com/tidemark/tidemark/lsm"
)

// Options configure a [Store]. The zero value is a good default, and keeps every message.
type Options struct {
	// MaxAge expires a message that long after it joined its queue, read or not.
	MaxAge time.Duration
	// MaxBytes expires the oldest batches, of all queues together, while the sizes of the messages add up to more.
	// The newest batch stays.
	MaxBytes int64
	// Engine configures the database underneath, but for Family and Application, which the store sets.
	Engine lsm.Options
}

// Store holds queues of messages.
type Store struct {
	index                            *cq.Store
	bodies, batches, delayed, groups *lsm.Family
	opts                             Options
	readOnly                         bool
	life                             *lifetime.Lifetime

	// The locks, in the order they are taken. Reads take neither.
	expiring     sync.Mutex // guards expiredBytes and the refunds
	writing      sync.Mutex // guards writer
	writer       writer
	expiredBytes int64 // the part of writer.totalBytes that has expired

	waiters          waiters
	timer, retention lifetime.Bell
}

// Open opens the store in dir, and makes it if there is none. It applies retention before it returns.
func Open(dir string, opts *Options) (*Store, error) {
	s := &Store{opts: *cmp.Or(opts, &Options{}), life: lifetime.New(), timer: make(lifetime.Bell, 1), retention: make(lifetime.Bell, 1)}
	s.waiters.byQueue = map[Queue]map[*waiter]bool{}
	if err := checkRetention(s.opts.MaxAge, s.opts.MaxBytes); err != nil {
		return nil, err
	}
	engine := s.opts.Engine
	s.readOnly = engine.ReadOnly || engine.Peek
	engine.Family = s.familyOptions
	engine.SyncWrites = false // Store.write syncs after it has let the next writer in.
	var err error
	if s.index, err = cq.Open(dir, &cq.Options{Engine: engine}); err != nil {
		return nil, err
	}
	if err := s.load(); err != nil {
		return nil, errors.Join(fmt.Errorf("mq: opening %s: %w", dir, err), s.index.Close())
	}
	if !s.readOnly {
		s.life.Repeat(s.retention, engine.Logger, "mq: cannot expire messages, and will keep trying", s.applyRetention)
		s.life.Repeat(s.timer, engine.Logger, "mq: cannot deliver delayed messages, and will keep trying", s.deliverDue)
	}
	return s, nil
}

func (s *Store) familyOptions(name string) lsm.FamilyOptions {
	stamps := map[string]func(key, value []byte) (oldest, newest uint64){bodiesFamily: stampAddress, batchesFamily: stampKey}
	var policy compaction.Leveled
	if budget := s.opts.Engine.MemtableBytes; 0 < budget && budget < 1<<20 {
		policy.TableBytes = 256 << 10 // Segments never overlap, so each tiny flush would stay an sstable.
	}
	return lsm.FamilyOptions{Policy: policy, Stamp: stamps[name], Streamed: name == bodiesFamily}
}

func (s *Store) load() (err error) {
	families := map[string]**lsm.Family{
		batchesFamily: &s.batches, bodiesFamily: &s.bodies, delayedFamily: &s.delayed, groupsFamily: &s.groups,
	}
	stored := s.index.Families()
	for _, name := range stored {
		if families[name] == nil {
			return fmt.Errorf("%w: its family %q is of another program or a newer release", lsm.ErrIncompatible, name)
		}
	}
	if len(stored) == 0 && s.index.Dispatched() > 0 {
		return fmt.Errorf("%w: it is a plain cq store, which holds no messages", lsm.ErrIncompatible)
	}
	if len(stored) < len(families) && s.readOnly {
		return fmt.Errorf("no message store was ever fully made there: %w", fs.ErrNotExist)
	}
	for _, name := range slices.Sorted(maps.Keys(families)) {
		if *families[name], err = s.index.Family(name); err != nil {
			return err
		}
	}
	return s.loadWriter()
}

// Bounds returns the offsets of a queue's live messages, [first, next). An unknown queue is [0, 0), and one whose
// messages have all expired stays at [next, next).
func (s *Store) Bounds(q Queue) (first, next int64, err error) { return s.index.Bounds(q) }

// SeekTime finds an offset by the time at which messages joined their queue, as [cq.Store.SeekTime] does.
func (s *Store) SeekTime(q Queue, unixMilli int64, b cq.Boundary) (int64, error) {
	return s.index.SeekTime(q, unixMilli, b)
}

// Topics returns the topics that a message has joined, in order.
func (s *Store) Topics() ([]string, error) { return s.index.Topics() }

// Queues returns the queues of a topic in order of ID, also those whose messages have all expired.
func (s *Store) Queues(topic string) ([]Queue, error) { return s.index.Queues(topic) }

// Sync makes all earlier writes survive a loss of power.
func (s *Store) Sync() error { return s.index.Sync() }

// Flush writes what is in memory to sstables.
func (s *Store) Flush() error {
	s.writing.Lock()
	s.writer.endSegment()
	s.writing.Unlock()
	return s.index.Flush()
}

// Compact rewrites the whole store, leaving out all that is expired or deleted. Space comes back without it too, but
// later and not to the last byte.
func (s *Store) Compact(ctx context.Context) error {
	if err := s.index.Compact(ctx); err != nil {
		return err
	}
	if err := s.expireBodies(s.index.MinPhyOffset()); err != nil {
		return err
	}
	for _, f := range []*lsm.Family{s.bodies, s.batches, s.delayed, s.groups} {
		if err := f.Compact(ctx, nil, nil); err != nil {
			return err
		}
	}
	return nil
}

// Checkpoint makes a copy of the store in dir that [Open] accepts, by hard links where it can.
func (s *Store) Checkpoint(dir string) error { return s.index.Checkpoint(dir) }

// Metrics describes the engine. Its families are cq's, and four whose names begin with "own/mq.".
func (s *Store) Metrics() lsm.Metrics { return s.index.Metrics() }

// Err returns why writes have stopped, or nil.
func (s *Store) Err() error { return s.index.Err() }

// Close closes the store. Calls that are waiting return [lsm.ErrClosed].
func (s *Store) Close() error {
	if !s.life.End() {
		return lsm.ErrClosed
	}
	s.life.Wait()
	return s.index.Close()
}

// enterToWrite registers work that Close waits for. Unless it fails, s.life.Leave must follow.
func (s *Store) enterToWrite() error {
	if s.readOnly && s.life.Err() == nil {
		return lsm.ErrReadOnly
	}
	return s.life.Enter()
}

// errStop ends a scan early, with no error.
var errStop = errors.New("stop")

// scan visits the keys of f in span. The bytes hold only during the visit.
func scan(f *lsm.Family, span base.Span, visit func(key, value []byte) error) error {
	it, err := f.NewIter(span.Lower, span.Upper)
	if err != nil {
		return err
	}
	for err == nil && it.Next() {
		err = visit(it.Key(), it.Value())
	}
	return cmp.Or(it.Close(), ignore(err, errStop))
}

func ignore(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}
