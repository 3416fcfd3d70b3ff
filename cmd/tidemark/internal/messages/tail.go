package messages

import (
	"cmp"
	"context"
	"fmt"
	"slices"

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
}

// Advance gives the messages that have come since its last call. If some expired before it saw them,
// that is an error.
func (t *Tail) Advance(ctx context.Context, store *mq.Store, visit func(mq.Message) error) error {
	from, next, err := store.Bounds(t.Queue)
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
	return nil
}
