// Package batch is the format of a write batch, which is also the payload of a WAL record.
// "n" is a uvarint, and "bytes" is n then that many bytes:
//
//	op:  kind u8 | family n | key bytes | value bytes
//
// A delete has an empty value. A range delete's key and value are its bounds, the upper one empty
// if unbounded. Batches laid end to end are a batch.
package batch

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/sstable"
)

// KindDeleteRange is the kind of op that is not about one key.
const KindDeleteRange sstable.Kind = 3

// MaxFramingBytes is the most that an op takes beside its key and value.
const MaxFramingBytes = 1 + 3*binary.MaxVarintLen32

// ErrMalformed is returned for bytes that are not a batch.
var ErrMalformed = errors.New("malformed batch")

// Op is one write.
type Op struct {
	Kind       sstable.Kind
	Family     uint32
	Key, Value []byte
}

// Span returns the keys that a range delete covers.
func (op *Op) Span() base.Span {
	if len(op.Value) == 0 {
		return base.Span{Lower: op.Key}
	}
	return base.Span{Lower: op.Key, Upper: op.Value}
}

// Append appends an op to a batch.
func Append(dst []byte, kind sstable.Kind, family uint32, key, value []byte) []byte {
	dst = slices.Grow(dst, MaxFramingBytes+len(key)+len(value))
	dst = binary.AppendUvarint(append(dst, byte(kind)), uint64(family))
	return base.AppendBytes(base.AppendBytes(dst, key), value)
}

// Decode reads the first op of data, which must not be empty, without copying it.
func (op *Op) Decode(data []byte) (rest []byte, err error) {
	d := base.Decoder{Rest: data[1:]}
	family := d.Uvarint()
	op.Kind, op.Family = sstable.Kind(data[0]), uint32(family)
	op.Key = d.Bytes()
	op.Value = d.Bytes()
	if d.Failed || family > math.MaxUint32 || op.Kind > KindDeleteRange ||
		op.Kind == KindDeleteRange && op.Span().Empty() {
		return nil, ErrMalformed
	}
	return d.Rest, nil
}

// Each visits the ops of a batch that came from outside.
func Each(data []byte, visit func(*Op)) (err error) {
	var op Op
	for len(data) > 0 {
		if data, err = op.Decode(data); err != nil {
			return err
		}
		visit(&op)
	}
	return nil
}
