package mq

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/tidemark/tidemark/cq"
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/lsm"
)

const (
	// The buffers of a batch are kept for the next, unless it had more than keptWrites or keptBytes.
	keptWrites = 1 << 14
	keptBytes  = 4 << 20

	// chargePerWrite is more than a memtable takes for a write and its index entry, besides their bytes.
	chargePerWrite  = 192
	maxSegmentBytes = 1 << 30
	lastSegment     = math.MaxInt32
)

// A writer builds one commit at a time, and knows where the last one ended.
type writer struct {
	end        int64 // the address of the next message
	totalBytes int64 // the sizes of all batches, added up
	charged    int64 // about how much memory the writes since the start of the segment take
	serial     int64 // of the next delayed message
	// No timer lies before firstTimer. It keeps the search for due messages from passing over those already delivered.
	firstTimer []byte
	// Retention is woken when totalBytes passes retainAt.
	retainAt int64

	batch      lsm.Batch
	records    []cq.Record
	next       map[Queue]int64 // the coming next offsets of the queues in records
	size       int64           // of the messages in records
	delays     bool            // the batch has a new timer
	key, value []byte
}

// loadWriter starts a new segment, since Open has flushed the last one.
func (s *Store) loadWriter() error {
	w := &s.writer
	*w = writer{end: s.index.Dispatched(), firstTimer: []byte{timerPrefix}, retainAt: math.MaxInt64, next: map[Queue]int64{}}
	it, err := s.batches.NewIter(nil, []byte{refundPrefix})
	if err != nil {
		return err
	}
	if it.Last() {
		var last batchRecord
		last, err = parseBatchRecord(it.Key(), it.Value())
		w.end = max(w.end, last.address+last.size)
		w.totalBytes = last.earlierBytes + last.size
	}
	w.endSegment()
	if err := cmp.Or(it.Close(), err); err != nil {
		return err
	}
	w.serial, err = getCount(s.delayed, []byte{serialPrefix})
	return err
}

// Publish stores all of messages and commits, or none. The messages can be read when it returns, but for those that are
// delayed. On success it sets the Offset and Time of each. A position may count the messages of the same call.
func (s *Store) Publish(messages []Message, commits ...Position) error {
	size := 0
	for i := range messages {
		if err := messages[i].check(); err != nil {
			return fmt.Errorf("mq: message %d: %w", i, err)
		}
		size += messages[i].size()
		if size > MaxBatchBytes {
			return fmt.Errorf("mq: message %d: %w", i, base.TooLarge("batch", size, MaxBatchBytes))
		}
	}
	return s.write(func(w *writer) error {
		if err := s.makeRoom(size, len(messages)); err != nil {
			return err
		}
		now := time.Now().Round(0)
		for i := range messages {
			if m := &messages[i]; m.DeliverAt.After(now) {
				s.addDelayed(m, w.serial)
			} else {
				s.addMessage(m, now)
			}
		}
		for i, p := range commits {
			if err := s.addPosition(p); err != nil {
				return fmt.Errorf("mq: position %d: %w", i, err)
			}
		}
		if err := s.commit(now); err != nil {
			return err
		}
		joined := w.records
		for i := range messages {
			m := &messages[i]
			m.Time, m.Offset = now, -1
			if !m.DeliverAt.After(now) {
				m.Offset = joined[0].Entry.Offset
				joined = joined[1:]
			}
		}
		return nil
	})
}

// write runs work as the only writer, and then makes the sync that the options may ask for.
func (s *Store) write(work func(*writer) error) error {
	if err := s.enterToWrite(); err != nil {
		return err
	}
	defer s.life.Leave()
	if err := s.withWriter(work); err != nil || !s.opts.Engine.SyncWrites {
		return err
	}
	return s.index.Sync()
}

func (s *Store) withWriter(work func(*writer) error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	defer s.writer.reset()
	return work(&s.writer)
}

func (s *Store) written() (end, totalBytes int64) {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.writer.end, s.writer.totalBytes
}

func (w *writer) reset() {
	if w.batch.Len() > keptWrites || w.batch.Size() > keptBytes {
		w.batch, w.records, w.next, w.value = lsm.Batch{}, nil, map[Queue]int64{}, nil
	}
	w.batch.Reset()
	clear(w.records)
	clear(w.next)
	w.records, w.size, w.delays = w.records[:0], 0, false
}

// makeRoom ends the segment and flushes it, if the engine would otherwise start a flush within the coming messages.
// Two flushes that shared a segment would overlap, and compaction would have to write their messages again.
func (s *Store) makeRoom(bytes, messages int) error {
	w, limit := &s.writer, int64(maxSegmentBytes)
	budget := cmp.Or(s.opts.Engine.MemtableBytes, base.DefaultMemtableBytes)
	if budget > 0 {
		limit = min(limit, budget/16*7) // The engine flushes at half.
	}
	if w.charged+int64(bytes+messages*chargePerWrite) > limit {
		hasMessages := w.end != segmentStart(segmentOf(w.end))
		w.endSegment()
		if hasMessages && budget > 0 {
			_ = s.index.StartFlush() // The engine logs a failure and tries again, and refuses the commit if it must.
		}
	}
	if segmentOf(w.end) >= lastSegment {
		return fmt.Errorf("%w: the store has used all of its %d segments", lsm.ErrTooLarge, lastSegment)
	}
	return nil
}

func (w *writer) endSegment() {
	if segment := segmentOf(w.end); w.end != segmentStart(segment) && segment < lastSegment {
		w.end = segmentStart(segment + 1)
	}
	w.charged = 0
}

// nextOffset counts the messages of the coming commit too.
func (s *Store) nextOffset(q Queue) int64 {
	if next, found := s.writer.next[q]; found {
		return next
	}
	return s.index.NextOffset(q)
}

// addMessage puts m at the end of its queue, in the coming commit.
func (s *Store) addMessage(m *Message, now time.Time) {
	w := &s.writer
	e := cq.Entry{
		Offset: s.nextOffset(m.Queue), PhyOffset: w.end + w.size, Size: int32(m.size()),
		TagsCode: cq.TagsCode(m.Tag), StoreTime: now.UnixMilli(),
	}
	w.next[m.Queue] = e.Offset + 1
	w.size += int64(e.Size)
	w.records = append(w.records, cq.Record{Queue: m.Queue, Entry: e})
	w.key = appendBodyKey(w.key[:0], segmentOf(w.end), m.Queue, e.Offset)
	w.value = appendContent(appendInt64(appendInt64(w.value[:0], e.PhyOffset), now.UnixNano()), m)
	w.batch.Set(s.bodies, w.key, w.value)
}

func (s *Store) commit(now time.Time) error {
	w := &s.writer
	if len(w.records) > 0 {
		w.key = appendInt64(w.key[:0], w.end)
		w.value = batchRecord{address: w.end, time: now, size: w.size, earlierBytes: w.totalBytes}.appendTo(w.value[:0])
		w.batch.Set(s.batches, w.key, w.value)
	}
	if w.delays {
		w.batch.Set(s.delayed, []byte{serialPrefix}, appendInt64(w.value[:0], w.serial))
	}
	if err := s.index.AppendWith(w.records, &w.batch); err != nil {
		return err
	}
	w.end += w.size
	w.totalBytes += w.size
	w.charged += int64(w.batch.Size() + w.batch.Len()*chargePerWrite)
	s.waiters.wake(w.records)
	if w.totalBytes > w.retainAt {
		w.retainAt = math.MaxInt64
		s.retention.Ring()
	}
	return nil
}
