package binlog_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
)

func TestABadCommitIsRefusedWhole(t *testing.T) {
	r, good := newReplica(t), row(binlog.Insert, "k", "-", "v")
	third := make([]byte, binlog.MaxRowBytes/3+1)
	large := binlog.Row{Op: binlog.Insert, After: third}
	for cause, c := range map[string]struct {
		binlog.Commit
		want error
	}{
		"row 1 has the unknown operation 0": {commit(0, good, binlog.Row{}), fs.ErrInvalid},
		"row 0 has the unknown operation 5": {commit(0, binlog.Row{Op: 5}), fs.ErrInvalid},
		"cannot mark row 1":                 {binlog.Commit{Rows: []binlog.Row{good}, Deleted: []uint32{1}}, fs.ErrInvalid},
		"origin":                            {binlog.Commit{Origin: third[:binlog.MaxOriginBytes+1]}, lsm.ErrTooLarge},
		"bytes in row 0":                    {commit(0, binlog.Row{Op: binlog.Update, Key: third, Before: third, After: third}), lsm.ErrTooLarge},
		"bytes in a commit":                 {commit(0, slices.Repeat([]binlog.Row{large}, 8)...), lsm.ErrTooLarge},
		"version":                           {commit(math.MaxUint64), lsm.ErrTooLarge},
	} {
		_, err := r.Append(c.Commit)
		wantIs(t, err, c.want, cause, `log "t"`)
	}
	r.wantUsual()
}

func TestTheHighestVersionWorks(t *testing.T) {
	const top = math.MaxUint64 - 1
	source, target := newReplica(t), newReplica(t)
	source.put(commit(top, row(binlog.Insert, "a", "-", "1"), row(binlog.Insert, "b", "-", "2")))
	must(t, source.MarkDeleted(top, 0))
	_, err := source.Append(commit(0))
	wantIs(t, err, lsm.ErrTooLarge)
	source.settle()
	target.clone(remote{source.Log})
	target.clone(remote{source.Log})
	wantEqual(t, target.read(everything, binlog.MinDelta), []string{"18446744073709551614.1 insert b - 2"})
	must(t, target.Expire(math.MaxUint64))
	target.clone(remote{source.Log})
	target.reopen()
	target.wantUsual()
}

func TestTheSameRowsAgainAddOnlyTheirMarks(t *testing.T) {
	r := newReplica(t)
	c := commit(1, row(binlog.Update, "a", "-", ""), row(binlog.Delete, "b", "", "-"))
	r.put(c)
	c.Time, c.Deleted = time.Time{}, []uint32{1, 1}
	r.put(c)
	wantEqual(t, r.read(everything, binlog.Detail), []string{"1.0 update a - "})
	c.Rows[0].Before = []byte{}
	_, err := r.Append(c)
	wantIs(t, err, binlog.ErrConflict, "version 1")
}

func TestMarksNeedAHeldRow(t *testing.T) {
	r := newReplica(t).fill(1, 3, 0)
	must(t, r.Expire(2))
	wantIs(t, r.MarkDeleted(0, 0), binlog.ErrMissingVersion)
	wantIs(t, r.MarkDeleted(1, 0), binlog.ErrExpired)
	wantIs(t, r.MarkDeleted(4, 0), binlog.ErrMissingVersion)
	wantIs(t, r.MarkDeleted(2, 0, 3), fs.ErrInvalid)
	r.wantUsual(span(2, 3))
}

func TestOpenEndsOfARange(t *testing.T) {
	r := newReplica(t)
	wantEqual(t, r.read(everything, binlog.Detail), nil)
	must(t, r.fill(1, 5, 0).fill(8, 9, 0).Expire(3))
	for asked, meant := range map[binlog.Range]binlog.Range{everything: span(3, 5), span(0, 4): span(3, 4), span(8, 0): span(8, 9)} {
		wantEqual(t, r.read(asked, binlog.Detail), r.read(meant, binlog.Detail))
	}
	for asked, want := range map[binlog.Range]error{
		span(10, 0): nil, span(5, 4): nil, span(0, 2): binlog.ErrExpired, span(2, 0): binlog.ErrExpired,
		span(6, 0): binlog.ErrMissingVersion, span(11, 0): binlog.ErrMissingVersion, span(0, 9): binlog.ErrMissingVersion,
	} {
		changes, err := tryRead(r.Log, asked, binlog.Detail)
		wantIs(t, err, want)
		wantEqual(t, changes, nil)
	}
	_, err := tryRead(r.Log, everything, 3)
	wantIs(t, err, fs.ErrInvalid)
}

