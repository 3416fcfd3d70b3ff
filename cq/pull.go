package cq

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
)

// Pull appends up to limit entries of q to dst, from offset on; a negative limit means all. At the queue's next
// offset there are none, and no error. Below its first it gives [ErrExpired], and beyond its next [ErrOutOfRange].
// If dst has room, Pull does not allocate.
func (s *Store) Pull(dst []Entry, q Queue, offset int64, limit int) ([]Entry, error) {
	var entries []Entry
	err := s.read(q, func(r *reader) (err error) {
		entries, err = r.pull(dst, offset, int64(limit))
		return err
	})
	if err != nil {
		return dst, err
	}
	return entries, nil
}

// pull tries the entries before it looks for the queue's first, so that consumers at the tail never read cold chunks.
func (r *reader) pull(dst []Entry, offset, limit int64) ([]Entry, error) {
	if offset < r.first || offset >= r.next || r.lastPhy < r.mark || limit == 0 {
		return dst, r.checkOffset(offset)
	}
	entries, err := r.appendEntries(dst, offset, r.stop(offset, limit))
	if errors.Is(err, errMissing) || err == nil && entries[len(dst)].PhyOffset < r.mark {
		return entries, cmp.Or(r.checkOffset(offset), errMissing)
	}
	return entries, err
}

// stop returns where count entries from offset end, or the queue does. A negative count has no end.
func (r *reader) stop(offset, count int64) int64 {
	if count < 0 {
		return r.next
	}
	return offset + min(count, r.next-offset)
}

// checkOffset returns an error unless offset is in [first, next].
func (r *reader) checkOffset(offset int64) error {
	if offset == r.next {
		return nil
	}
	if offset > r.next {
		return fmt.Errorf("%w: offset %d of %s, whose next is %d", ErrOutOfRange, offset, r.name.describe(), r.next)
	}
	if err := r.findFirst(); err != nil || offset >= r.first {
		return err
	}
	return fmt.Errorf("%w: offset %d of %s, whose first is %d", ErrExpired, offset, r.name.describe(), r.first)
}

// Entries yields the entries of q from offset to its end. It is a series of pulls and pins nothing, so it ends with
// the error of [Store.Pull] if expiry, truncation or deletion overtakes it.
func (s *Store) Entries(q Queue, offset int64) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		var entries []Entry
		for at := offset; ; at += int64(len(entries)) {
			limit := chunkEntries - int(uint64(at)%chunkEntries)
			var err error
			if entries, err = s.Pull(entries[:0], q, at, limit); err != nil {
				yield(Entry{}, err)
				return
			}
			for _, e := range entries {
				if !yield(e, nil) {
					return
				}
			}
			if len(entries) < limit {
				return
			}
		}
	}
}
