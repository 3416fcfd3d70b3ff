package cq

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/tidemark/tidemark/lsm"
)

// load builds the queue index from what is stored.
func (s *Store) load() error {
	entries, err := s.db.Family(entriesFamily)
	if err == nil {
		s.entries.Store(entries)
		s.parts = entries
		s.meta, err = s.db.Family(metaFamily)
	}
	if s.readOnly && errors.Is(err, lsm.ErrNotFound) {
		return nil // Its first Open was cut short, so it is empty.
	} else if err != nil {
		return err
	}
	s.writer.entries, s.writer.meta, s.writer.comingMark = entries, s.meta, s.MinPhyOffset()
	var queues []*queue
	if s.state, queues, err = s.readMeta(present); err != nil {
		return err
	}
	if err := s.findEnds(byNumber(queues)); err != nil {
		return err
	}
	s.queues = s.queues.withRoom(len(queues))
	mark := s.MinPhyOffset()
	for _, q := range queues {
		if q.firstPhy == noPhyOffset && q.lastPhy >= mark {
			// Its record promises live chunks, and there are none: the store was salvaged. A replay can fill it again.
			s.warn("cq: treating a queue as empty", slog.Any("error", lostEntries(q.name(), q.next-1)))
			q.lastPhy = mark - 1
		}
		s.state.nextNumber = max(s.state.nextNumber, q.number+1)
		s.queues.put(q)
	}
	return s.finishTruncation()
}

// readMeta returns the state, and the queues in order of name with the ends that their records give.
func (s *Store) readMeta(source iterSource) (st state, queues []*queue, err error) {
	err = source.scan(s.meta, prefixRange(statePrefix), func(_, value []byte) (err error) {
		st, err = parseState(value)
		return err
	})
	if err != nil {
		return st, nil, err
	}
	var previous Queue
	err = source.scan(s.meta, prefixRange(queuePrefix), func(key, value []byte) error {
		q, err := parseQueueRecord(key, value, previous)
		if err == nil {
			queues = append(queues, q)
			previous = q.name()
		}
		return err
	})
	return st, queues, err
}

// numbered is a queue with a copy of its number. Reading that through the pointer would miss the processor's cache.
type numbered struct {
	number int64
	queue  *queue
}

func byNumber(queues []*queue) []numbered {
	sorted := make([]numbered, len(queues))
	for i, q := range queues {
		sorted[i] = numbered{q.number, q}
	}
	slices.SortFunc(sorted, func(a, b numbered) int { return cmp.Compare(a.number, b.number) })
	return sorted
}

func sortByNumber(queues []*queue) {
	for i, sorted := range byNumber(queues) {
		queues[i] = sorted.queue
	}
}

// findEnds gives the queues that have live chunks the head and tail that those show. It steps through short queues
// and seeks over the middle of long ones.
func (s *Store) findEnds(queues []numbered) error {
	it, err := s.entries.Load().NewIter(nil, nil)
	if err != nil {
		return err
	}
	return cmp.Or(s.walkEnds(it, queues), it.Err(), it.Close())
}

func (s *Store) walkEnds(it *lsm.Iter, queues []numbered) error {
	const stepsBeforeSeek = 3
	var p part
	current, steps := int64(-1), 0
	for ok := it.First(); ok; {
		number, index, err := parseChunkKey(it.Key())
		if err != nil {
			return err
		}
		if err := p.parse(it.Value()); err != nil {
			return fmt.Errorf("key %x: %w", it.Key(), err)
		}
		if number != current {
			current, steps = number, 0
			s.state.nextNumber = max(s.state.nextNumber, number+1)
		}
		queues = skipTo(queues, number)
		if len(queues) > 0 && queues[0].number == number {
			if steps == 0 {
				queues[0].queue.head = head{index*chunkEntries + int64(p.from), p.firstPhyOffset()}
			}
			queues[0].queue.tail = tail{index*chunkEntries + int64(p.to), lastPhyOffset(p.data)}
		}
		steps++
		if steps == stepsBeforeSeek {
			ok = it.SeekLT(appendChunkKey(nil, number+1, 0))
		} else {
			ok = it.Next()
		}
	}
	return nil
}

// skipTo drops the queues before number from a list in order of number.
func skipTo(queues []numbered, number int64) []numbered {
	for len(queues) > 0 && queues[0].number < number {
		queues = queues[1:]
	}
	return queues
}

func lostEntries(name Queue, offset int64) error {
	return fmt.Errorf("%w: %s lacks entries near offset %d", lsm.ErrCorrupt, name.describe(), offset)
}
