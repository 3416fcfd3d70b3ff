package base

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"math"
	"reflect"
	"slices"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark/tidemark/vfs"
)

// Spans are bounded by all of these but the last, so these stand for all keys.
var keys = []string{"", "\x00", "a", "a\x00", "b", "c", "d"}

var anySpan = rapid.Custom(func(t *rapid.T) Span {
	lower := rapid.IntRange(0, len(keys)-2).Draw(t, "lower")
	span := Span{Lower: []byte(keys[lower])}
	if upper := rapid.IntRange(lower+1, len(keys)-1).Draw(t, "upper"); upper < len(keys)-1 {
		span.Upper = []byte(keys[upper])
	}
	return span
})

// members has a bit for each key in some spans.
func members(spans ...Span) (set uint) {
	for i, key := range keys {
		if slices.ContainsFunc(spans, func(s Span) bool { return key >= string(s.Lower) && (s.Upper == nil || key < string(s.Upper)) }) {
			set |= 1 << i
		}
	}
	return set
}

func TestSpansActAsSetsOfKeys(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := anySpan.Draw(t, "a"), anySpan.Draw(t, "b")
		inA, inB := members(a), members(b)
		if a.Empty() || a.Overlaps(b) != (inA&inB != 0) || a.Encloses(b) != (inB&^inA == 0) || a.Equal(b) != (inA == inB) {
			t.Fatalf("overlaps %v, encloses %v, equal %v", a.Overlaps(b), a.Encloses(b), a.Equal(b))
		}
		if union := a.Union(b); !union.Encloses(a) || !union.Encloses(b) || a.Overlaps(b) && members(union) != inA|inB {
			t.Fatalf("the union is %q", union)
		}
		if d := (Decoder{Rest: AppendSpan(nil, a)}); !d.Span().Equal(a) || d.Failed {
			t.Fatal("it does not survive being stored")
		}
	})
}

func TestCoalesceKeepsTheKeysAndLeavesGaps(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spans := rapid.SliceOfN(anySpan, 0, 4).Draw(t, "spans")
		want, joined := members(spans...), Coalesce(spans)
		for i, key := range keys {
			if span, found := FindSpan(joined, []byte(key)); found != (want>>i&1 == 1) || found && !span.Contains([]byte(key)) {
				t.Fatalf("%q in %q: %q, %v", key, joined, span, found)
			}
		}
		for i := 1; i < len(joined); i++ {
			if end := joined[i-1].Upper; end == nil || bytes.Compare(end, joined[i].Lower) >= 0 {
				t.Fatalf("%q touch", joined)
			}
		}
	})
}

func TestDecoderFailsForGoodAtABadLength(t *testing.T) {
	for _, data := range [][]byte{nil, {0x80}, {3, 1, 1}, binary.AppendUvarint(nil, math.MaxUint64), bytes.Repeat([]byte{0xff}, 11)} {
		if d := (Decoder{Rest: data}); len(d.Bytes()) > 0 || !d.Failed || d.Uvarint() != 0 {
			t.Errorf("%x was decoded", data)
		}
	}
}

func TestOnlyOurFileNamesAreListed(t *testing.T) {
	mem := vfs.NewMem()
	for _, name := range []string{
		SSTableFile.Name(999_999), SSTableFile.Name(1_000_000), WALFile.Name(7), ManifestFile.Name(2),
		"7.sst", "0000007.sst", "+00007.sst", "000007.txt", "000007.sst.bak", ".sst", "9223372036854775808.sst", ReserveName,
	} {
		if _, err := mem.Create(name); err != nil {
			t.Fatal(err)
		}
	}
	got, err := List(mem, ".")
	want := Listing{SSTableFile: {999_999, 1_000_000}, WALFile: {7}, ManifestFile: {2}}
	if err != nil || !reflect.DeepEqual(got, want) || got.Highest() != 1_000_000 {
		t.Errorf("listed %v, %v", got, err)
	}
}

func TestDirectoriesAndCopiesAreDurable(t *testing.T) {
	mem := vfs.NewMem()
	source, err := mem.Create("source")
	if err != nil {
		t.Fatal(err)
	}
	_, err = source.WriteAt([]byte("abcdef"), 0)
	if err := errors.Join(err, MakeDir(mem, "a/b"), CopyFile(mem, "source", "a/b/copy", 4), mem.SyncDir("a/b")); err != nil {
		t.Fatal(err)
	}
	copied, err := mem.Crash(0).Open("a/b/copy")
	if err != nil {
		t.Fatal(err)
	}
	data := make([]byte, 5)
	for _, err := range []error{ReadAt(copied, "copy", data, 0), CopyFile(mem, "source", "longer", 7)} {
		if !errors.Is(err, ErrCorrupt) || string(data[:4]) != "abcd" {
			t.Errorf("reading past the end gives %q, %v", data, err)
		}
	}
}

func TestAQuotaIsAFullDisk(t *testing.T) {
	for cause, want := range map[error]bool{syscall.ENOSPC: true, syscall.EDQUOT: true, syscall.EIO: false} {
		if got := IsDiskFull(&fs.PathError{Op: "write", Err: cause}); got != want {
			t.Errorf("%v: got %v", cause, got)
		}
	}
}
