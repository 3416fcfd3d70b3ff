package lsm_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/lsm"
)

func TestOptionsThatPanicGiveAnErrorAndKeepNoLock(t *testing.T) {
	s := open(t, lsm.Options{})
	s.family("f").write("k=v")
	s.close()
	s.opts.Family = func(string) lsm.FamilyOptions { panic("no such table") }
	wantError(t, s.tryOpen(), nil, `"f"`, "no such table")
	s.opts.Family = func(name string) (opts lsm.FamilyOptions) {
		if name == "new" {
			opts.Merger = (*joiner)(nil)
		}
		return opts
	}
	s.open()
	wantError(t, errorOf(s.Family("new")), nil, `"new"`, "panic")
	s.family("f").expect("k=v")
}

// inflater is a merger whose every result is the same bytes.
type inflater []byte

func (inflater) Name() string { return "inflater" }

func (i inflater) Merge(_, _ []byte, _ [][]byte, _ bool) ([]byte, error) { return i, nil }

func TestAMergedValueThatNoSSTableCanHoldStopsNoFlush(t *testing.T) {
	if testing.Short() || strconv.IntSize < 64 {
		t.Skip("it takes 1.5 GiB of address space")
	}
	f := openFamily(t, lsm.FamilyOptions{Merger: make(inflater, 3<<29)})
	f.flush("huge+1 k=v")
	if f.compact(); !f.s.log.has("ERROR", "too large") {
		t.Errorf("the logger heard %q", f.s.log.matching())
	}
	f.write("-huge")
	f.expect("k=v")
}

// underHugeIndexes returns a family of 20 keys, under sstables whose deleted ranges are each more than the cache holds.
func underHugeIndexes(t *testing.T, sstables int) family {
	f := open(t, lsm.Options{CacheBytes: -1, Family: always(withPolicy(manualOnly))}).family("f")
	f.flush(numbered(0, 20, 1))
	padding := strings.Repeat("x", 22<<10)
	for range sstables {
		f.s.apply(func(b *lsm.Batch) {
			for n := range 100 {
				b.DeleteRange(f.Family, []byte(numberedKey(n/5)+strconv.Itoa(n)+padding), []byte(numberedKey(n/5)+strconv.Itoa(n)+padding+"x"))
			}
		})
		f.s.flush()
	}
	return f
}

func TestAnIndexTooLargeToCacheIsNotReadForEachKey(t *testing.T) {
	for sstables, read := range map[int]func(family){
		1: func(f family) { f.expect(numbered(0, 20, 1)) },
		3: func(f family) { scan(t, f); f.compact() },
	} {
		f := underHugeIndexes(t, sstables)
		size, before := f.metrics().Bytes, f.s.disk.Stats().ReadBytes
		if read(f); size < 4<<20 || f.s.disk.Stats().ReadBytes-before > 8*size {
			t.Errorf("%d bytes were read from %d sstables of %d bytes in all", f.s.disk.Stats().ReadBytes-before, sstables, size)
		}
	}
}
