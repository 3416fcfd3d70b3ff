package lsm_test

import (
	"bytes"
	"context"
	"io/fs"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/lsm"
)

// inEveryPlace runs a check with the data in the memtable, in a flushed sstable and in a compacted one.
func (f family) inEveryPlace(verify func()) {
	for _, step := range []func(){func() {}, f.s.flush, f.compact} {
		step()
		verify()
	}
}

func TestEmptyKeysAndValuesAreLegal(t *testing.T) {
	f := openFamily(t, withPolicy(manualOnly))
	must(t, f.Set(nil, nil))
	f.write("merged+ set=")
	f.inEveryPlace(func() {
		f.expect("= merged= set=", "\x00")
		it := f.iter(nil, nil)
		defer it.Close()
		for it.Next() {
			if value, _ := f.Get(it.Key()); it.Key() == nil || it.Value() == nil || value == nil {
				t.Errorf("nil stands for something empty: key %#v, values %#v and %#v", it.Key(), it.Value(), value)
			}
		}
	})
}

func TestOnlyNilIsUnbounded(t *testing.T) {
	f := openFamily(t, lsm.FamilyOptions{})
	f.write("=0 a=1 b=2")
	f.s.apply(func(b *lsm.Batch) {
		b.DeleteRange(f.Family, nil, []byte{})
		b.DeleteRange(f.Family, []byte("a"), []byte("a"))
		b.DeleteRange(f.Family, []byte("b"), []byte("a"))
	})
	f.inEveryPlace(func() {
		f.expect("=0 a=1 b=2")
		if got := walk(t, f.iter(nil, []byte{})); len(got) > 0 {
			t.Errorf("an empty range holds %q", got)
		}
	})
	f.write("..")
	f.inEveryPlace(func() { f.expect("", "", "a", "b") })
}

func TestCallersOwnTheirBytes(t *testing.T) {
	f := openFamily(t, withPolicy(manualOnly))
	var b lsm.Batch
	key, value := []byte("a"), []byte("1")
	b.Set(f.Family, key, value)
	key[0], value[0] = 'b', '2'
	must(t, f.Set(key, value))
	key[0], value[0] = 'x', 'x'
	must(t, f.s.Apply(&b))
	b.Reset()
	f.addTo(&b, "z=9")
	f.inEveryPlace(func() {
		lower, upper := []byte("a"), []byte("c")
		it := f.iter(lower, upper)
		lower[0], upper[0] = 'y', 'z'
		for it.Next() {
			got, err := f.Get(it.Key())
			must(t, err)
			clear(got[:cap(got)])
			_, _ = append(it.Key(), 'x'), append(it.Value(), 'x')
		}
		if got := words(walk(t, it)); got != "a=1 b=2" {
			t.Errorf("the iterator reads %q", got)
		}
		f.expect("a=1 b=2")
	})
}

func TestABatchMayBeAppliedAgain(t *testing.T) {
	f := openFamily(t, withPolicy(nil))
	var b lsm.Batch
	must(t, f.s.Apply(&b))
	f.addTo(&b, "k+x")
	must(t, f.s.Apply(&b))
	must(t, f.s.Apply(&b))
	b.Reset()
	must(t, f.s.Apply(&b))
	f.reopen().expect("k=xx")
}

func TestABatchWithOneBadWriteWritesNothing(t *testing.T) {
	f, foreign := openFamily(t, lsm.FamilyOptions{}), openFamily(t, lsm.FamilyOptions{})
	tooLong := make([]byte, lsm.MaxKeyBytes+2)
	var b lsm.Batch
	for word, spoil := range map[string]func(){
		"nil":              func() { b.Merge(nil, nil, nil) },
		"another database": func() { b.Delete(foreign.Family, nil) },
		"no Merger":        func() { b.Merge(f.Family, nil, nil) },
		"key":              func() { b.Set(f.Family, tooLong[1:], nil) },
		"range bound":      func() { b.DeleteRange(f.Family, nil, tooLong) },
	} {
		b.Reset()
		f.addTo(&b, "before=1")
		spoil()
		f.addTo(&b, "after=1")
		want := fs.ErrInvalid
		if word == "key" || word == "range bound" {
			want = lsm.ErrTooLarge
		}
		wantError(t, f.s.Apply(&b), want, word)
	}
	wantError(t, f.s.Apply(nil), fs.ErrInvalid, "nil")
	b.Reset()
	f.addTo(&b, "good=1")
	must(t, f.s.Apply(&b))
	f.reopen().expect("good=1")
	foreign.expect("")
}

