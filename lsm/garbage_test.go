//go:build go1.25

package lsm_test

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/lsm"
)

// These tests run on a fake clock.

var everyPolicy = []compaction.Policy{
	compaction.Leveled{TableBytes: 50_000}, compaction.Leveled{TableBytes: 50_000, Eras: true}, compaction.Tiered{TimeThreshold: -1},
}

func deletesOf(from, to int) string {
	var script []string
	for n := from; n < to; n++ {
		script = append(script, "-"+numberedKey(n))
	}
	return strings.Join(script, " ")
}

func TestDeletedDataLeavesAnIdleDisk(t *testing.T) {
	const keys = 3000
	var ranges, emptied []string
	for n := 100; n < keys; n++ {
		emptied = append(emptied, numberedKey(n)+"=")
		if n%100 == 0 {
			ranges = append(ranges, numberedKey(n)+".."+numberedKey(n+99), "-"+numberedKey(n+99))
		}
	}
	for name, script := range map[string]string{
		"one range": numberedKey(100) + "..", "many ranges": strings.Join(ranges, " "),
		"each key": deletesOf(100, keys), "emptied values": strings.Join(emptied, " "),
	} {
		for _, reopens := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", reopened: ", reopens), func(t *testing.T) {
				forEach(t, everyPolicy, func(t *testing.T, policy compaction.Policy) {
					synctest.Test(t, func(t *testing.T) {
						f := openFamily(t, withPolicy(policy))
						f.flush(numbered(0, keys/2, 300), numbered(keys/2, keys, 300))
						f.compact()
						time.Sleep(time.Minute)
						full := f.s.dataBytes()
						f.write(script)
						if reopens {
							f = f.reopen()
						} else if name == "emptied values" {
							f.s.flush()
						}
						time.Sleep(10 * time.Second)
						if left := f.s.dataBytes(); left > full/6 {
							t.Errorf("%d bytes of %d are left: %q", left, full, f.s.log.matching("INFO"))
						}
						f.s.expectRest()
						if got := words(scan(t, f)[:100]); got != numbered(0, 100, 300) {
							t.Errorf("the survivors are %.100q", got)
						}
					})
				})
			})
		}
	}
}

// Counting deletes would miss the few large values among them.
func TestAFewLargeDeletedValuesAreFoundAmongManySmallOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := openFamily(t, lsm.FamilyOptions{})
		f.flush(numbered(0, 5000, 1) + " k001000x=" + noise(1, 400_000))
		f.write("-k001000x")
		time.Sleep(10 * time.Second)
		if left := f.s.dataBytes(); left > 100_000 {
			t.Errorf("%d bytes are left", left)
		}
	})
}

func TestDataThatDiesInTheWALLeavesIt(t *testing.T) {
	for earlierDeletes := range 8 { // They start the engine's timers, so the last one comes at any point between those.
		synctest.Test(t, func(t *testing.T) {
			f := openFamily(t, lsm.FamilyOptions{})
			for range earlierDeletes {
				f.write("-other")
				time.Sleep(700 * time.Millisecond)
			}
			f.write(numbered(0, 100, 1000))
			f.write(deletesOf(0, 100))
			time.Sleep(10 * time.Second)
			if left := f.s.dataBytes(); left > 100 {
				t.Errorf("after %d earlier deletes, %d bytes are left", earlierDeletes, left)
			}
			f.s.expectRest()
		})
	}
}

// A purge relies on a delete that is only in memory, so that must be as durable as the purge.
func TestAPowerCutAfterAPurgeKeepsTheDeletesThatLedToIt(t *testing.T) {
	f := openFamily(t, withPolicy(manualOnly))
	f.flush(numbered(0, 100, 100))
	f.write("other=1 " + deletesOf(0, 90))
	must(t, f.Settle(context.Background()))
	f.s.crash(losePower)
	f.s.family("f").expect(numbered(90, 100, 100) + " other=1")
	if !f.s.log.has("reason=purge") {
		t.Errorf("the logger heard %q", f.s.log.matching())
	}
}

func TestExpiryMakesRoomOnAFullDisk(t *testing.T) {
	// With a little room the manifest's edit fits, and it is the sweep that must spend the reserve.
	for _, c := range []struct {
		eras      bool
		freeBytes int64
	}{{false, 0}, {false, 4096}, {true, 0}} {
		policy := compaction.Leveled{TableBytes: 20_000, Eras: c.eras}
		synctest.Test(t, func(t *testing.T) {
			f := open(t, lsm.Options{MemtableBytes: 512 << 10, Family: always(stamped(policy))}).family("f")
			for n := range 4000 {
				f.write(fmt.Sprintf("%02d/%04d=%d:%s", n%50, n, n, noise(n, 200)))
				if n%200 == 199 {
					f.s.flush()
				}
			}
			f.compact()
			time.Sleep(time.Minute)
			full := f.s.dataBytes()
			f.s.disk.SetFreeBytes(c.freeBytes)
			must(t, f.RaiseTideMark(2000))
			time.Sleep(20 * time.Second)
			if left := f.s.dataBytes(); left > full*2/3 || len(scan(t, f)) != 2000 || f.s.Err() != nil {
				t.Errorf("with %+v, %d bytes of %d are left: %v", policy, left, full, f.s.Err())
			}
			if swept := f.s.log.has("reason=sweep"); swept == policy.Eras {
				t.Errorf("with %+v, swept: %v", policy, swept)
			}
		})
	}
}

