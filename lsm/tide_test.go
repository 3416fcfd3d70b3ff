package lsm_test

import (
	"errors"
	"io/fs"
	"math"
	"testing"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/lsm"
)

func stamped(policy compaction.Policy) lsm.FamilyOptions {
	return lsm.FamilyOptions{Policy: policy, Stamp: stampNumber}
}

func (f family) raise(mark uint64) {
	f.s.t.Helper()
	must(f.s.t, f.RaiseTideMark(mark))
	f.s.settle()
}

func TestTideMarkHidesAtOnceAndNeverFalls(t *testing.T) {
	f := openFamily(t, stamped(manualOnly))
	f.flush("a=1 b=5 c=9 d=9 e=9")
	f.write("f=4 g=5")
	before := f.s.snapshot()
	f.raise(5)
	f.raise(2)
	f.write("h=4")
	f.expect("b=5 c=9 d=9 e=9 g=5", "a", "f", "h")
	expect(t, asOf{before, f.Family}, "a=1 b=5 c=9 d=9 e=9 f=4 g=5")
	f.s.crash(losePower)
	if f = f.s.family("f"); f.TideMark() != 5 {
		t.Errorf("the mark is %d after a power cut", f.TideMark())
	}
	f.expect("b=5 c=9 d=9 e=9 g=5")
	f.raise(math.MaxUint64)
	f.expect("")
}

func TestAnExpiredValueUncoversNoOlderOne(t *testing.T) {
	f := openFamily(t, stamped(manualOnly))
	f.flush("j=9 k=9 l=9", "k=1")
	f.raise(5)
	f.expect("j=9 l=9", "k")
	f.flush("l=1")
	f.reopen().expect("j=9", "k", "l")
}

func TestExpiredSSTablesAreDroppedUnread(t *testing.T) {
	forEach(t, tinyPolicies, func(t *testing.T, policy compaction.Policy) {
		f := openFamily(t, stamped(policy))
		for i := range 20 {
			f.flush(numbered(10*i, 10*i+10, 100))
		}
		f.s.failAt(faultfs.Read, ".sst", errors.New("an sstable was read"))
		if f.raise(180); len(f.s.files(".sst")) != 2 || f.s.Metrics().BackgroundErrors > 0 {
			t.Errorf("sstables %q, errors %q", f.s.files(".sst"), f.s.log.matching("ERROR"))
		}
		f.s.disk.SetHook(nil)
		f.expect(numbered(180, 200, 100))
	})
}

func TestAnSSTableIsSweptOnlyOnceMuchOfItIsDead(t *testing.T) {
	f := openFamily(t, stamped(manualOnly))
	f.flush(numbered(0, 1000, 20))
	whole := f.metrics().Bytes
	f.raise(200)
	if m := f.metrics(); m.CompactedBytes > 0 || m.ExpiredBytes < whole/10 || m.ExpiredBytes > whole*3/10 {
		t.Errorf("with a fifth expired, the family is %+v", m)
	}
	f.raise(700)
	if m := f.metrics(); m.Bytes > whole/3 || m.CompactedBytes != m.Bytes || m.ExpiredBytes > 0 {
		t.Errorf("with 70%% of %d bytes expired, the family is %+v", whole, m)
	}
	f.expect(numbered(700, 1000, 20))
}

// Each value spans all stamps, so the sstable looks mostly dead however often it is rewritten.
func TestASweepThatFreesNothingIsNotRepeated(t *testing.T) {
	f := openFamily(t, lsm.FamilyOptions{Stamp: func(_, _ []byte) (uint64, uint64) { return 0, 100 }})
	f.flush(numbered(0, 100, 20))
	f.raise(90)
	f.raise(91)
	f = f.reopen()
	if f.s.settle(); len(f.s.log.matching("reason=sweep")) != 1 {
		t.Errorf("logged %q, want one sweep", f.s.log.matching())
	}
	f.expect(numbered(0, 100, 20))
}

func TestStampsMayBeAddedToAFamilyWithData(t *testing.T) {
	f := openFamily(t, lsm.FamilyOptions{})
	f.flush(numbered(0, 100, 20))
	wantError(t, f.RaiseTideMark(1), fs.ErrInvalid, `"f"`, "Stamp")
	f.s.opts.Family = always(stamped(nil))
	f = f.reopen()
	if f.raise(90); f.metrics().Runs[0].Entries != 10 {
		t.Errorf("the runs are %+v", f.metrics().Runs)
	}
	f.expect(numbered(90, 100, 20))
}

func TestAValueThatPanicsItsStampNeverExpires(t *testing.T) {
	f := openFamily(t, lsm.FamilyOptions{Stamp: func(key, value []byte) (uint64, uint64) {
		if string(value) == "odd" {
			panic("stamp gave up")
		}
		return stampNumber(key, value)
	}})
	f.write("a=1 k=odd z=9")
	f.raise(5)
	f.expect("k=odd z=9", "a")
	f.s.flush()
	f.raise(math.MaxUint64)
	f.compact()
	f.reopen().expect("k=odd")
	if !f.s.log.has("ERROR", "stamp gave up", `"f"`) {
		t.Errorf("the logger heard %q", f.s.log.matching())
	}
}
