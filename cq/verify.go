package cq

import (
	"cmp"
	"context"
	"fmt"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/lsm"
)

// Verify reads the whole store. It checks the engine's checksums, and that each queue's live entries are complete, in
// order and before [Store.Dispatched]. What it finds is [lsm.ErrCorrupt].
func (s *Store) Verify(ctx context.Context) error {
	if err := s.db.Verify(ctx); err != nil || s.meta == nil {
		return err
	}
	s.upkeep.Lock() // The mark must be the snapshot's.
	v := &verifier{mark: s.MinPhyOffset()}
	snapshot, err := s.db.Snapshot()
	s.upkeep.Unlock()
	if err != nil {
		return err
	}
	return cmp.Or(s.verifySnapshot(ctx, snapshot.NewIter, v), snapshot.Close())
}

func (s *Store) verifySnapshot(ctx context.Context, source iterSource, v *verifier) (err error) {
	var queues []*queue
	if v.state, queues, err = s.readMeta(source); err != nil {
		return err
	}
	sortByNumber(queues)
	for i, q := range queues {
		if q.number >= v.state.nextNumber || i > 0 && q.number == queues[i-1].number {
			return fmt.Errorf("%w: the number %d of %s is not its own", lsm.ErrCorrupt, q.number, q.name().describe())
		}
	}
	err = source.scan(s.meta, prefixRange(deletionPrefix), func(key, value []byte) error {
		_, err := parseDeletion(key, value)
		return cmp.Or(err, ctx.Err())
	})
	if err != nil {
		return err
	}
	v.queues = queues
	err = source.scan(s.entries.Load(), base.Span{}, func(key, value []byte) error {
		return cmp.Or(v.checkChunk(key, value), ctx.Err())
	})
	for len(v.queues) > 0 && err == nil {
		err = v.finishQueue()
	}
	return err
}

// A verifier walks the chunks and the queue records side by side.
type verifier struct {
	mark   int64
	state  state
	queues []*queue // those not yet finished, in order of number
	seen   bool     // whether queues[0] has shown a live entry
	end    tail     // of those it has shown
	chunk  chunk
}

func (v *verifier) checkChunk(key, value []byte) error {
	number, index, err := parseChunkKey(key)
	for err == nil && len(v.queues) > 0 && v.queues[0].number < number {
		err = v.finishQueue()
	}
	if err != nil {
		return err
	}
	if len(v.queues) == 0 || v.queues[0].number != number {
		return fmt.Errorf("%w: chunk %x belongs to no queue", lsm.ErrCorrupt, key)
	}
	name, c := v.queues[0].name(), &v.chunk
	err = c.unpack(value)
	if err == nil && c.slots[c.to-1].PhyOffset != lastPhyOffset(value) {
		err = errBadChunk
	}
	if err != nil {
		return fmt.Errorf("%s at offset %d: %w", name.describe(), index*chunkEntries, err)
	}
	c.dropBelow(v.mark)
	for slot := c.from; slot < c.to; slot++ {
		e := &c.slots[slot]
		e.Offset = index*chunkEntries + int64(slot)
		if v.seen && e.Offset != v.end.next {
			return lostEntries(name, v.end.next)
		}
		if err := v.checkEntry(e); err != nil {
			return fmt.Errorf("%w: %s at offset %d: %v", lsm.ErrCorrupt, name.describe(), e.Offset, err)
		}
		v.seen, v.end = true, tail{e.Offset + 1, e.PhyOffset}
	}
	return nil
}

func (v *verifier) checkEntry(e *Entry) error {
	switch {
	case v.seen && e.PhyOffset <= v.end.lastPhy:
		return fmt.Errorf("physical offset %d follows %d", e.PhyOffset, v.end.lastPhy)
	case e.PhyOffset >= v.state.dispatched && !v.state.truncating:
		return fmt.Errorf("physical offset %d is not before the dispatched %d", e.PhyOffset, v.state.dispatched)
	}
	return e.check()
}

// finishQueue checks that the chunks reach at least as far as the queue had come when its record was written.
func (v *verifier) finishQueue() error {
	q, seen := v.queues[0], v.seen
	v.queues = v.queues[1:]
	v.seen = false
	if seen && v.end.next < q.next || !seen && q.lastPhy >= v.mark {
		return lostEntries(q.name(), q.next-1)
	}
	return nil
}