func TestExpiryMakesRoomOnAFullDiskWhereFamiliesShareFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const flushes, keys = 20, 50
		s := open(t, lsm.Options{MemtableBytes: 1 << 19, Family: always(stamped(compaction.Leveled{Eras: true}))})
		expiring, staying := s.family("expiring"), s.family("staying")
		for n := range flushes {
			expiring.write(numbered(n*keys, (n+1)*keys, 800))
			staying.flush(numbered(n*keys, (n+1)*keys, 1200))
		}
		time.Sleep(time.Minute)
		full := s.dataBytes()
		s.disk.SetFreeBytes(0)
		must(t, expiring.RaiseTideMark(flushes*keys))
		time.Sleep(20 * time.Second)
		if left := s.dataBytes(); left > full*3/4 || len(scan(t, staying)) != flushes*keys {
			t.Fatalf("%d bytes of %d are left: %q", left, full, s.log.matching("ERROR"))
		}
		s.expectRest()
	})
}

func TestAFailingJobOfThePolicyDoesNotStarveTheSweep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := stamped(compaction.Leveled{L0Runs: 2})
		f := openFamily(t, options)
		f.flush(numbered(0, 1000, 100))
		f.compact()
		f.flush("x=2000")
		unreadable := f.s.files(".sst")[1]
		f.s.failAt(faultfs.Read, unreadable, syscall.EIO)
		f.flush("x=2001")
		must(t, f.RaiseTideMark(900))
		time.Sleep(10 * time.Second)
		if m := f.metrics(); m.Bytes > 20_000 || !f.s.log.has("ERROR", unreadable) {
			t.Errorf("the family is %+v", m)
		}
	})
}

func TestAFilterThatAlwaysPanicsStopsNoWriter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		broken := valueFilter(func(_, _ []byte) (lsm.Decision, []byte) { panic("filter gave up") })
		f := openFiltered(t, compaction.Leveled{L0Runs: 1}, broken)
		for n := range 20 {
			f.flush(fmt.Sprint("k=", n))
			time.Sleep(time.Minute)
		}
		f.expectLevels(1)
		f.expect("k=19")
	})
}

func TestSurvivorsLeaveAFileThatIsLargelyDead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, lsm.Options{})
		s.family("large").write(numbered(0, 1000, 100))
		small := s.family("small")
		small.flush("k=v")
		if files := s.files(".sst"); len(files) != 1 {
			t.Fatalf("one flush wrote %q", files)
		}
		it := small.iter(nil, nil)
		must(t, s.DropFamily("large"))
		time.Sleep(10 * time.Second)
		if got := words(walk(t, it)); got != "k=v" {
			t.Errorf("an iterator from before the move reads %q", got)
		}
		must(t, it.Close())
		s.settle()
		if left := s.dataBytes(); left > 1000 {
			t.Errorf("%d bytes are left", left)
		}
		s.expectRest()
		small.reopen().expect("k=v")
	})
}

func TestTheManifestAndTheReserveShrinkWithTheFamily(t *testing.T) {
	f := openFamily(t, withPolicy(compaction.Leveled{TableBytes: 1}))
	overhead := func() int {
		return len(f.s.readFile(f.s.files(".manifest")[0])) + len(f.s.readFile(f.s.files("reserve")[0]))
	}
	f.flush(numbered(0, 2000, 1))
	before := overhead()
	f.flush("..")
	if after := overhead(); after > before/10 {
		t.Errorf("they took %d bytes, and take %d", before, after)
	}
}

// A sweep leaves a delete for each expired key that an older sstable's bounds enclose.
func TestTheDeletesThatExpiryLeavesGoToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := openFamily(t, stamped(nil))
		f.flush("!=9999 ~=9999")
		var script []string
		for n := range 1000 {
			script = append(script, fmt.Sprintf("%s=%d", noise(n, 40), n))
		}
		f.flush(strings.Join(script, " "))
		time.Sleep(time.Minute)
		full := f.s.dataBytes()
		f.raise(950)
		time.Sleep(10 * time.Second)
		if left := f.s.dataBytes(); left > full/6 || len(scan(t, f)) != 52 {
			t.Errorf("%d bytes of %d are left, and %d keys", left, full, len(scan(t, f)))
		}
		f.s.expectRest()
	})
}

func TestDeletedRangesGoOnceTheyHideNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keys = 5000
		f := openFamily(t, lsm.FamilyOptions{})
		f.flush(numbered(0, keys, 10))
		full := f.s.dataBytes()
		var ranges []string
		for n := range keys {
			if n%20 != 0 {
				ranges = append(ranges, numberedKey(n)+".."+numberedKey(n)+"z")
			}
		}
		f.flush(strings.Join(ranges, " "))
		time.Sleep(10 * time.Second)
		if left := f.s.dataBytes(); left > full/6 || len(scan(t, f)) != keys/20 {
			t.Errorf("%d bytes of %d are left, and %d keys", left, full, len(scan(t, f)))
		}
		f.s.expectRest()
	})
}

func TestAPurgeKeepsTheDeletedRangesThatHideSomething(t *testing.T) {
	f := openFamily(t, withPolicy(manualOnly))
	f.flush("a=1 b="+noise(0, 10_000), "a..b "+numbered(0, 100, 1000))
	f.write(deletesOf(1, 100))
	must(t, f.Settle(context.Background()))
	f.expect("b="+noise(0, 10_000)+" "+numbered(0, 1, 1000), "a")
	if !f.s.log.has("reason=purge") {
		t.Errorf("the log is %q", f.s.log.matching())
	}
}
