package mq

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/cq"
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/lsm"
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
	w.batch.Set(s.groups.Family, w.key, w.value)
	return nil
}

// Committed returns a group's position in a queue, or 0 if it has none. The messages there may have expired since.
func (s *Store) Committed(group string, q Queue) (int64, error) {
	if err := cmp.Or(s.life.Err(), checkName("group", group), checkName("topic", q.Topic)); err != nil {
		return 0, err
	}
	return s.groups.getCount(appendPositionKey(nil, group, q))
}

// Groups returns the groups that have a position, in order.
func (s *Store) Groups() ([]string, error) {
	var groups []string
	err := s.groups.withIter(withPrefix([]byte{positionPrefix}), func(it *lsm.Iter) error {
		for found := it.First(); found; {
			p, err := parsePosition(it.Key(), it.Value())
			if err != nil {
				return err
			}
			groups = append(groups, p.Group)
			found = it.SeekGE(withPrefix(appendGroupKey(nil, p.Group)).Upper)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	slices.Sort(groups)
	return groups, nil
}

// Lag is a group's position in a queue, and how far behind that is.
type Lag struct {
	Position
	Messages int64 // live ones at or after Next
}

// Lag returns a group's lag in every queue of the topics in which it has a position, in order of topic and ID.
func (s *Store) Lag(group string) ([]Lag, error) {
	if err := checkName("group", group); err != nil {
		return nil, err
	}
	positions, topics := map[Queue]int64{}, map[string]bool{}
	err := s.groups.scan(withPrefix(appendGroupKey(nil, group)), func(key, value []byte) error {
		p, err := parsePosition(key, value)
		positions[p.Queue] = p.Next
		topics[p.Queue.Topic] = true
		return err
	})
	if err != nil {
		return nil, err
	}
	for topic := range topics {
		queues, err := s.Queues(topic)
		if err != nil {
			return nil, err
		}
		for _, q := range queues {
			if _, has := positions[q]; !has {
				positions[q] = 0
			}
		}
	}
	lags := make([]Lag, 0, len(positions))
	for q, position := range positions {
		first, next, err := s.Bounds(q)
		if err != nil {
			return nil, err
		}
		lags = append(lags, Lag{Position{group, q, position}, max(next-max(position, first), 0)})
	}
	slices.SortFunc(lags, func(a, b Lag) int { return compareQueues(a.Queue, b.Queue) })
	return lags, nil
}

// DeleteGroup deletes all of a group's positions. It need not exist.
func (s *Store) DeleteGroup(group string) error {
	if err := checkName("group", group); err != nil {
		return fmt.Errorf("mq: %w", err)
	}
	return s.write(func(w *writer) error {
		if err := s.groups.deleteIfAny(&w.batch, withPrefix(appendGroupKey(nil, group))); err != nil {
			return err
		}
		return s.index.AppendWith(nil, &w.batch)
	})
}

func (s *Store) deletePositionsIn(b *lsm.Batch, topic string) error {
	groups, err := s.Groups()
	if err != nil {
		return err
	}
	for _, group := range groups {
		if err := s.groups.deleteIfAny(b, withPrefix(appendName(appendGroupKey(nil, group), topic))); err != nil {
			return err
		}
	}
	return nil
}

func compareQueues(a, b Queue) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.ID, b.ID))
}

func describe(q Queue) string { return fmt.Sprintf("queue %d of topic %q", q.ID, q.Topic) }
