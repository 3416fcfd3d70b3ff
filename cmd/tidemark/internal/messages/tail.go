package messages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidemark/tidemark/cq"
	"github.com/tidemark/tidemark/mq"
)

// A Start finds the offset at which a tail begins, in a queue whose live offsets are [first, next).
type Start func(store *mq.Store, q mq.Queue, first, next int64) (int64, error)

// AtOffset starts at an offset, which must be live or the next.
func AtOffset(offset int64) Start {
	return func(*mq.Store, mq.Queue, int64, int64) (int64, error) { return offset, nil }
}

// BeforeEnd starts with the last count messages, or as many as there are.
func BeforeEnd(count int64) Start {
	return func(_ *mq.Store, _ mq.Queue, first, next int64) (int64, error) { return max(first, next-count), nil }
}

// AtGroup starts with the messages that a group has yet to handle. The group must exist.
func AtGroup(group string) Start {
	return func(store *mq.Store, q mq.Queue, first, _ int64) (int64, error) {
		groups, err := store.Groups()
		if err != nil {
			return 0, err
		}
		if !slices.Contains(groups, group) {
			return 0, fmt.Errorf("there is no group %q; 'tidemark mq lag' lists them", group)
		}
		position, err := store.Committed(group, q)
		return max(first, position), err
	}
}

// A Tail reads one queue, through one open of its store after another.
type Tail struct {
	Queue mq.Queue
	Start Start // nil for the oldest message
	Tags  []string
	Left  int64 // how many more to give; negative for all

	// The queue's next offset at the last look, and the time of the message before it, if that could be read.
	end     int64
	endTime time.Time
}

// Advance gives the messages that have come since its last call. If some expired before it saw them,
// or the topic was deleted, that is an error.
func (t *Tail) Advance(ctx context.Context, store *mq.Store, visit func(mq.Message) error) error {
	from, next, err := store.Bounds(t.Queue)
	if err == nil {
		err = t.checkSameQueue(store, from, next)
	}
	if err == nil && t.Start != nil {
		from, err = t.Start(store, t.Queue, from, next)
	}
	if err != nil || t.Left == 0 {
		return err
	}
	for message, err := range store.Read(t.Queue, from, t.Tags...) {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if err := visit(message); err != nil {
			return err
		}
		t.Left--
		if t.Left == 0 {
			return nil
		}
	}
	t.Start = AtOffset(next)
	t.end = next
	t.endTime, err = t.timeBefore(store, next)
	return err
}

// checkSameQueue tells a queue that has grown from one that was deleted and has been filled again.
func (t *Tail) checkSameQueue(store *mq.Store, first, next int64) error {
	same := next >= t.end
	if same && first < t.end {
		endTime, err := t.timeBefore(store, t.end)
		if err != nil {
			return err
		}
		same = endTime.Equal(t.endTime)
	}
	if !same {
		return fmt.Errorf("queue %d of topic %q: %w", t.Queue.ID, t.Queue.Topic, mq.ErrTopicDeleted)
	}
	return nil
}

// timeBefore returns the time of the message just before end, or zero if there is none.
func (t *Tail) timeBefore(store *mq.Store, end int64) (time.Time, error) {
	for message, err := range store.Read(t.Queue, max(end-1, 0)) {
		if err == nil && message.Offset == end-1 {
			return message.Time, nil
		} else if err != nil && !errors.Is(err, cq.ErrExpired) {
			return time.Time{}, err
		}
		break
	}
	return time.Time{}, nil
}
