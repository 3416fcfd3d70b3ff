package binlog

import (
	"bytes"
	"cmp"
	"time"

	"github.com/tidemark/tidemark/internal/base"
)

// Origin returns the [Commit.Origin] of a held version. Version 0 means the newest that the log has
// held: its origin outlives expiry, so that a loader can always resume, and is nil for a new log.
func (l *Log) Origin(version uint64) (origin []byte, err error) {
	defer l.annotate(&err)
	v, err := l.viewOf(func(held rangeSet, floor uint64) (Range, error) {
		if version != 0 {
			return Range{}, requireHeld(held, floor, Range{version, version})
		}
		version = held.last()
		return Range{}, nil
	})
	if err != nil {
		return nil, err
	}
	defer v.close()
	if version == 0 {
		return bytes.Clone(v.lastExpired.origin), nil
	}
	h, err := v.header(version)
	if err != nil || len(h.origin) == 0 {
		return nil, err
	}
	return h.origin, nil
}

// VersionAt returns the first held version whose time is at or after t, or else the next version to
// be appended. It is a binary search: where times fall as versions rise, it returns one of the
// places where they cross t.
func (l *Log) VersionAt(t time.Time) (version uint64, err error) {
	defer l.annotate(&err)
	v, err := l.viewOf(func(held rangeSet, floor uint64) (Range, error) {
		version = nextVersion(held, floor)
		return Range{}, nil
	})
	if err != nil {
		return 0, err
	}
	defer v.close()
	it, err := v.entries(Range{v.floor, version - 1})
	if err != nil {
		return 0, err
	}
	defer func() { err = cmp.Or(closeIter(it), err) }()
	for low, high := v.floor, version; low < high; {
		middle := low + (high-low)/2
		if !it.SeekGE(versionKey(middle)) || len(it.Key()) != headerKeyBytes {
			return 0, base.Corruptf("no header follows version %d", middle-1)
		}
		found := versionOf(it.Key())
		h, err := decodeHeader(it.Value())
		if err != nil {
			return 0, err
		}
		if h.time.Before(t) {
			low = found + 1
		} else {
			version = found
			high = middle
		}
	}
	return version, nil
}
