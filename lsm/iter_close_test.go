package lsm_test

import (
	"bytes"
	"errors"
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

// What Close frees goes to other readers at once, so a move that is under way must have ended by then.
func TestCloseBesideAMove(t *testing.T) {
	const count = 2000
	s := open(t, lsm.Options{CacheBytes: 16 << 10})
	f := s.family("f")
	for i := range count {
		key := fmt.Appendf(nil, "%05d", i)
		must(t, f.Set(key, bytes.Repeat(key, 20)))
	}
	must(t, s.Flush())
	for round := range 300 {
		it, err := f.NewIter(nil, nil)
		must(t, err)
		move := []func() bool{it.Next, it.Prev, it.First, it.Last}[round%4]
		moving, ended := make(chan struct{}), make(chan struct{})
		go func() {
			defer close(ended)
			for i := 0; move() || it.Err() == nil && it.SeekGE(nil) && it.SeekLT([]byte("1")); i++ {
				if i == round%50 {
					close(moving)
				}
				if key, value := it.Key(), it.Value(); value != nil && !bytes.Equal(value, bytes.Repeat(key, 20)) {
					t.Errorf("key %q has the value %q", key, value)
				}
			}
		}()
		<-moving
		must(t, it.Close())
		<-ended
		if !errors.Is(it.Err(), lsm.ErrClosed) {
			t.Fatalf("the walk ended with %v", it.Err())
		}
	}
}