func TestAReadKeepsItsSnapshot(t *testing.T) {
	for _, mode := range modes {
		r := newReplica(t).fill(1, 22, 5)
		want := r.read(everything, mode)
		var got []string
		for c, err := range r.Read(everything, mode) {
			must(t, err)
			if got = append(got, show(c)...); len(got) == 1 {
				must(t, r.MarkDeleted(21, 0))
				must(t, r.fill(23, 60, 5).Expire(50))
				r.settle()
			}
		}
		wantEqual(t, got, want)
		for range r.Read(everything, mode) {
			break
		}
		wantEqual(t, r.store.Metrics().Snapshots, 0)
	}
}

func TestNeitherArgumentsNorResultsShareTheLogsMemory(t *testing.T) {
	r, c := newReplica(t), usual(1)
	r.put(c)
	clear(c.Rows[0].After)
	for range 2 {
		for change := range r.Read(everything, binlog.Detail) {
			clear(change.After)
		}
		r.wantUsual(span(1, 1))
		r.settle()
	}
}

func TestALargeCommitKeepsItsPositionsThroughARewrite(t *testing.T) {
	r, c := newReplica(t), commit(1)
	for i := range uint32(3000) {
		c.Rows = append(c.Rows, row(binlog.Insert, fmt.Sprint(i), "-", string(noise(uint64(i), 100))))
		if i%3 != 0 {
			c.Deleted = append(c.Deleted, i)
		}
	}
	c.Rows[1500].After = bytes.Repeat([]byte("wide"), 100_000)
	r.put(c)
	r.settle()
	before := r.Rowsets()[0].Bytes
	r.fill(2, 2, 1)
	if after := r.Rowsets()[0]; after.Level == 0 || after.Bytes > before/2 {
		t.Errorf("two thirds of %d bytes are marked, and a rewrite left %v", before, after)
	}
	wantEqual(t, r.read(span(1, 1), binlog.Detail), show(liveRows(c)...))
	r.put(c) // Still the same commit.
	target := newReplica(t)
	target.clone(remote{r.Log})
	wantEqual(t, target.read(span(1, 1), binlog.Detail), show(liveRows(c)...))
}

func TestScatteredMarksAreAllKept(t *testing.T) {
	r := newReplica(t).fill(1, 1200, 400) // More marked versions than are tracked one by one.
	r.wantUsual(span(1, 1200))
	r.reopen()
	r.wantUsual(span(1, 1200))
}

func TestGapsDoNotHoldUpWriters(t *testing.T) {
	r := newReplica(t)
	for _, first := range []uint64{1, 2} {
		for version := first; version <= 200; version += 2 {
			r.fill(version, version, 1)
		}
	}
	r.wantUsual(span(1, 200))
	r.wantTidy()
}

func TestWhatFillsAGapJoinsTheLevelOfItsNeighbour(t *testing.T) {
	r := newReplica(t).fill(1, 3, 1).fill(5, 7, 1).fill(4, 4, 1)
	wantEqual(t, len(r.Rowsets()), 1)
	r.wantUsual(span(1, 7))
}

func TestConcurrentAppendsGetAVersionEach(t *testing.T) {
	const writers, each = 4, 100
	r := newReplica(t)
	var group sync.WaitGroup
	var keyAt [writers*each + 1]string
	for writer := range writers {
		group.Add(1)
		go func() {
			defer group.Done()
			for i := range each {
				key := fmt.Sprint(writer, "/", i)
				version, err := r.Append(commit(0, row(binlog.Insert, key, "-", "-")))
				if keyAt[version] = key; err != nil {
					t.Error(err)
				}
			}
		}()
	}
	var tailed []string
	for next := uint64(1); next <= writers*each; {
		must(t, r.Wait(ctx, next))
		for c, err := range r.Read(span(next, 0), binlog.Detail) {
			must(t, err)
			tailed, next = append(tailed, string(c.Key)), c.Version+1
		}
	}
	group.Wait()
	wantEqual(t, tailed, keyAt[1:])
}

