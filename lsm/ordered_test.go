package lsm_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"testing"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/lsm"
)

// byDigits orders keys by the two digits that they start with. The filter is needed at position 2 alone.
type byDigits struct{}

func (byDigits) Position(key []byte) uint64 {
	position, _ := strconv.ParseUint(string(key[:2]), 10, 64)
	return position
}

func (byDigits) NeedsFilter(first, last uint64) bool { return first <= 2 && 2 <= last }

func openOrdered(t *testing.T, policy compaction.Tiered) family {
	return openFamily(t, lsm.FamilyOptions{Policy: policy, Ordered: byDigits{}, CompactionFilterFactory: removing("gone")})
}

func (f family) extents() (*lsm.Snapshot, []lsm.Extent) {
	f.s.t.Helper()
	snapshot := f.s.snapshot(f.Family)
	f.s.t.Cleanup(func() { _ = snapshot.Close() })
	extents, err := snapshot.Extents(f.Family)
	must(f.s.t, err)
	return snapshot, extents
}

func (f family) expectPositions(want string) {
	f.s.t.Helper()
	snapshot, extents := f.extents()
	defer snapshot.Close()
	got := ""
	for _, e := range extents {
		got += fmt.Sprintf("%s%d-%d", map[bool]string{false: " ", true: "+"}[e.Extends], e.First, e.Last)
	}
	if got != " "+want {
		f.s.t.Fatalf("the extents are%s, want %s", got, want)
	}
}

// stage copies an extent of from into a staging file of f.
func (f family) stage(from *store, e lsm.Extent) lsm.Extent {
	f.s.t.Helper()
	data := from.readFile(e.Path)
	e.Path = f.StagingPath()
	f.s.writeFile(e.Path, data)
	return e
}

func TestAnOrderedFamilyKeepsItsRunsByPositionAndApartAtGaps(t *testing.T) {
	f := openOrdered(t, compaction.Tiered{ScoreThreshold: 3})
	f.flush("05a=1 05b=1 07=1", "01=1")
	f.expectPositions("1-1 5-5 7-7")
	if files := f.s.files(".sst"); len(files) != 2 {
		t.Errorf("two flushes wrote %q", files)
	}
	f.flush("06=1")
	f.expectPositions("1-1 5-7")
	f.raise(6)
	f.reopen().expect("06=1 07=1")
}

func TestOnlyPositionsThatNeedTheFilterAreRewritten(t *testing.T) {
	f := openOrdered(t, compaction.Tiered{ScoreThreshold: 3, GoalBytes: 1000})
	bulk := noise(0, 100)
	f.flush("01a=gone 01b="+bulk, "02a=gone 02b="+bulk, "03a=gone 03b="+bulk)
	must(t, f.Settle(context.Background()))
	f.expectPositions("1-1+2-2+3-3")
	f.expect(fmt.Sprintf("01a=gone 01b=%s 02b=%[1]s 03a=gone 03b=%[1]s", bulk))
}

func TestExtentsAreInstalledDurablyInAnotherDatabase(t *testing.T) {
	source, target := openOrdered(t, compaction.Tiered{}), openOrdered(t, compaction.Tiered{})
	source.flush("01=a 03=b", "04=c")
	_, extents := source.extents()
	extents[2].Extends = true
	for _, e := range extents {
		must(t, target.Install(target.stage(source.s, e)))
	}
	target.s.crash(losePower)
	target = target.s.family("f")
	target.expect("01=a 03=b 04=c")
	target.expectPositions("1-1 3-3+4-4")
}

