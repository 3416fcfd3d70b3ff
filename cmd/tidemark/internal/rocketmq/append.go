package rocketmq

import (
	"cmp"
	"errors"
	"slices"

	"github.com/tidemark/tidemark/cq"
)

// A refusal is the store's error for a batch. Only the goroutine that reads the log can name its file.
type refusal struct {
	error
	phyOffset int64
}

func (r refusal) Unwrap() error { return r.error }

// append stores a batch of whole messages. If one does not continue its queue, append halves the
// batch to find it, and keeps everything before it.
func (ix *indexer) append(batch []cq.Record) error {
	err := ix.store.Append(batch)
	if errors.Is(err, cq.ErrOutOfOrder) {
		if half := messageBoundary(batch); half > 0 {
			if err := ix.append(batch[:half]); err != nil {
				return err
			}
			return ix.append(batch[half:])
		}
		if err = ix.restartQueues(batch); err == nil {
			err = ix.store.Append(batch)
		}
	}
	if err != nil {
		return refusal{err, batch[0].Entry.PhyOffset}
	}
	for i := range batch {
		if startsMessage(batch, i) {
			ix.stats.Messages++
			ix.stats.Bytes += int64(batch[i].Entry.Size)
		}
	}
	ix.stats.Entries += int64(len(batch))
	return nil
}

func startsMessage(batch []cq.Record, i int) bool {
	return i == 0 || batch[i].Entry.PhyOffset != batch[i-1].Entry.PhyOffset
}

// messageBoundary returns an index near the middle where a message starts, or 0 if there is only
// one. A message and its copies stay together, because indexing resumes after the last one stored.
func messageBoundary(batch []cq.Record) int {
	for i := max(len(batch)/2, 1); i < len(batch); i++ {
		if startsMessage(batch, i) {
			return i
		}
	}
	return slices.IndexFunc(batch, func(r cq.Record) bool {
		return r.Entry.PhyOffset == batch[len(batch)-1].Entry.PhyOffset
	})
}

// restartQueues empties the queues that one message does not continue, where that is allowed.
func (ix *indexer) restartQueues(records []cq.Record) error {
	for _, r := range records {
		first, next, err := ix.store.Bounds(r.Queue)
		switch {
		case err != nil || first == next || r.Entry.Offset == next:
		case r.Entry.Offset == 0:
			ix.warnf("topic %q starts again at offset 0 at physical offset %d: it was deleted and made again, "+
				"so its older entries are dropped", r.Queue.Topic, r.Entry.PhyOffset)
			err = ix.dropOldQueues(r.Queue)
		case ix.opts.RestartOnGap:
			ix.warnf("queue %d of topic %q jumps from offset %d to %d at physical offset %d, "+
				"so its older entries are dropped", r.Queue.ID, r.Queue.Topic, next, r.Entry.Offset, r.Entry.PhyOffset)
			err = ix.store.DeleteQueue(r.Queue)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// warnOfQuietRestarts finds the queues that start again with no live entry, which the store lets pass.
// Their topic's other queues stay, since the deletion may be older than all of them.
func (ix *indexer) warnOfQuietRestarts(batch []cq.Record) {
	mark := ix.store.MinPhyOffset()
	for i := range batch {
		r := &batch[i]
		if r.Entry.Offset != 0 || r.Entry.PhyOffset < mark {
			continue
		}
		if first, next, err := ix.store.Bounds(r.Queue); err == nil && first == next && next > 0 {
			ix.warnf("queue %d of topic %q had reached offset %d, and starts again at 0 at physical offset %d: "+
				"the topic was deleted and made again", r.Queue.ID, r.Queue.Topic, next, r.Entry.PhyOffset)
		}
	}
}

// A queueSpan is the stretch of the log, [start, end), that a queue's entries cover.
type queueSpan struct {
	queue      cq.Queue
	start, end int64
}

// dropOldQueues deletes the queues that belong to a topic's earlier life, given one that does. The
// log does not record the deletion, and the new topic may have filled other queues already. But
// the deletion came after every old entry, so a queue that began before one of those is old too.
func (ix *indexer) dropOldQueues(known cq.Queue) error {
	knownSpan, err := ix.span(known)
	if err != nil {
		return err
	}
	spans, err := ix.spans(known.Topic)
	if err != nil {
		return err
	}
	slices.SortFunc(spans, func(a, b queueSpan) int { return cmp.Compare(a.start, b.start) })
	deletedAfter := knownSpan.end
	for _, span := range spans {
		if span.start >= deletedAfter || span.queue == known {
			continue
		}
		deletedAfter = max(deletedAfter, span.end)
		if err := ix.store.DeleteQueue(span.queue); err != nil {
			return err
		}
	}
	// This one goes last, so that a run that is cut off here meets the restart again.
	return ix.store.DeleteQueue(known)
}

func (ix *indexer) spans(topic string) ([]queueSpan, error) {
	queues, err := ix.store.Queues(topic)
	spans := make([]queueSpan, len(queues))
	for i := 0; i < len(queues) && err == nil; i++ {
		spans[i], err = ix.span(queues[i])
	}
	return spans, err
}

// span counts expired entries as lying at physical offset 0.
func (ix *indexer) span(queue cq.Queue) (queueSpan, error) {
	span := queueSpan{queue: queue}
	first, next, err := ix.store.Bounds(queue)
	if err != nil || first == next {
		return span, err
	}
	ends, err := ix.store.Pull(nil, queue, first, 1)
	if err != nil {
		return span, err
	}
	if ends, err = ix.store.Pull(ends, queue, next-1, 1); err != nil {
		return span, err
	}
	span.end = ends[1].PhyOffset + int64(ends[1].Size)
	if first == 0 {
		span.start = ends[0].PhyOffset
	}
	return span, nil
}
