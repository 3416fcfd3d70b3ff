package lsm_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/lsm"
)

func TestSnapshotsOfOneKeyReviveNothing(t *testing.T) {
	f := openFamily(t, withPolicy(compaction.Leveled{L0Runs: 2, L1Bytes: 200, TableBytes: 1}))
	var snapshots []*lsm.Snapshot
	for i := range 100 {
		f.write("k=" + strconv.Itoa(i))
		if snapshots = append(snapshots, f.s.snapshot()); i%3 == 0 {
			f.s.flush()
		}
		f.expect("k=" + strconv.Itoa(i))
	}
	if f.compact(); f.metrics().Runs[0].Entries != 1 {
		t.Errorf("compaction kept versions for the snapshots: %+v", f.metrics().Runs)
	}
	for i, snapshot := range snapshots {
		expect(t, asOf{snapshot, f.Family}, "k="+strconv.Itoa(i))
		must(t, snapshot.Close())
	}
	f.s.settle()
	if sstables := f.s.files(".sst"); len(sstables) != 1 {
		t.Errorf("with no snapshot left, the sstables are %q", sstables)
	}
}

func TestMergingNewerRunsKeepsTheirDeletes(t *testing.T) {
	forEach(t, inPairs, func(t *testing.T, policy compaction.Policy) {
		f := openFamily(t, withPolicy(policy))
		f.bury("k=1 r=1 y=1")
		f.flush("-k q..s z=1", "a=1 b=1 -y")
		f.expectLevels(2, 1)
		f.reopen().expect("a=1 b=1 z=1 "+ballast, "k", "r", "y")
	})
}

// A job on [a, b] takes in a wide sstable below it, whose delete of y hides an sstable further down.
func TestDeletesOutsideTheUpperInputAreKept(t *testing.T) {
	f := openFamily(t, withPolicy(inPairs[0]))
	f.bury("y=1")
	f.flush("a=1 -y", "z=1", "a=2", "b=2")
	f.expectLevels(2, 1)
	f.expect("a=2 b=2 z=1 "+ballast, "y")
}

// The job's output has a higher file number than the flushes that overtake it, and is older.
func TestFlushesDuringAJobStayNewer(t *testing.T) {
	forEach(t, inPairs, func(t *testing.T, policy compaction.Policy) {
		var pause *gate
		var jobs int
		f := openFiltered(t, policy, factoryFunc(func(lsm.CompactionContext) lsm.CompactionFilter {
			jobs++ // The race detector sees two jobs at once.
			pause.pass()
			return nil
		}))
		pause = newGate(t)
		for i, script := range []string{"gone=1 k+1", "k+2", "-gone k+3", "k+4", "k+5"} {
			f.write(script)
			if must(t, f.s.Flush()); i == 1 {
				<-pause.reached
			}
		}
		f.expectLevels(0, 0, 0, 0, 0)
		pause.open()
		if f.s.settle(); jobs < 2 {
			t.Errorf("%d jobs ran", jobs)
		}
		f.reopen().expect("k=12345", "gone")
	})
}

func TestRangeDeleteHidesOnlyWhatIsOlder(t *testing.T) {
	f := openFamily(t, withPolicy(manualOnly))
	f.flush("a=old b=old c=old d=old e=old")
	f.write("bb=covered b..e c=new")
	for _, step := range []func(){func() {}, f.s.flush, f.compact} {
		step()
		f.expect("a=old c=new e=old", "b", "bb", "d")
	}
}

func TestSSTablesInsideARangeDeleteAreDroppedUnread(t *testing.T) {
	f := openFamily(t, withPolicy(manualOnly))
	f.flush(numbered(0, 10, 10), numbered(10, 20, 10), numbered(20, 30, 10))
	f.s.failAt(faultfs.Read, ".sst", errors.New("an sstable was read"))
	f.flush(".." + numberedKey(20))
	if m := f.s.Metrics(); m.BackgroundErrors > 0 || len(f.s.files(".sst")) != 1 {
		t.Errorf("sstables %q, logged %q", f.s.files(".sst"), f.s.log.matching())
	}
	f.s.disk.SetHook(nil)
	f.expect(numbered(20, 30, 10), numberedKey(0), numberedKey(19))
}

func TestAscendingKeysAreWrittenOnce(t *testing.T) {
	forEach(t, tinyPolicies, func(t *testing.T, policy compaction.Policy) {
		f := openFamily(t, withPolicy(policy))
		for i := range 30 {
			f.flush(numbered(10*i, 10*i+10, 100))
		}
		if m := f.metrics(); m.CompactedBytes > 0 || m.Runs[0].Level < 2 {
			t.Errorf("the family is %+v", m)
		}
		f.expect(numbered(0, 300, 100))
	})
}

