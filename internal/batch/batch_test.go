package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark/tidemark/internal/alloctest"
	"github.com/tidemark/tidemark/sstable"
)

func decodeAll(data []byte) (ops []Op, err error) {
	err = Each(data, func(op *Op) { ops = append(ops, *op) })
	return ops, err
}

func encodeAll(ops []Op) (data []byte) {
	for _, op := range ops {
		data = Append(data, op.Kind, op.Family, op.Key, op.Value)
	}
	return data
}

func sameOp(a, b Op) bool {
	return a.Kind == b.Kind && a.Family == b.Family && bytes.Equal(a.Key, b.Key) && bytes.Equal(a.Value, b.Value)
}

func TestOpsRoundTripAndNoCutPassesForAnOp(t *testing.T) {
	anyOp := rapid.Custom(func(t *rapid.T) Op {
		field := rapid.SliceOfN(rapid.Byte(), 0, 200)
		kind := sstable.Kind(rapid.IntRange(0, int(KindDeleteRange)).Draw(t, "kind"))
		return Op{kind, rapid.Uint32().Draw(t, "family"), field.Draw(t, "key"), field.Draw(t, "value")}
	}).Filter(func(op Op) bool { return op.Kind != KindDeleteRange || !op.Span().Empty() })
	rapid.Check(t, func(t *rapid.T) {
		ops := rapid.SliceOfN(anyOp, 1, 4).Draw(t, "ops")
		if got, err := decodeAll(encodeAll(ops)); err != nil || !slices.EqualFunc(got, ops, sameOp) {
			t.Fatalf("decoded %v, %v", got, err)
		}
		first := encodeAll(ops[:1])
		if framing := len(first) - len(ops[0].Key) - len(ops[0].Value); framing > MaxFramingBytes {
			t.Fatalf("the framing takes %d bytes", framing)
		}
		for size := 1; size < len(first); size++ {
			if got, err := decodeAll(first[:size]); len(got) > 0 || !errors.Is(err, ErrMalformed) {
				t.Fatalf("the first %d bytes give %v, %v", size, got, err)
			}
		}
	})
}

var malformed = map[string][]byte{
	"unknown kind":     {4, 0, 0, 0},
	"family too large": append(binary.AppendUvarint([]byte{1}, math.MaxUint32+1), 0, 0),
	"key too long":     binary.AppendUvarint([]byte{1, 0}, math.MaxUint64),
	"reversed range":   Append(nil, KindDeleteRange, 0, []byte("b"), []byte("a")),
}

func TestMalformedOpsAreRefused(t *testing.T) {
	for name, data := range malformed {
		if _, err := decodeAll(data); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: error = %v", name, err)
		}
	}
}

func TestStoredForm(t *testing.T) {
	got := encodeAll([]Op{{sstable.KindSet, 300, []byte("k"), []byte("vv")}, {KindDeleteRange, 0, []byte("a"), nil}})
	if want := "\x01\xac\x02\x01k\x02vv" + "\x03\x00\x01a\x00"; string(got) != want {
		t.Errorf("encoded %q, want %q", got, want)
	}
}

func FuzzBatch(f *testing.F) {
	f.Add(encodeAll([]Op{
		{sstable.KindSet, 1, []byte("key"), []byte("value")}, {sstable.KindMerge, 300, nil, []byte("operand")},
		{sstable.KindDelete, 1, []byte("key"), nil}, {KindDeleteRange, 2, []byte("a"), []byte("b")},
	}))
	for _, data := range malformed {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var ops []Op
		var err error
		if used := alloctest.Bytes(func() { ops, err = decodeAll(data) }); used > alloctest.SlackBytes+100*int64(len(data)) {
			t.Fatalf("%d bytes made it allocate %d", len(data), used)
		}
		if err != nil && !errors.Is(err, ErrMalformed) {
			t.Fatal(err)
		}
		if again, err := decodeAll(encodeAll(ops)); err != nil || !slices.EqualFunc(again, ops, sameOp) {
			t.Fatalf("%v became %v, %v", ops, again, err)
		}
	})
}
