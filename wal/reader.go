package wal

import (
	"bytes"
	"fmt"
	"io"
	"slices"

	"github.com/tidemark/tidemark/internal/base"
)

const readAheadBytes = 256 << 10

// Reader reads the records of one file.
type Reader struct {
	// Header is the file's own. A caller who knows the salt may set it where the header is lost.
	Header Header

	file       io.ReaderAt
	size       int64
	name       string
	headerLost bool
	window     []byte
	windowAt   int64
}

// Record is an intact record.
type Record struct {
	At          int64  // its place in the file
	Payload     []byte // holds until the next record
	AfterDamage bool   // unreadable bytes lie before it
}

// Summary says how far a file could be read.
type Summary struct {
	// IntactBytes is the length of the file up to its first damage. It is 0 if the header is lost.
	IntactBytes int64
	// Synced is the highest offset that any record calls durable.
	Synced uint64
	// Torn is set if the header is lost, or anything but zeros follows the intact bytes.
	Torn bool
}

// NewReader reads the header of a file of that size. name is for errors. A header that never reached
// the disk is no error. With a damaged one it returns ErrCorrupt, and a reader for [Reader.Scan] too.
func NewReader(file io.ReaderAt, size int64, name string, format Format) (*Reader, error) {
	r := &Reader{file: file, size: size, name: name, headerLost: true}
	if size < fileHeaderBytes {
		return r, nil
	}
	data, err := r.peek(0, fileHeaderBytes)
	if err != nil || [fileHeaderBytes]byte(data) == [fileHeaderBytes]byte{} {
		return r, err
	}
	r.headerLost = false
	r.Header, err = format.parseHeader(name, data)
	return r, err
}

// Replay gives apply each payload before the first damage. It returns ErrCorrupt if that damage is to a
// synced record, or if apply refuses a payload, whose checksum was right.
func (r *Reader) Replay(apply func(payload []byte) error) (Summary, error) {
	summary, err := r.Scan(func(record Record) error {
		if record.AfterDamage {
			return nil
		}
		if err := apply(record.Payload); err != nil {
			return fmt.Errorf("%w: %w", base.Corrupt(r.name, record.At, "bad record"), err)
		}
		return nil
	})
	if err == nil && summary.Synced > r.Header.Start+uint64(summary.IntactBytes) {
		err = base.Corrupt(r.name, summary.IntactBytes, "a synced record is damaged")
	}
	return summary, err
}

// Scan visits every intact record, searching past damage for more. It leaves judging the damage to the caller.
func (r *Reader) Scan(visit func(Record) error) (summary Summary, err error) {
	damaged := r.headerLost
	if !damaged {
		summary.IntactBytes = fileHeaderBytes
	}
	for at := int64(fileHeaderBytes); at+recordHeaderBytes <= r.size; {
		data, err := r.peek(at, recordHeaderBytes)
		if err != nil {
			return Summary{}, err
		}
		header, ok := parseRecordHeader(data, r.Header.Salt, at)
		if !ok {
			damaged = true
			at += max(r.zerosAt(at)-recordHeaderBytes, 1)
			continue
		}
		summary.Synced = max(summary.Synced, header.synced)
		end := at + recordHeaderBytes + int64(header.length)
		if end > r.size {
			break
		}
		payload, err := r.peek(at+recordHeaderBytes, int(header.length))
		if err != nil {
			return Summary{}, err
		}
		if base.Checksum(0, payload) != header.payloadCRC {
			damaged = true
		} else if err := visit(Record{at, payload, damaged}); err != nil {
			return Summary{}, err
		}
		if !damaged {
			summary.IntactBytes = end
		}
		at = end
	}
	padded, err := r.onlyZerosFrom(summary.IntactBytes)
	summary.Torn = r.headerLost || !padded
	return summary, err
}

// zerosAt returns how many zeros the window has from a place inside it.
func (r *Reader) zerosAt(at int64) int64 {
	rest := r.window[at-r.windowAt:]
	return int64(len(rest) - len(bytes.TrimLeft(rest, "\x00")))
}

func (r *Reader) onlyZerosFrom(at int64) (bool, error) {
	for ; at < r.size; at += readAheadBytes {
		data, err := r.peek(at, int(min(r.size-at, readAheadBytes)))
		if err != nil || bytes.Count(data, []byte{0}) < len(data) {
			return false, err
		}
	}
	return true, nil
}

// peek returns size bytes that lie inside the file.
func (r *Reader) peek(at int64, size int) ([]byte, error) {
	if at < r.windowAt || at+int64(size) > r.windowAt+int64(len(r.window)) {
		length := int(min(int64(max(size, readAheadBytes)), r.size-at))
		r.window = slices.Grow(r.window[:0], length)[:length]
		r.windowAt = at
		if err := base.ReadAt(r.file, r.name, r.window, at); err != nil {
			r.window = nil
			return nil, err
		}
	}
	return r.window[at-r.windowAt:][:size], nil
}
