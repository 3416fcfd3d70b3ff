package lsm_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/lsm"
)

// Close is no move, so a key and a value hold after it, however their memory is reused.
func TestTheLastKeyAndValueOutlastClose(t *testing.T) {
	for _, flushed := range []bool{false, true} {
		s := open(t, lsm.Options{CacheBytes: 16 << 10})
		f, want := s.family("f"), strings.Repeat("v", 3000)
		must(t, f.Set([]byte("key"), []byte(want)))
		if flushed {
			must(t, s.Flush())
		}
		it, err := f.NewIter(nil, nil)
		must(t, err)
		it.Last()
		key, value := it.Key(), it.Value()
		must(t, it.Close())

		for i := range 20 {
			other := fmt.Append(nil, i)
			must(t, f.Set(other, []byte(strings.Repeat("x", 3000))))
			must(t, s.Flush())
			it, err := f.NewIter(other, nil)
			must(t, err)
			it.First()
			must(t, it.Close())
		}
		if string(key) != "key" || string(value) != want {
			t.Errorf("flushed %v: the entry became %q = %.20q", flushed, key, value)
		}
	}
}
