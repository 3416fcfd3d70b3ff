package lsm_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/lsm"
)

func forEach(t *testing.T, policies []compaction.Policy, test func(*testing.T, compaction.Policy)) {
	for _, policy := range policies {
		t.Run(policy.Name(), func(t *testing.T) { test(t, policy) })
	}
}

func openFiltered(t tester, policy compaction.Policy, factory lsm.CompactionFilterFactory) family {
	return openFamily(t, lsm.FamilyOptions{Policy: policy, Merger: concat, CompactionFilterFactory: factory})
}

func TestRemovingAValueUncoversNoOlderOne(t *testing.T) {
	forEach(t, inPairs, func(t *testing.T, policy compaction.Policy) {
		f := openFiltered(t, policy, removing("v2"))
		f.bury("k=v1")
		f.flush("k=v2", "a=1")
		f.expectLevels(2, 1)
		f.expect("a=1 "+ballast, "k")
		f = f.reopen()
		f.expect("a=1 "+ballast, "k")
		if f.compact(); f.metrics().Runs[0].Entries != 2 {
			t.Errorf("a tombstone stayed at the bottom: %+v", f.metrics().Runs)
		}
	})
}

func TestFiltersSeeOperandsOnlyIfTheyAsk(t *testing.T) {
	forEach(t, inPairs, func(t *testing.T, policy compaction.Policy) {
		for want, factory := range map[string]lsm.CompactionFilterFactory{
			"k=basex": removing("x"),
			"k=base":  operandFilter{removing("x")}, // The operand goes, and leaves no tombstone.
		} {
			f := openFiltered(t, policy, factory)
			f.bury("k=base")
			f.flush("k+x", "a=1")
			f.expectLevels(2, 1)
			f.expect("a=1 " + want + " " + ballast)
		}
	})
}

type summer struct{}

func (summer) Name() string { return "sum" }

func (summer) Merge(dst, _ []byte, oldestFirst [][]byte, _ bool) ([]byte, error) {
	var sum int64
	for _, part := range oldestFirst {
		n, err := strconv.ParseInt(string(part), 10, 64)
		if sum += n; err != nil {
			return nil, err
		}
	}
	return strconv.AppendInt(dst, sum, 10), nil
}

func TestFilterSeesTheWholeValueOfACounter(t *testing.T) {
	forEach(t, inPairs, func(t *testing.T, policy compaction.Policy) {
		f := openFamily(t, lsm.FamilyOptions{Policy: policy, Merger: summer{}, CompactionFilterFactory: removing("0")})
		f.bury("kept=5 spent=1")
		f.flush("fresh+1 kept+1 spent+-1", "fresh+-1 kept+-1")
		f.expect("kept=5 spent=0 "+ballast, "fresh")
		f.compact()
		f.expect("kept=5 "+ballast, "fresh", "spent")
	})
}

func TestOperandsAboveADeleteAreAWholeValue(t *testing.T) {
	forEach(t, inPairs, func(t *testing.T, policy compaction.Policy) {
		f := openFiltered(t, policy, removing("x"))
		f.bury("point=old range=old rest=old")
		f.flush("-point r..s", "point+x range+x rest+y")
		f.expectLevels(2, 1)
		f.expect("rest=y "+ballast, "point", "range")
	})
}

func TestEachJobGetsAFilterAndItsContext(t *testing.T) {
	forEach(t, inPairs, func(t *testing.T, policy compaction.Policy) {
		var events []string // With no lock: jobs of one family follow each other.
		f := openFiltered(t, policy, factoryFunc(func(ctx lsm.CompactionContext) lsm.CompactionFilter {
			events = append(events, fmt.Sprint(ctx))
			return closingFilter{
				func(key, _ []byte) (lsm.Decision, []byte) {
					events = append(events, string(key))
					return lsm.Keep, nil
				},
				func() error {
					events = append(events, "close")
					return nil
				},
			}
		}))
		f.bury("b=1 gone=1 -gone")
		f.flush("c=1", "b=2 c=2")
		want := []string{"{f 2 true true}", "b", "~", "close", "{f 1 false false}", "b", "c", "close"}
		if !slices.Equal(events, want) {
			t.Errorf("the filters saw %q, want %q", events, want)
		}
	})
}

func TestNilFilterKeepsAndChangeReplaces(t *testing.T) {
	var filter lsm.CompactionFilter
	f := openFiltered(t, manualOnly, factoryFunc(func(lsm.CompactionContext) lsm.CompactionFilter { return filter }))
	f.write("a=1 b=2")
	f.compact()
	f.expect("a=1 b=2")
	filter = valueFilter(func(key, _ []byte) (lsm.Decision, []byte) {
		return lsm.Change, map[string][]byte{"a": []byte("new"), "b": nil}[string(key)]
	})
	f.compact()
	f.expect("a=new b=")
}