func TestSmallFlushesDoNotStaySmallFiles(t *testing.T) {
	for _, direction := range []int{1, -1} {
		f := openFamily(t, lsm.FamilyOptions{})
		for i := range 40 {
			f.flush(fmt.Sprintf("%d=v", 500+i*direction))
		}
		if files := f.metrics().Files; files > 4 {
			t.Errorf("40 keys in direction %d are in %d sstables", direction, files)
		}
	}
}

func TestCancelledCompactLeavesNothingBehind(t *testing.T) {
	ctx, cancel := context.WithCancel(context.Background())
	f := openFiltered(t, manualOnly, valueFilter(func(key, _ []byte) (lsm.Decision, []byte) {
		if string(key) == "b" {
			cancel()
		}
		return lsm.Change, []byte("changed")
	}))
	f.flush("a=1 b=2 c=3")
	inputs := f.s.files(".sst")
	for range 2 { // During the job, and before it.
		wantError(t, f.Compact(ctx, nil, nil), context.Canceled)
	}
	if left := f.s.files(".sst"); !slices.Equal(left, inputs) || f.s.Metrics().BackgroundErrors > 0 {
		t.Errorf("the sstables were %q, and are %q; logged %q", inputs, left, f.s.log.matching())
	}
	f.expect("a=1 b=2 c=3")
}

func TestAFlushThatCompactGaveUpOnIsFinished(t *testing.T) {
	f := openFamily(t, withPolicy(manualOnly))
	ctx, cancel := context.WithCancel(context.Background())
	f.s.intercept(faultfs.Create, ".sst", func() error {
		cancel()
		return nil
	})
	f.write("a+1 b+2")
	wantError(t, f.Compact(ctx, nil, nil), context.Canceled)
	eventually(t, "the memtable is flushed", func() bool { return f.s.Metrics().MemtableBytes == 0 })
	f.reopen().expect("a=1 b=2")
}

func TestABadOperandSpoilsOnlyItsKey(t *testing.T) {
	for operand, cause := range map[string]string{"bad": errBadOperand.Error(), "panic": "merger gave up"} {
		f := openFamily(t, withPolicy(manualOnly))
		f.flush("a=1 k=base", "k+"+operand+" z+2")
		f.write("k+more")
		for _, step := range []func(){func() {}, f.s.flush, f.compact, func() { f = f.reopen() }} {
			step()
			wantError(t, errorOf(f.Get([]byte("k"))), nil, cause, `"k"`)
			it := f.iter(nil, nil)
			if !it.First() || it.Next() || it.First() || it.Key() != nil {
				t.Fatalf("the iterator went past the bad key, to %q", it.Key())
			}
			wantError(t, it.Close(), nil, cause)
			if value, _ := lookUp(t, f, "z"); value != "2" {
				t.Fatalf("z = %q", value)
			}
		}
		// The operands were kept, so a repaired merger has them all.
		f.s.opts.Family = always(lsm.FamilyOptions{Merger: lenient{concat}})
		f.reopen().expect("a=1 k=base" + operand + "more z=2")
	}
}

type lenient struct{ joiner }

func (lenient) Merge(dst, _ []byte, oldestFirst [][]byte, _ bool) ([]byte, error) {
	return append(dst, slices.Concat(oldestFirst...)...), nil
}

// bracketer shows how it was called: [] marks a whole value, and () an operand.
type bracketer struct{ joiner }

func (bracketer) Merge(dst, _ []byte, oldestFirst [][]byte, whole bool) ([]byte, error) {
	return fmt.Appendf(dst, map[bool]string{true: "[%s]", false: "(%s)"}[whole], slices.Concat(oldestFirst...)), nil
}

func TestMergerIsToldWhenNothingIsOlder(t *testing.T) {
	f := openFamily(t, lsm.FamilyOptions{Policy: manualOnly, Merger: bracketer{concat}})
	f.write("k+a")
	f.expect("k=[a]")
	f.flush("k+b", "k+c k+d")
	f.expect("k=[[ab](cd)]")
	f.flush("-k k+e")
	f.expect("k=[e]")
}

// keepLast returns one of its arguments, and so leaves dst unused.
type keepLast struct{ joiner }

func (keepLast) Merge(_, _ []byte, oldestFirst [][]byte, _ bool) ([]byte, error) {
	return oldestFirst[len(oldestFirst)-1], nil
}

func TestMergerMayReturnOneOfItsParts(t *testing.T) {
	f := openFamily(t, lsm.FamilyOptions{Policy: manualOnly, Merger: keepLast{concat}})
	f.flush("a+1 b+2 c+3")
	f.write("a+44 b+55")
	for _, step := range []func(){func() {}, f.s.flush, f.compact} {
		step()
		f.expect("a=44 b=55 c=3")
	}
}
