package mq

import (
	"cmp"
	"time"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/lifetime"
)

const (
	// Each expiry costs a few fsyncs, so retention lets a sixteenth of MaxAge or MaxBytes build up between two.
	retentionSlack = 16
	minPause       = 10 * time.Millisecond
	maxPause       = time.Second // so that a worker soon notices that the clock was set
)

// Expire applies a retention once, as [Options.MaxAge] and [Options.MaxBytes] do all the time. Zero means no limit. It
// is durable when it returns, and the space comes back in the background.
func (s *Store) Expire(maxAge time.Duration, maxBytes int64) error {
	if err := checkRetention(maxAge, maxBytes); err != nil {
		return err
	}
	if err := s.enterToWrite(); err != nil {
		return err
	}
	defer s.life.Leave()
	s.expiring.Lock()
	defer s.expiring.Unlock()
	end, totalBytes := s.written()
	now, mark := time.Now(), s.index.MinPhyOffset()
	var refunds []batchRecord // of the deleted messages at and after the batch in hand
	var liveBytes, deletedBytes int64
	err := scan(s.batches, base.Span{Lower: refundKey(mark)}, func(key, value []byte) error {
		address, _ := stampKey(key, nil)
		size, err := parseCount(key, value)
		refunds = append(refunds, batchRecord{address: int64(address), size: size})
		deletedBytes += size
		return err
	})
	if err != nil {
		return err
	}
	err = scan(s.batches, base.Span{Lower: appendInt64(nil, mark), Upper: appendInt64(nil, end)}, func(key, value []byte) error {
		b, err := parseBatchRecord(key, value)
		if err != nil {
			return err
		}
		s.expiredBytes = b.earlierBytes
		liveBytes = totalBytes - b.earlierBytes - deletedBytes
		size := b.size
		for ; len(refunds) > 0 && refunds[0].address < b.address+b.size; refunds = refunds[1:] {
			size -= refunds[0].size
			deletedBytes -= refunds[0].size
		}
		tooOld := maxAge > 0 && now.Sub(b.time) > maxAge
		tooMany := maxBytes > 0 && liveBytes > max(maxBytes, size)
		switch {
		case tooOld || tooMany:
			mark = b.address + b.size
			liveBytes -= size
		case maxAge == 0 || !b.time.After(now):
			return errStop
		}
		return nil // A batch that a wrong clock dated in the future goes with the first later one that is too old.
	})
	if err != nil {
		return err
	}
	if err := s.index.Expire(mark); err != nil {
		return err
	}
	// Whole segments go by deleting files, while a part of one must be rewritten. That is worth it only if the part is
	// large beside what is live.
	if wholeSegments := segmentStart(segmentOf(mark)); mark-wholeSegments <= liveBytes/4 {
		mark = wholeSegments
	}
	return s.expireBodies(mark)
}

// expireBodies must follow the index's expiry, or a live entry could lack its message.
func (s *Store) expireBodies(mark int64) error {
	return cmp.Or(s.bodies.RaiseTideMark(uint64(mark)), s.batches.RaiseTideMark(uint64(mark)))
}

// applyRetention runs with no limits too: a crash may have come between the tide marks of an expiry.
func (s *Store) applyRetention() (time.Duration, error) {
	pause := lifetime.Forever
	if s.opts.MaxBytes > 0 {
		pause = maxPause / 4
		s.writing.Lock()
		s.writer.retainAt = s.writer.totalBytes + max(s.opts.MaxBytes/retentionSlack, pageBytes)
		s.writing.Unlock()
	}
	if s.opts.MaxAge > 0 {
		pause = min(pause, maxPause, max(s.opts.MaxAge/retentionSlack, minPause))
	}
	return pause, s.Expire(s.opts.MaxAge, s.opts.MaxBytes)
}

func checkRetention(maxAge time.Duration, maxBytes int64) error {
	if maxAge < 0 || maxBytes < 0 {
		return base.Invalid("a retention of %v and %d bytes: neither may be negative", maxAge, maxBytes)
	}
	return nil
}
