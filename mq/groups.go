package mq

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/tidemark/tidemark/cq"
	"github.com/tidemark/tidemark/internal/base"
)

// Commit stores positions, all or none. One may move back, and one beyond the end of its queue is [cq.ErrOutOfRange].
func (s *Store) Commit(positions ...Position) error { return s.Publish(nil, positions...) }

func (s *Store) addPosition(p Position) error {
	if err := cmp.Or(checkName("group", p.Group), checkName("topic", p.Queue.Topic)); err != nil {
		return err
	}
	if p.Next < 0 {
		return base.Invalid("offset %d is negative", p.Next)
	}
	if next := s.nextOffset(p.Queue); p.Next > next {
		return fmt.Errorf("%w: offset %d of %s, whose next is %d", cq.ErrOutOfRange, p.Next, describe(p.Queue), next)
	}
	w := &s.writer
	w.key = appendPositionKey(w.key[:0], p.Group, p.Queue)
	w.value = appendInt64(w.value[:0], p.Next)
	w.batch.Set(s.groups, w.key, w.value)
	return nil
}

// Committed returns a group's position in a queue, or 0 if it has none. The messages there may have expired since.
func (s *Store) Committed(group string, q Queue) (int64, error) {
	if err := cmp.Or(checkName("group", group), checkName("topic", q.Topic)); err != nil {
		return 0, err
	}
	return getCount(s.groups, appendPositionKey(nil, group, q))
}

// Groups returns the groups that have a position, in order.
func (s *Store) Groups() (groups []string, err error) {
	it, err := s.groups.NewIter([]byte{positionPrefix}, []byte{positionPrefix + 1})
	if err != nil {
		return nil, err
	}
	for found := it.First(); found && err == nil; {
		var p Position
		p, err = parsePosition(it.Key(), it.Value())
		groups = append(groups, p.Group)
		found = it.SeekGE(withPrefix(namedKey(positionPrefix, p.Group)).Upper)
	}
	slices.Sort(groups)
	return groups, cmp.Or(it.Close(), err)
}

// Lag is a group's position in a queue, and how far behind that is.
type Lag struct {
	Position
	Messages int64 // live ones at or after Next
}

// Lag returns a group's lag in every queue of the topics in which it has a position, in order of topic and ID.
func (s *Store) Lag(group string) (lags []Lag, err error) {
	if err := checkName("group", group); err != nil {
		return nil, err
	}
	positions, lastTopic := map[Queue]int64{}, ""
	err = scan(s.groups, withPrefix(namedKey(positionPrefix, group)), func(key, value []byte) error {
		p, err := parsePosition(key, value)
		if p.Queue.Topic != lastTopic && err == nil {
			lastTopic = p.Queue.Topic
			var queues []Queue
			queues, err = s.Queues(p.Queue.Topic)
			for _, q := range queues {
				positions[q] = 0
			}
		}
		positions[p.Queue] = p.Next
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, q := range slices.SortedFunc(maps.Keys(positions), compareQueues) {
		first, next, err := s.Bounds(q)
		if err != nil {
			return nil, err
		}
		lags = append(lags, Lag{Position{group, q, positions[q]}, max(next-max(positions[q], first), 0)})
	}
	return lags, nil
}

// DeleteGroup deletes all of a group's positions. It need not exist.
func (s *Store) DeleteGroup(group string) error {
	if err := checkName("group", group); err != nil {
		return fmt.Errorf("mq: %w", err)
	}
	return s.write(func(w *writer) error {
		if err := w.deleteIfAny(s.groups, withPrefix(namedKey(positionPrefix, group))); err != nil {
			return err
		}
		return s.index.AppendWith(nil, &w.batch)
	})
}

func compareQueues(a, b Queue) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.ID, b.ID))
}

func describe(q Queue) string { return fmt.Sprintf("queue %d of topic %q", q.ID, q.Topic) }
