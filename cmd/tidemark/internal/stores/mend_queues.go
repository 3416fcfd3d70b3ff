package stores

import (
	"context"
	"errors"

	"github.com/tidemark/tidemark/cq"
	"github.com/tidemark/tidemark/lsm"
)

const batchEntries = 4096

// A CutQueue had the offsets from OldFirst, and keeps those in [First, Next).
type CutQueue struct {
	cq.Queue
	OldFirst, First, Next int64
}

func mendQueues(ctx context.Context, dir, scratch string, loss Loss) (Mended, error) {
	if len(loss.Families) == 0 {
		return Mended{Dir: dir}, nil
	}
	cut, err := copyQueues(ctx, dir, scratch)
	return Mended{Dir: scratch, Queues: cut}, err
}

// copyQueues makes a sound store from one that lacks some chunks, and returns the queues that it cut.
// A loss at either end of a queue leaves no trace, and one near the mark can pass for expiry.
func copyQueues(ctx context.Context, fromDir, toDir string) (cut []CutQueue, err error) {
	from, err := cq.Open(fromDir, &cq.Options{Engine: lsm.Options{ReadOnly: true}})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, from.Close()) }()
	to, err := cq.Open(toDir, nil)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, to.Close()) }()
	if err := to.Expire(from.MinPhyOffset()); err != nil {
		return nil, err
	}
	topics, err := from.Topics()
	if err != nil {
		return nil, err
	}
	for _, topic := range topics {
		queues, err := from.Queues(topic)
		if err != nil {
			return nil, err
		}
		for _, queue := range queues {
			kept, err := keptOf(ctx, from, queue)
			if err == nil {
				err = copyEntries(ctx, from, to, kept)
			}
			if err != nil {
				return nil, err
			}
			if kept.First != kept.OldFirst {
				cut = append(cut, kept)
			}
		}
	}
	return cut, to.Flush()
}

// keptOf finds a queue's newest unbroken stretch: keeping that one lets the broker number on.
func keptOf(ctx context.Context, store *cq.Store, queue cq.Queue) (CutQueue, error) {
	first, next, err := store.Bounds(queue)
	if err != nil {
		return CutQueue{}, err
	}
	kept := CutQueue{Queue: queue, OldFirst: first, First: next, Next: next}
	var entries []cq.Entry
	for step := int64(batchEntries); kept.First > first && step > 0; {
		from := max(kept.First-step, first)
		entries, err = store.Pull(entries[:0], queue, from, int(kept.First-from))
		switch {
		case ctx.Err() != nil:
			return kept, ctx.Err()
		case err == nil:
			kept.First = from
		case errors.Is(err, lsm.ErrCorrupt):
			step /= 2
		default:
			return kept, err
		}
	}
	return kept, nil
}

func copyEntries(ctx context.Context, from, to *cq.Store, kept CutQueue) error {
	if kept.First == kept.Next {
		return to.RestartQueue(kept.Queue, kept.Next)
	}
	var records []cq.Record
	for entry, err := range from.Entries(kept.Queue, kept.First) {
		if err != nil {
			return err
		}
		records = append(records, cq.Record{Queue: kept.Queue, Entry: entry})
		if len(records) == batchEntries {
			if err := errors.Join(to.Append(records), ctx.Err()); err != nil {
				return err
			}
			records = records[:0]
		}
	}
	return to.Append(records)
}
