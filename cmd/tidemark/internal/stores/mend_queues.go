package stores

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/cq"
	"github.com/tidemark/tidemark/lsm"
)

const (
	batchEntries = 4096
	batchBytes   = 1 << 20
)

// A CutQueue had the offsets from OldFirst, and keeps those in [First, Next).
type CutQueue struct {
	cq.Queue
	OldFirst, First, Next int64
}

// mendQueues builds the store anew if its index lost keys, since a queue cannot have gaps.
func mendQueues(ctx context.Context, f Folder, scratch string, loss Loss) (Mended, error) {
	if !slices.ContainsFunc(loss.Families, isIndexFamily) {
		return Mended{Dir: f.Dir}, nil
	}
	engine, err := f.Complete(lsm.Options{})
	if err != nil {
		return Mended{}, fmt.Errorf("the index is damaged, and mending it rewrites every family: %w", err)
	}
	cut, err := copyQueues(ctx, f.Dir, scratch, engine)
	return Mended{Dir: scratch, Queues: cut}, err
}

// copyQueues makes a sound store from one that lacks some chunks, and returns the queues that it cut.
// A loss at either end of a queue leaves no trace, and one near the mark can pass for expiry.
func copyQueues(ctx context.Context, fromDir, toDir string, engine lsm.Options) (cut []CutQueue, err error) {
	from, err := cq.Open(fromDir, &cq.Options{Engine: lsm.Options{ReadOnly: true}})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, from.Close()) }()
	to, err := cq.Open(toDir, &cq.Options{Engine: engine})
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
	for _, name := range from.Families() {
		if err := copyOwnFamily(ctx, from, to, name); err != nil {
			return nil, fmt.Errorf("copying family %q: %w", name, err)
		}
	}
	return cut, to.Flush()
}

func copyOwnFamily(ctx context.Context, from, to *cq.Store, name string) (err error) {
	source, sourceErr := from.Family(name)
	target, targetErr := to.Family(name)
	if err := cmp.Or(sourceErr, targetErr); err != nil {
		return err
	}
	it, err := source.NewIter(nil, nil)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, it.Close()) }()
	var batch lsm.Batch
	for it.Next() {
		batch.Set(target, it.Key(), it.Value())
		if batch.Size() >= batchBytes {
			if err := cmp.Or(to.AppendWith(nil, &batch), ctx.Err()); err != nil {
				return err
			}
			batch.Reset()
		}
	}
	if err := it.Err(); err != nil {
		return err
	}
	return to.AppendWith(nil, &batch)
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
