package lsm_test

import (
	"strconv"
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