func TestSSTablesThatCouldBeMovedStillMeetTheFilter(t *testing.T) {
	forEach(t, inPairs, func(t *testing.T, policy compaction.Policy) {
		f := openFiltered(t, policy, removing("x"))
		f.flush("a=x", "b=x c=1")
		f.expect("c=1")
	})
}

func TestCompactFiltersItsRangeAndSparesOtherSSTables(t *testing.T) {
	f := openFiltered(t, manualOnly, removing("x"))
	f.flush("a=x", "m=x n=1", "z=x")
	must(t, f.Compact(context.Background(), []byte("q"), []byte("b")))
	f.expect("a=x m=x n=1 z=x")
	must(t, f.Compact(context.Background(), []byte("b"), []byte("z")))
	f.expect("a=x n=1 z=x")
}

func TestFiltersDoNotChangeSnapshots(t *testing.T) {
	var pause *gate
	f := openFiltered(t, manualOnly, valueFilter(func(_, _ []byte) (lsm.Decision, []byte) {
		pause.pass()
		return lsm.Remove, nil
	}))
	pause = newGate(t)
	f.write("k=v")
	before := f.s.snapshot()
	compacted := start(func() error { return f.Compact(context.Background(), nil, nil) })
	<-pause.reached
	during, it := f.s.snapshot(), f.iter(nil, nil)
	pause.open()
	must(t, <-compacted)
	f.expect("", "k")
	expect(t, asOf{before, f.Family}, "k=v")
	expect(t, asOf{during, f.Family}, "k=v")
	if got := words(walk(t, it)); got != "k=v" {
		t.Errorf("the iterator reads %q", got)
	}
}

func TestAFilterMayReadTheDatabase(t *testing.T) {
	var f family
	f = openFiltered(t, manualOnly, valueFilter(func(key, _ []byte) (lsm.Decision, []byte) {
		if _, err := f.Get(append([]byte("owner/"), key...)); err != nil && len(key) == 1 && f.metrics().Files > 0 {
			return lsm.Remove, nil
		}
		return lsm.Keep, nil
	}))
	f.write("a=1 b=2 owner/a=")
	f.compact()
	f.expect("a=1 owner/a=")
}

var brokenFilters = map[string]lsm.CompactionFilterFactory{
	"factory gave up": factoryFunc(func(lsm.CompactionContext) lsm.CompactionFilter { panic("factory gave up") }),
	"filter gave up":  valueFilter(func(_, _ []byte) (lsm.Decision, []byte) { panic("filter gave up") }),
	"decision 7":      valueFilter(func(_, _ []byte) (lsm.Decision, []byte) { return 7, nil }),
	"close gave up":   closingFilter{removing("1"), func() error { panic("close gave up") }},
	"close failed":    closingFilter{removing("1"), func() error { return errors.New("close failed") }},
	// As from a filter that consults another database.
	"lookup: closed": closingFilter{removing("1"), func() error { return fmt.Errorf("lookup: %w", lsm.ErrClosed) }},
}

func TestABrokenFilterFailsItsJobAndTheInputsStay(t *testing.T) {
	for cause, factory := range brokenFilters {
		t.Run(cause, func(t *testing.T) {
			f := openFiltered(t, manualOnly, factory)
			f.flush("a=1", "a=1 b=2")
			inputs := f.s.files(".sst")
			wantError(t, f.Compact(context.Background(), nil, nil), nil, cause)
			if left := f.s.files(".sst"); !slices.Equal(left, inputs) {
				t.Errorf("the sstables were %q, and are %q", inputs, left)
			}
			if f.s.Metrics().BackgroundErrors != 1 || !f.s.log.has("ERROR", cause) {
				t.Errorf("the failure was not reported: %q", f.s.log.matching())
			}
			f.write("c=3")
			f.expect("a=1 b=2 c=3")
		})
	}
}

func TestAFailedJobIsTriedAgain(t *testing.T) {
	var tries atomic.Int32
	f := openFiltered(t, inPairs[0], closingFilter{removing("x"), func() error {
		if tries.Add(1) < 3 {
			return faultfs.IOError.Err
		}
		return nil
	}})
	f.flush("a=x", "b=1")
	eventually(t, "the job succeeds", func() bool { return f.s.Metrics().Compactions == 1 })
	f.expect("b=1")
}
