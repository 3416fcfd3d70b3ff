package binlog

import (
	"slices"
	"testing"
)

func FuzzDeleteVector(f *testing.F) {
	f.Add(deleteVector{0, 1, 300, MaxCommitRows - 1}.appendTo(nil))
	f.Add([]byte{recordFormat, 0xff, 0xff, 0xff, 0x7f})
	f.Fuzz(func(t *testing.T, value []byte) {
		vector, err := decodeDeleteVector(value)
		if err != nil {
			return
		}
		again, err := decodeDeleteVector(vector.appendTo(nil))
		if err != nil || !slices.Equal(again, newDeleteVector(vector)) {
			t.Fatalf("%v reads back as %v, with error %v", vector, again, err)
		}
	})
}
