package binlog

import (
	"encoding/binary"
	"slices"

	"github.com/golang/snappy"

	"github.com/tidemark/tidemark/internal/base"
)

// A group is consecutive rows of one commit, stored as one value. It is compressed before it
// reaches the write-ahead log, so that every later write moves the smaller form.
const (
	groupBytes       = 64 << 10 // of encoded rows, unless one row alone is larger
	rowOverheadBytes = 1 + 3*binary.MaxVarintLen32
	minCompressBytes = 256 // smaller groups compress better together, in an sstable's block
	maxSnappyRatio   = 22  // a 3-byte copy yields at most 64 bytes

	codecPlain  = 0
	codecSnappy = 1

	// dropped is the operation, and the only byte, of a row that a rewrite removed.
	dropped Op = 0
)

func appendRow(dst []byte, row *Row) []byte {
	dst = append(dst, byte(row.Op))
	dst = appendLength(appendLength(appendLength(dst, row.Key), row.Before), row.After)
	return append(append(append(dst, row.Key...), row.Before...), row.After...)
}

func appendLength(dst, field []byte) []byte {
	if field == nil {
		return append(dst, 0)
	}
	return binary.AppendUvarint(dst, uint64(len(field))+1)
}

// cutRow decodes the first of some encoded rows into row, which then points into them.
func cutRow(rows []byte, row *Row) (rest []byte, ok bool) {
	if len(rows) == 0 {
		return nil, false
	}
	row.Op = Op(rows[0])
	if row.Op == dropped {
		return rows[1:], true
	}
	at := 1
	var lengths [3]uint64
	for i := range lengths {
		length, n := binary.Uvarint(rows[at:])
		if n <= 0 {
			return nil, false
		}
		lengths[i] = length
		at += n
	}
	row.Key, rest, ok = cutField(rows[at:], lengths[0], row.Op.valid())
	row.Before, rest, ok = cutField(rest, lengths[1], ok)
	row.After, rest, ok = cutField(rest, lengths[2], ok)
	return rest, ok
}

func cutField(data []byte, lengthPlusOne uint64, okSoFar bool) (field, rest []byte, ok bool) {
	length := lengthPlusOne - 1
	if length > uint64(len(data)) {
		return nil, data, okSoFar && lengthPlusOne == 0
	}
	return data[:length:length], data[length:], okSoFar
}

// appendGroup appends the stored form of count encoded rows.
func appendGroup(dst, rows []byte, count uint32) []byte {
	codecAt := len(dst) + 1
	dst = binary.AppendUvarint(append(dst, recordFormat, codecPlain), uint64(count))
	if len(rows) >= minCompressBytes {
		dst = slices.Grow(dst, snappy.MaxEncodedLen(len(rows)))
		if packed := snappy.Encode(dst[len(dst):cap(dst)], rows); len(packed) < len(rows)-len(rows)/8 {
			dst[codecAt] = codecSnappy
			return dst[:len(dst)+len(packed)]
		}
	}
	return append(dst, rows...)
}

// group is a stored group, not yet unpacked.
type group struct {
	count   uint32
	codec   byte
	payload []byte
}

func decodeGroup(value []byte) (group, error) {
	d := decodeRecord(value)
	g := group{codec: d.Byte(), count: uint32(d.UvarintUpTo(MaxCommitRows)), payload: d.TakeRest()}
	d.Require(g.count > 0 && g.codec <= codecSnappy)
	if g.codec == codecSnappy {
		size, err := snappy.DecodedLen(g.payload)
		d.Require(err == nil && size <= MaxRowBytes+rowOverheadBytes && size/maxSnappyRatio <= len(g.payload))
	}
	return g, d.finish("row group")
}

// appendRows appends the encoded rows. They never point into the stored value, so a caller who writes to a
// row cannot harm the engine's cache.
func (g group) appendRows(dst []byte) ([]byte, error) {
	if g.codec == codecPlain {
		return append(dst, g.payload...), nil
	}
	size, _ := snappy.DecodedLen(g.payload) // decodeGroup has checked it.
	dst = slices.Grow(dst, size)
	if _, err := snappy.Decode(dst[len(dst):][:size], g.payload); err != nil {
		return dst, base.Corruptf("row group: %w", err)
	}
	return dst[:len(dst)+size], nil
}
