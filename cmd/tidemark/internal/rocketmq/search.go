package rocketmq

import (
	"bytes"
	"encoding/binary"
	"errors"
)

// Searches go through a file in steps of this size, overlapping by enough for a record's own offset.
const (
	searchStep    = 128 << 10
	searchOverlap = ownOffsetAt + 8
)

var magicPrefix = []byte{0xDA, 0xA3, 0x20}

// lastRecordIn returns the offset of the last record that starts in [from, to), or -1. It knows a
// record by its magic number and its own offset, so a copy of one inside a body does not count.
func (f *logFile) lastRecordIn(from, to int64) (last int64, blank bool, err error) {
	data, err := f.peek(from, int(to-from)+searchOverlap)
	last = -1
	for at := 0; at+searchOverlap <= len(data); at++ {
		skip := bytes.Index(data[at+4:], magicPrefix)
		at += skip
		if skip < 0 || at+searchOverlap > len(data) || from+int64(at) >= to {
			break
		}
		if offset := from + int64(at); int64(binary.BigEndian.Uint64(data[at+ownOffsetAt:])) == offset {
			last = offset
		}
	}
	return last, last < 0 && isBlank(data), err
}

// recordFollows reports whether any record starts after offset. Files are made at their full size,
// so unless thorough it leaves each one at its first long stretch of zeros.
func (l *Log) recordFollows(offset int64, thorough bool) (found bool, err error) {
	for _, start := range l.starts[l.fileIndex(offset):] {
		err := l.withFile(start, func(f *logFile) error {
			for from := max(offset+1, f.start); from < f.end; from += searchStep {
				last, blank, err := f.lastRecordIn(from, from+searchStep)
				found = last >= 0
				if found || err != nil || blank && (!thorough || start > offset) {
					return err
				}
			}
			return nil
		})
		if found || err != nil {
			return found, err
		}
	}
	return false, nil
}

// messageEndingAt returns the sound record that ends at end, or nil.
func (l *Log) messageEndingAt(end int64) (found *message, err error) {
	err = l.withFile(l.starts[l.fileIndex(end-1)], func(f *logFile) error {
		for to := end; to > f.start && end <= min(f.end, l.end); to -= searchStep {
			last, _, err := f.lastRecordIn(max(to-searchStep, f.start), to)
			if err != nil {
				return err
			}
			if last < 0 {
				continue
			}
			var m message
			err = f.read(last, &m)
			if err == nil && m.end() == end {
				found = &m
			}
			if errors.As(err, new(flaw)) {
				return nil
			}
			return err
		}
		return nil
	})
	return found, err
}
