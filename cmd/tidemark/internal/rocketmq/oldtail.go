package rocketmq

import (
	"errors"
	"fmt"
	"slices"
)

// After a crash or a failover, a broker cuts its log by moving its write position back, and zeroes
// nothing. Until it has written over them, the dropped records follow the live ones in the last file.

// restartMillis is less than any restart of a broker takes.
const restartMillis = 1000

// checkEnd refuses an Options.End that is not between two records of the log.
func (ix *indexer) checkEnd() error {
	end := ix.opts.End
	if end == 0 {
		return nil
	}
	if mark := ix.store.MinPhyOffset(); end < mark {
		return fmt.Errorf("the log cannot end at physical offset %d: the index has expired everything below %d", end, mark)
	}
	last, err := ix.log.messageEndingAt(end)
	if err == nil && last == nil && !slices.Contains(ix.log.starts, end) {
		return fmt.Errorf("the log cannot end at physical offset %d: no record of %s ends there", end, ix.log.name())
	}
	return err
}

func (ix *indexer) noteStoreTime(m *message) {
	if m.storeTime <= ix.lastStoreTime-restartMillis {
		ix.timeFellAt = m.offset
	}
	ix.lastStoreTime = m.storeTime
}

// warnOfFallenTime tells where dropped records may line up with live ones. They are older, but so are
// live records after the broker's clock was set back, so they are indexed all the same.
func (ix *indexer) warnOfFallenTime() {
	if ix.mayBeDropped(ix.timeFellAt) {
		ix.warnOnce("time fell", "store times fall at physical offset %d: if the broker cut its log after a crash "+
			"or a failover, the records from there on were dropped; see --end", ix.timeFellAt)
	}
}

// mayBeDropped reports whether store times fell before offset, in the log's last file.
func (ix *indexer) mayBeDropped(offset int64) bool {
	if ix.timeFellAt == 0 || offset < ix.timeFellAt || ix.opts.End != 0 {
		return false
	}
	last, err := ix.log.inLastFile(ix.timeFellAt)
	return err == nil && last
}

// tailAgrees reports whether the index still matches the last bytes before end. The last message
// alone cannot tell, since it may be a dropped one that the broker has not yet written over.
func (ix *indexer) tailAgrees(end, bytes int64) (bool, error) {
	from, err := ix.log.recordNear(end, bytes)
	if err != nil {
		return false, err
	}
	last := agrees
	stop, err := ix.log.scanToFlaw(from, func(m *message) (err error) {
		if m.offset >= end {
			return errEnough
		}
		last, err = ix.judge(m)
		if err == nil && last == differs {
			return errEnough
		}
		return err
	})
	switch {
	case errors.Is(err, errEnough):
		return last != differs, nil
	case errors.As(err, new(flaw)):
		// Damage to what is indexed does no harm, but a stranger before it is the broker's new end.
		return stop >= end || last != unknown, nil
	}
	return false, err
}

// recordNear returns the start of a record about bytes before end, or else of end's file.
func (l *Log) recordNear(end, bytes int64) (offset int64, err error) {
	offset = l.starts[l.fileIndex(end-1)]
	err = l.withFile(offset, func(f *logFile) error {
		for to := end - bytes; to > f.start; to -= searchStep {
			last, _, err := f.lastRecordIn(max(to-searchStep, f.start), to)
			if last >= 0 || err != nil {
				offset = last
				return err
			}
		}
		return nil
	})
	return offset, err
}