func TestWaitEndsWhenItsVersionCannotCome(t *testing.T) {
	cancellable, cancel := context.WithCancel(ctx)
	defer cancel()
	for _, c := range []struct {
		ctx  context.Context
		act  func(*replica) error
		want error
	}{
		{ctx, func(r *replica) error { r.fill(2, 2, 0); return nil }, nil},
		{ctx, func(r *replica) error { _, err := r.Clone(ctx, newReplica(t).fill(1, 3, 0).Log); return err }, nil},
		{ctx, func(r *replica) error { return r.Expire(3) }, binlog.ErrExpired},
		{ctx, func(r *replica) error { return r.store.DropLog("t") }, lsm.ErrClosed},
		{ctx, func(r *replica) error { return r.store.Close() }, lsm.ErrClosed},
		{cancellable, func(*replica) error { cancel(); return nil }, context.Canceled},
	} {
		r, ended := newReplica(t), make(chan error)
		go func() { ended <- r.Wait(c.ctx, 2) }()
		r.fill(1, 1, 0).fill(3, 3, 0)
		select {
		case err := <-ended:
			t.Fatalf("Wait ended early, with %v", err)
		case <-time.After(5 * time.Millisecond):
		}
		must(t, c.act(r))
		wantIs(t, <-ended, c.want)
	}
}

func TestVersionAt(t *testing.T) {
	r := newReplica(t).fill(1, 10, 4).fill(20, 25, 0)
	must(t, r.Expire(3))
	for seconds, want := range map[float64]uint64{-5: 3, 3: 3, 3.5: 4, 10: 10, 10.1: 20, 19: 20, 25: 25, 26: 26} {
		got, err := r.VersionAt(epoch.Add(time.Duration(seconds * float64(time.Second))))
		must(t, err)
		wantEqual(t, got, want)
	}
}

func TestTimesComeBackAsGiven(t *testing.T) {
	r, start := newReplica(t), time.Now()
	times := []time.Time{time.Unix(0, 0), time.Date(1500, 1, 1, 0, 0, 0, 1, time.UTC), time.Date(9999, 1, 1, 0, 0, 0, 999_999_999, time.UTC), {}}
	for _, at := range times {
		r.put(binlog.Commit{Time: at, Rows: usual(1).Rows[:1]})
	}
	for c, err := range r.Read(everything, binlog.Detail) {
		must(t, err)
		if want := times[c.Version-1]; !c.Time.Equal(want) && (!want.IsZero() || c.Time.Sub(start).Abs() > time.Hour) {
			t.Errorf("the time %v came back as %v", want, c.Time)
		}
	}
}

func TestOriginOfTheNewestCommitOutlivesExpiry(t *testing.T) {
	r := newReplica(t)
	wantOrigin := func(version uint64, want string, wantErr error) {
		t.Helper()
		origin, err := r.Origin(version)
		wantIs(t, err, wantErr)
		wantEqual(t, string(origin), want)
	}
	wantOrigin(0, "", nil)
	r.fill(1, 3, 0)
	wantOrigin(2, "at 2", nil)
	wantOrigin(4, "", binlog.ErrMissingVersion)
	must(t, errors.Join(r.Expire(7), r.Expire(2)))
	r.losePower(0)
	wantOrigin(0, "at 3", nil)
	wantOrigin(3, "", binlog.ErrExpired)
	wantEqual(t, r.Floor(), 7)
}

func TestALongReadGivesEveryRowAndCanStopAnywhere(t *testing.T) {
	const versions, rows, rowBytes = 80, 100, 1 << 10 // Twice what makes a read a long one.
	r := newReplica(t)
	for version := uint64(1); version <= versions; version++ {
		c := binlog.Commit{Version: version, Deleted: []uint32{3, rows - 1}}
		for index := range uint64(rows) {
			c.Rows = append(c.Rows, binlog.Row{Op: binlog.Insert, After: noise(version*rows+index, rowBytes)})
		}
		r.put(c)
	}
	const visible = versions * (rows - 2)
	for _, stopAfter := range []int{1, visible * 3 / 4, visible - 1, visible + 1} {
		count, last := 0, uint64(0)
		for c, err := range r.Read(binlog.Range{}, binlog.Detail) {
			must(t, err)
			place := c.Version*rows + uint64(c.Index)
			if place <= last || c.Index == 3 || c.Index == rows-1 || !bytes.Equal(c.After, noise(place, rowBytes)) {
				t.Fatalf("row %d of version %d is wrong, marked or out of place", c.Index, c.Version)
			}
			last = place
			count++
			if count == stopAfter {
				break
			}
		}
		wantEqual(t, count, min(stopAfter, visible))
	}
}
