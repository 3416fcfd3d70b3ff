package tidemarkraft

import (
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/lsm"
)

const formatVersion = 1

var errMalformed = fmt.Errorf("%w: malformed record", lsm.ErrCorrupt)

// openRecord checks a record's format version, and returns a decoder for the fields after it.
func openRecord(record []byte) (base.Decoder, error) {
	d := base.Decoder{Rest: record}
	switch version := d.Byte(); {
	case version == 0:
		return d, errMalformed
	case version > formatVersion:
		return d, fmt.Errorf("%w: format version %d, and this program knows %d", lsm.ErrIncompatible, version, formatVersion)
	}
	return d, nil
}

// appendNullable appends bytes so that nil and empty stay apart.
func appendNullable(dst, b []byte) []byte {
	if b == nil {
		return append(dst, 0)
	}
	return append(binary.AppendUvarint(dst, uint64(len(b))+1), b...)
}

func readNullable(d *base.Decoder) []byte {
	size := d.UvarintUpTo(math.MaxInt32)
	if size == 0 {
		return nil
	}
	return d.Take(int(size - 1))
}

// readCount reads the length of a list whose items have at least itemBytes each.
func readCount(d *base.Decoder, itemBytes int) int {
	return int(d.UvarintUpTo(uint64(len(d.Rest) / itemBytes)))
}

func appendTime(dst []byte, t time.Time) []byte {
	return binary.AppendUvarint(binary.AppendVarint(dst, t.Unix()), uint64(t.Nanosecond()))
}

func readTime(d *base.Decoder) time.Time {
	t := time.Unix(d.Varint(), int64(d.Uvarint()))
	if t.IsZero() {
		return time.Time{}
	}
	return t
}
