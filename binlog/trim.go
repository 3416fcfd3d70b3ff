package binlog

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
)

// trimmer remembers what the last pass of retention learned, so that a pass over a log within its
// limits reads nothing.
type trimmer struct {
	mu sync.Mutex // one pass at a time; taken before Log.writer
	trimState
}

type trimState struct {
	youngVersion uint64 // where the age limit last stopped
	youngTime    time.Time

	measured     bool
	measureAfter int64 // the log is within MaxBytes until Log.addedBytes passes this
}

// trim raises the floor as far as the log's limits ask.
func (l *Log) trim(ctx context.Context) error {
	t := &l.trimmer
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := cmp.Or(l.writable(), l.store.interrupted(ctx)); err != nil {
		return err
	}
	l.mu.Lock()
	limits, addedBytes, wanted := l.retention, l.addedBytes, l.heldBack(maxVersion+1)
	l.mu.Unlock()
	if !limits.active() {
		return nil
	}
	v, err := l.view()
	if err != nil {
		return err
	}
	defer v.close()
	byAge, err := t.floorByAge(ctx, v, limits.MaxAge, wanted)
	if err != nil {
		return cmp.Or(l.store.interrupted(ctx), err)
	}
	byBytes, err := t.floorByBytes(v, limits.MaxBytes, addedBytes)
	if err == nil {
		err = l.applyLimits(v, byAge, floorByCount(v.held, limits.MaxVersions), byBytes)
	}
	t.measured = t.measured && err == nil
	return err
}

func (l *Log) applyLimits(v *view, byAge, byCount, byBytes uint64) error {
	if err := l.lockWriter(); err != nil {
		return err
	}
	defer l.writer.Unlock()
	// A commit that has filled a gap since the view was taken is of unknown age.
	for _, gap := range v.held.gaps(Range{v.floor, max(byAge, 1) - 1}) {
		if l.held.touches(gap) {
			byAge = min(byAge, gap.First)
		}
	}
	floor := max(l.heldBack(max(byAge, byCount)), byBytes)
	if retainFrom := l.store.retainFrom; retainFrom != nil {
		floor = min(floor, retainFrom(l.name))
	}
	if floor < byBytes {
		l.trimmer.measured = false // The log stays over its limit, so the next pass must try again.
	}
	return l.raiseFloor(floor)
}

func floorByCount(held rangeSet, limit int64) uint64 {
	if limit <= 0 {
		return 0
	}
	room := uint64(limit)
	for _, r := range slices.Backward(held) {
		count := r.Last - r.First + 1
		if count > room {
			return r.Last - room + 1
		}
		room -= count
	}
	return 0
}

// floorByAge looks at every commit that it expires. A binary search would let one commit with a
// wrong clock take younger ones with it.
func (t *trimmer) floorByAge(ctx context.Context, v *view, limit time.Duration, wanted uint64) (floor uint64, err error) {
	cutoff := time.Now().Add(-limit)
	if limit <= 0 || len(v.held) == 0 || wanted <= v.held[0].First ||
		(v.held[0].First == t.youngVersion && t.youngTime.After(cutoff)) {
		return 0, nil
	}
	err = v.eachEntry(Range{v.floor, min(v.held.last(), wanted-1)}, func(key, value []byte) error {
		if len(key) != headerKeyBytes {
			return ctx.Err()
		}
		version := versionOf(key)
		h, err := decodeHeader(value)
		if err != nil {
			return err
		}
		if h.time.After(cutoff) {
			t.youngVersion = version
			t.youngTime = h.time
			v.log.warnIfAhead(version, h.time, limit)
			return errStop
		}
		floor = version + 1
		return nil
	})
	return floor, err
}

// warnIfAhead reports a commit that stops the age limit because it is dated in the future. Later passes do not
// look at it again, so it is reported once.
func (l *Log) warnIfAhead(version uint64, at time.Time, limit time.Duration) {
	const clockSkew = time.Minute
	if logger := l.store.logger; logger != nil && time.Until(at) > min(limit, clockSkew) {
		logger.Warn("a commit dated in the future holds back MaxAge", "log", l.name, "version", version, "time", at)
	}
}

// floorByBytes cuts an oversized log to less than its limit, so that it need not be measured again
// after every append.
func (t *trimmer) floorByBytes(v *view, limit, addedBytes int64) (uint64, error) {
	if limit <= 0 || (t.measured && addedBytes <= t.measureAfter) {
		return 0, nil
	}
	floor, bytes, err := v.newestWithin(limit)
	if err == nil && floor != 0 {
		floor, bytes, err = v.newestWithin(limit - limit/10)
	}
	t.measured = true
	t.measureAfter = addedBytes + min(limit-bytes, 1<<62)
	return min(floor, v.held.last()), err
}

// newestWithin returns the floor that keeps the most versions within budget, or 0 if all fit, and
// the size of those versions. Only sstables that straddle a floor are read.
func (v *view) newestWithin(budget int64) (floor uint64, bytes int64, err error) {
	pieces, err := v.piecesOf(v.held)
	if err != nil {
		return 0, 0, err
	}
	for _, p := range slices.Backward(pieces) {
		if p.extent != nil && p.extent.Bytes <= budget-bytes {
			bytes += p.extent.Bytes
			continue
		}
		it, err := v.entries(p.Range)
		if err != nil {
			return 0, 0, err
		}
		var commitBytes int64
		for ok := it.Last(); ok && floor == 0; ok = it.Prev() {
			commitBytes += int64(len(it.Key()) + len(it.Value()))
			if commitBytes > budget-bytes {
				version := versionOf(it.Key())
				floor = version + 1
			} else if len(it.Key()) == headerKeyBytes {
				bytes += commitBytes
				commitBytes = 0
			}
		}
		if err := closeIter(it); err != nil || floor != 0 {
			return floor, bytes, err
		}
	}
	return 0, bytes, nil
}