func TestInstallRefusesWhatDoesNotFitAndRemovesItsFile(t *testing.T) {
	source, target := openOrdered(t, compaction.Tiered{}), openOrdered(t, compaction.Tiered{})
	source.flush("01=a 02=b")
	target.flush("02=other")
	_, extents := source.extents()
	for name, c := range map[string]struct {
		change func(*lsm.Extent)
		want   error
	}{
		"held positions":  {func(*lsm.Extent) {}, fs.ErrInvalid},
		"other positions": {func(e *lsm.Extent) { e.Last = 1 }, fs.ErrInvalid},
		"too short":       {func(e *lsm.Extent) { e.Bytes-- }, lsm.ErrCorrupt},
	} {
		e := target.stage(source.s, extents[0])
		c.change(&e)
		if err := target.Install(e); !errors.Is(err, c.want) || len(target.s.files(".sst")) != 1 {
			t.Errorf("%s: %v, and the files are %q", name, err, target.s.files(".sst"))
		}
	}
	_, own := target.extents()
	wantError(t, target.Install(own[0]), fs.ErrInvalid)
	wantError(t, target.s.family("empty").Install(own[0]), fs.ErrInvalid, "staging")
	wantError(t, target.Install(lsm.Extent{Path: "elsewhere/000009.sst"}), fs.ErrInvalid, "staging")
	target.reopen().expect("02=other")
}

func TestOrderedIsRefusedWhereItCannotHold(t *testing.T) {
	f := openOrdered(t, compaction.Tiered{})
	wantError(t, f.Delete([]byte("01")), fs.ErrInvalid, "ordered")
	f.s.close()
	f.s.opts.Family = always(lsm.FamilyOptions{Policy: compaction.Tiered{}})
	wantError(t, f.s.tryOpen(), lsm.ErrIncompatible)
	f.s.opts.Family = always(lsm.FamilyOptions{Ordered: byDigits{}})
	wantError(t, f.s.tryOpen(), fs.ErrInvalid, "Tiered")

	plain := openFamily(t, lsm.FamilyOptions{})
	snapshot := plain.s.snapshot()
	defer snapshot.Close()
	wantError(t, errorOf(snapshot.Extents(plain.Family)), fs.ErrInvalid, "ordered")
}

func TestVisitPartsShowsOperandsNewestFirstAndStops(t *testing.T) {
	f := openFamily(t, withPolicy(manualOnly))
	f.flush("k=1", "k+2")
	f.write("k+3")
	for limit, want := range map[int]string{9: "321", 2: "32"} {
		got := ""
		must(t, f.VisitParts([]byte("k"), func(part []byte) bool {
			got += string(part)
			return len(got) < limit
		}))
		if got != want {
			t.Errorf("the parts are %q, want %q", got, want)
		}
	}
}

func TestAReceiptSaysWhenItsBatchIsDurable(t *testing.T) {
	s := open(t, lsm.Options{SyncWrites: true})
	var first, second lsm.Batch
	s.family("f").addTo(&first, "a=1")
	s.family("g").addTo(&second, "b=2 c..c")
	first.Append(&second)
	receipt, err := s.Commit(&first)
	must(t, err)
	if s.Durable() >= receipt || first.Len() != 2 || first.Size() != 2*second.Size() {
		t.Fatalf("durable up to %d of %d, with %d writes in %d bytes", s.Durable(), receipt, first.Len(), first.Size())
	}
	cancelled, cancel := context.WithCancel(context.Background())
	cancel()
	wantError(t, s.WaitDurable(cancelled, receipt), context.Canceled)
	waited := start(func() error { return s.WaitDurable(context.Background(), receipt) })
	must(t, errors.Join(s.SyncTo(receipt), <-waited))
	s.crash(losePower)
	s.family("g").expect("b=2")

	never := start(func() error { return s.WaitDurable(context.Background(), s.Durable()+1000) })
	s.failAt(faultfs.Write, ".wal", io.ErrNoProgress)
	wantError(t, s.family("f").Set(nil, nil), io.ErrNoProgress)
	wantError(t, <-never, io.ErrNoProgress)
	s.abandon()
}

func TestStartFlushKeepsLaterWritesApart(t *testing.T) {
	f := openFamily(t, withPolicy(manualOnly))
	pause := f.s.pauseAt(faultfs.Create, ".sst")
	f.write("a=1")
	must(t, f.s.StartFlush())
	<-pause.reached
	f.write("b=2")
	pause.open()
	f.s.flush()
	f.expectLevels(0, 0)
	f.expect("a=1 b=2")
}