func TestTheLongestKeyCanBeReadAndDeleted(t *testing.T) {
	f := openFamily(t, withPolicy(manualOnly))
	key := bytes.Repeat([]byte{0xff}, lsm.MaxKeyBytes)
	f.flush("a=1 " + string(key) + "=2")
	f = f.reopen()
	f.expect("a=1 " + string(key) + "=2")
	f.s.apply(func(b *lsm.Batch) { b.DeleteRange(f.Family, key, append(key, 0)) })
	f.inEveryPlace(func() { f.expect("a=1") })
}

func TestASnapshotCoversTheFamiliesItWasGiven(t *testing.T) {
	s := open(t, lsm.Options{})
	a, b, foreign := s.family("a"), s.family("b"), openFamily(t, lsm.FamilyOptions{})
	a.write("k=1")
	ofA, ofAll := s.snapshot(a.Family, a.Family), s.snapshot()
	later := s.family("later")
	later.write("k=2")
	a.write("k=3")
	expect(t, asOf{ofA, a.Family}, "k=1")
	expect(t, asOf{ofAll, later.Family}, "", "k")
	must(t, s.DropFamily("later"))
	wantError(t, errorOf(ofAll.Get(later.Family, nil)), lsm.ErrClosed, "dropped")
	wantError(t, errorOf(ofA.Get(b.Family, nil)), fs.ErrInvalid, `"b"`, "not in the snapshot")
	for _, f := range []*lsm.Family{nil, foreign.Family} {
		wantError(t, errorOf(s.Snapshot(f)), fs.ErrInvalid, "another database")
		wantError(t, errorOf(ofAll.NewIter(f, nil, nil)), fs.ErrInvalid, "another database")
	}
}

func TestAnIteratorOutlivesItsSnapshot(t *testing.T) {
	f := openFamily(t, withPolicy(manualOnly))
	f.flush("k=1")
	snapshot := f.s.snapshot()
	it, err := snapshot.NewIter(f.Family, nil, nil)
	must(t, err)
	must(t, snapshot.Close())
	f.write("k=2")
	if f.compact(); words(walk(t, it)) != "k=1" {
		t.Errorf("the iterator reads %q", walk(t, it))
	}
	must(t, it.Close())
	for _, err := range []error{
		snapshot.Close(), errorOf(snapshot.Get(f.Family, nil)), errorOf(snapshot.NewIter(f.Family, nil, nil)), it.Close(),
	} {
		wantError(t, err, lsm.ErrClosed)
	}
	for _, name := range moves {
		if move(it, name, nil) || it.Key() != nil || it.Value() != nil {
			t.Errorf("%s works after Close", name)
		}
		wantError(t, it.Err(), lsm.ErrClosed)
	}
}

func TestUseAfterClose(t *testing.T) {
	f := openFamily(t, stamped(nil))
	s, ctx := f.s, context.Background()
	f.flush("a=1 b=2")
	snapshot, iters := s.snapshot(), map[string]*lsm.Iter{}
	for _, name := range moves {
		iters[name] = f.iter(nil, nil)
		iters[name].First()
	}
	s.close()
	for i, err := range []error{
		s.Close(), s.Apply(&lsm.Batch{}), s.Sync(), s.Flush(), s.Verify(ctx), s.Checkpoint("copy"), s.DropFamily("f"),
		errorOf(s.Family("f")), errorOf(s.Snapshot()), errorOf(s.Snapshot(f.Family)),
		f.Set(nil, nil), f.Delete(nil), errorOf(f.Get(nil)), errorOf(f.NewIter(nil, nil)), f.Compact(ctx, nil, nil),
		f.RaiseTideMark(0), errorOf(snapshot.Get(f.Family, nil)), errorOf(snapshot.NewIter(f.Family, nil, nil)),
	} {
		if wantError(t, err, lsm.ErrClosed); strings.Contains(err.Error(), "dropped") {
			t.Errorf("call %d says %q", i, err)
		}
	}
	for name, it := range iters {
		if move(it, name, []byte("b")) {
			t.Errorf("%s works after Close", name)
		}
		wantError(t, it.Close(), lsm.ErrClosed)
	}
	must(t, snapshot.Close())
	if len(s.Families()) > 0 || len(s.Metrics().Families) > 0 || f.Name() != "f" {
		t.Errorf("families %q, metrics %+v", s.Families(), s.Metrics())
	}
	s.open()
	s.family("f").expect("a=1 b=2")
}
