package mq

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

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
	index                   *cq.Store
	bodies, delayed, groups family
	opts                    Options
	life                    *lifetime.Lifetime

	// The locks, in the order they are taken. Reads take neither.
	expiring sync.Mutex
	writing  sync.Mutex // guards writer
	writer   writer

	waiters          waiters
	timer, retention worker
}

// Open opens the store in dir, and makes it if there is none. It applies retention before it returns.
func Open(dir string, opts *Options) (*Store, error) {
	s := &Store{life: lifetime.New()}
	if opts != nil {
		s.opts = *opts
	}
	if err := checkRetention(s.opts.MaxAge, s.opts.MaxBytes); err != nil {
		return nil, err
	}
	engine := s.opts.Engine
	engine.Family = familyOptions
	engine.SyncWrites = false // Store.write syncs after it has let the next writer in.
	var err error
	if s.index, err = cq.Open(dir, &cq.Options{Engine: engine}); err != nil {
		return nil, err
	}
	if err := s.load(); err != nil {
		return nil, errors.Join(fmt.Errorf("mq: opening %s: %w", dir, err), s.index.Close())
	}
	if !engine.ReadOnly {
		s.retention.start(s, "mq: cannot expire messages, and will keep trying", s.applyRetention)
		s.timer.start(s, "mq: cannot deliver delayed messages, and will keep trying", s.deliverDue)
	}
	return s, nil
}

func familyOptions(name string) lsm.FamilyOptions {
	if name == bodiesFamily {
		return lsm.FamilyOptions{Stamp: stampBody}
	}
	return lsm.FamilyOptions{}
}

func (s *Store) load() error {
	names := []string{bodiesFamily, delayedFamily, groupsFamily}
	stored := s.index.Families()
	for _, name := range stored {
		if strings.HasPrefix(name, familyPrefix) && !slices.Contains(names, name) {
			return fmt.Errorf("%w: its family %q is of a newer release", lsm.ErrIncompatible, name)
		}
	}
	if !slices.Contains(stored, bodiesFamily) && (len(stored) > 0 || s.index.Dispatched() > 0) {
		return fmt.Errorf("%w: it is a plain cq store, which holds no messages", lsm.ErrIncompatible)
	}
	for i, f := range []*family{&s.bodies, &s.delayed, &s.groups} {
		if s.opts.Engine.ReadOnly && !slices.Contains(stored, names[i]) {
			continue
		}
		var err error
		if f.Family, err = s.index.Family(names[i]); err != nil {
			return err
		}
	}
	if s.opts.Engine.ReadOnly {
		return nil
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

// DeleteTopic deletes a topic's queues, its delayed messages and every group's positions in it, durably and all at
// once. A later message starts its queue again at offset 0.
func (s *Store) DeleteTopic(topic string) error {
	if err := checkName("topic", topic); err != nil {
		return fmt.Errorf("mq: %w", err)
	}
	return s.write(func(w *writer) error {
		err := errors.Join(
			s.eachSegment(0, func(segment uint32) error { return s.bodies.deleteIfAny(&w.batch, topicBodies(segment, topic)) }),
			s.delayed.deleteIfAny(&w.batch, withPrefix(appendName([]byte{waitingPrefix}, topic))),
			s.deletePositionsIn(&w.batch, topic),
		)
		if err != nil {
			return err
		}
		w.batch.Set(s.groups.Family, deletionKey(topic), nil)
		if err := s.index.DeleteTopicWith(topic, &w.batch); err != nil {
			return err
		}
		s.waiters.failTopic(topic)
		return nil
	})
}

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
	if err := s.bodies.RaiseTideMark(uint64(s.index.MinPhyOffset())); err != nil {
		return err
	}
	for _, f := range []family{s.bodies, s.delayed, s.groups} {
		if err := f.Compact(ctx, nil, nil); err != nil {
			return err
		}
	}
	return nil
}

// Checkpoint makes a copy of the store in dir that [Open] accepts, by hard links where it can.
func (s *Store) Checkpoint(dir string) error { return s.index.Checkpoint(dir) }

// Metrics describes the engine. Its families are cq's, with "own/mq.bodies", "own/mq.delayed" and "own/mq.groups".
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
	if s.opts.Engine.ReadOnly && s.life.Err() == nil {
		return lsm.ErrReadOnly
	}
	return s.life.Enter()
}

func (s *Store) warn(message string, err error) {
	if logger := s.opts.Engine.Logger; logger != nil {
		logger.Warn(message, slog.Any("error", err))
	}
}

func checkRetention(maxAge time.Duration, maxBytes int64) error {
	if maxAge < 0 || maxBytes < 0 {
		return base.Invalid("a retention of %v and %d bytes: neither may be negative", maxAge, maxBytes)
	}
	return nil
}
