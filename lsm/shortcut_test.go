package lsm_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/tidemark/tidemark/lsm"
)

// openCounting counts the values that reads have looked at, live or not.
func openCounting(t *testing.T, stampsAsked *int) family {
	return openFamily(t, lsm.FamilyOptions{Policy: manualOnly, Stamp: func(key, value []byte) (uint64, uint64) {
		*stampsAsked++
		return stampNumber(key, value)
	}})
}

func TestASecondWalkJumpsWhatTheFirstSkipped(t *testing.T) {
	for _, move := range []func(*lsm.Iter) bool{(*lsm.Iter).First, (*lsm.Iter).Last} {
		var asked int
		f := openCounting(t, &asked)
		f.write(fmt.Sprintf("%s k000250x=900", numbered(0, 500, 1)))
		f.raise(600)
		for round, limit := range []int{1000, 3} {
			asked = 0
			it := f.iter(nil, nil)
			if !move(it) || string(it.Key()) != "k000250x" || asked > limit {
				t.Errorf("walk %d looked at %d values, and found %q", round, asked, it.Key())
			}
			must(t, it.Close())
		}
		f.write("k000100=700 k000400=700")
		f.expect("k000100=700 k000250x=900 k000400=700")
		f.s.flush()
		f.reopen().expect("k000100=700 k000250x=900 k000400=700")
	}
}

func TestAShortcutNeverHidesALaterWrite(t *testing.T) {
	for _, flushes := range []bool{false, true} {
		f := openFamily(t, withPolicy(manualOnly))
		f.flush(numbered(0, 100, 1))
		for n := range 100 {
			f.write("-" + numberedKey(n))
		}
		stale := f.iter(nil, nil)
		f.write("k000050=again")
		if flushes {
			f.s.flush()
		}
		if stale.First() {
			t.Errorf("the iterator sees %q", stale.Key())
		}
		must(t, stale.Close())
		f.expect("k000050=again")
	}
}

// A shortcut is not in the WAL, so a purge must keep the deletes and dead values that it stands for.
func TestAPurgeUnderAShortcutRevivesNothing(t *testing.T) {
	for name, ending := range map[string]string{"deleted": "-%s ", "expired": "%s=1 "} {
		t.Run(name, func(t *testing.T) {
			f := openFamily(t, lsm.FamilyOptions{Policy: manualOnly, Stamp: func(_, value []byte) (uint64, uint64) {
				return uint64(len(value)), uint64(len(value))
			}})
			var older, newer string
			for n := range 50 {
				older += numberedKey(n) + "=old "
				newer += fmt.Sprintf(ending, numberedKey(n))
			}
			kept := "kept=" + noise(1, 100_000)
			f.flush(older+kept, newer+"z="+noise(2, 100_000))
			f.raise(2)
			f.write("-z") // It makes the newer run worth purging, and not the older.
			f.expect(kept)
			must(t, f.Settle(context.Background()))
			if !f.s.log.has("reason=purge") {
				t.Fatalf("the logger heard %q", f.s.log.matching())
			}
			f.reopen().expect(kept)
		})
	}
}
