package binlog_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

type concatenate struct{}

func (concatenate) Name() string { return "concatenate" }

func (concatenate) Merge(dst, _ []byte, oldestFirst [][]byte, _ bool) ([]byte, error) {
	for _, part := range oldestFirst {
		dst = append(dst, part...)
	}
	return dst, nil
}

func TestAnAppendAcrossLogsIsAllOrNothing(t *testing.T) {
	var asked []string
	r := openWith(t, "db", binlog.Options{Engine: lsm.Options{FS: vfs.NewMem(), SyncWrites: true, Family: func(name string) lsm.FamilyOptions {
		asked = append(asked, name)
		return lsm.FamilyOptions{Merger: concatenate{}}
	}}})
	other, err := r.store.Log("other")
	must(t, err)
	family, err := r.store.Family("log/t")
	must(t, err)
	wantEqual(t, asked, []string{"log/t"})
	var own lsm.Batch
	own.Merge(family, []byte("k"), []byte("x"))

	first := binlog.LogCommit{Log: r.Log, Commit: usual(1)}
	versions, err := r.store.Append([]binlog.LogCommit{first, {Log: other}, {Log: other}}, &own)
	must(t, err)
	wantEqual(t, versions, []uint64{1, 1, 2})
	for want, bad := range map[error][]binlog.LogCommit{
		binlog.ErrConflict: {{Log: other}, {Log: r.Log, Commit: commit(1)}},
		fs.ErrInvalid:      {{Log: other}, {Log: other, Commit: commit(3)}},
	} {
		_, err := r.store.Append(bad, &own)
		wantIs(t, err, want)
	}
	for _, foreign := range []*binlog.Log{nil, newReplica(t).Log} {
		_, err = r.store.Append([]binlog.LogCommit{{Log: other}, {Log: foreign}}, &own)
		wantIs(t, err, fs.ErrInvalid, "commit 1")
	}
	wantEqual(t, other.Versions(), []binlog.Range{span(1, 2)})
	_, err = r.store.Append(nil, &own)
	must(t, err)

	r.losePower(0)
	r.wantUsual(span(1, 1))
	wantEqual(t, r.store.Families(), []string{"log/t"})
	family, err = r.store.Family("log/t")
	must(t, err)
	value, err := family.Get([]byte("k"))
	must(t, err)
	wantEqual(t, string(value), "xx")
}

func TestAppendsInOppositeOrdersDoNotDeadlock(t *testing.T) {
	r := newReplica(t)
	other, err := r.store.Log("other")
	must(t, err)
	failures := make(chan error)
	for _, commits := range [][]binlog.LogCommit{{{Log: r.Log}, {Log: other}}, {{Log: other}, {Log: r.Log}}} {
		go func() {
			for range 2000 {
				if versions, err := r.store.Append(commits, nil); err != nil || versions[0] != versions[1] {
					failures <- fmt.Errorf("versions %v: %w", versions, err)
					return
				}
			}
			failures <- nil
		}()
	}
	must(t, errors.Join(<-failures, <-failures))
}

func TestDurableReadsShowOnlyWhatSurvivesPowerLoss(t *testing.T) {
	r := newReplica(t).fill(1, 2, 0)
	wantEqual(t, len(r.DurableVersions()), 0)
	must(t, r.store.Sync())
	r.put(usual(5), usual(3), usual(4))
	wantEqual(t, r.DurableVersions(), []binlog.Range{span(1, 2)})

	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	must(t, r.WaitDurable(cancelled, 2))
	wantIs(t, r.WaitDurable(cancelled, 3), context.Canceled)
	waited := make(chan error)
	go func() { waited <- r.WaitDurable(ctx, 6) }()
	r.put(usual(6))
	must(t, errors.Join(r.store.Flush(), <-waited))
	r.put(usual(7))
	wantEqual(t, r.DurableVersions(), []binlog.Range{span(1, 6)})
	r.losePower(0)
	r.wantUsual(span(1, 6))
	wantEqual(t, r.DurableVersions(), []binlog.Range{span(1, 6)})
}

func TestAResetIsDoneOrNotBegunAfterPowerLoss(t *testing.T) {
	mem := vfs.NewMem()
	disk := faultfs.New(mem)
	r := openReplica(t, disk, "db", smallTiers).fill(1, 9, 0)
	retention := binlog.Retention{MaxVersions: 99}
	must(t, errors.Join(r.SetRetention(retention), r.SetCursor("consumer", 4), r.Expire(3)))
	crashes := make(chan *vfs.Mem, 1000)
	disk.SetHook(func(op faultfs.Op) error {
		for seed := uint64(0); seed < 4 && op.Kind.Mutates(); seed++ {
			crashes <- mem.Crash(seed)
		}
		return nil
	})
	must(t, r.Reset())
	disk.SetHook(nil)
	wantNew := func(r *replica) {
		wantEqual(t, fmt.Sprint(r.Floor(), r.Versions(), r.Cursors(), r.Retention()), fmt.Sprint("1 [] map[] ", retention))
		unmarked := usual(4)
		unmarked.Deleted = nil
		r.put(unmarked)
		wantEqual(t, len(r.read(everything, binlog.Detail)), 3)
	}
	// Read-only, the store cannot finish the reset for itself.
	wantEqual(t, len(openWith(t, "db", binlog.Options{Engine: lsm.Options{FS: mem.Crash(0), ReadOnly: true}}).Cursors()), 0)
	wantNew(r)
	outcomes := map[uint64]int{}
	for len(crashes) > 0 {
		survivor := openReplica(t, <-crashes, "db", smallTiers)
		outcomes[survivor.Floor()]++
		if survivor.Floor() == 1 {
			wantNew(survivor)
		} else {
			survivor.wantUsual(span(3, 9))
		}
	}
	wantEqual(t, len(outcomes), 2)
}

func TestMarkingRowByRowWritesLittle(t *testing.T) {
	const rows = 6000
	r := newReplica(t)
	large := commit(1, make([]binlog.Row, rows)...)
	for i := range large.Rows {
		large.Rows[i].Op = binlog.Insert
	}
	r.put(large)
	before := r.store.Metrics().AppliedBytes
	for i := range uint32(rows - 1) {
		must(t, r.MarkDeleted(1, i+1))
	}
	if perRow := (r.store.Metrics().AppliedBytes - before) / rows; perRow > 200 {
		t.Errorf("each mark wrote %d bytes", perRow)
	}
	target := newReplica(t)
	target.clone(remote{r.Log})
	r.reopen()
	for _, r := range []*replica{r, target} {
		wantEqual(t, r.read(everything, binlog.Detail), []string{"1.0 insert - - -"})
	}
}

func TestAReadDoesNotPayForGapsElsewhere(t *testing.T) {
	r := newReplica(t)
	allocated := func(last uint64) uint64 {
		for version := r.Next(); version <= last; version += 2 {
			r.put(commit(version + 1))
		}
		var before, after runtime.MemStats
		r.read(span(2, 2), binlog.Detail) // The first iterator may sort the memtable.
		runtime.ReadMemStats(&before)
		r.read(span(2, 2), binlog.Detail)
		_, originErr := r.Origin(0)
		_, timeErr := r.VersionAt(epoch)
		runtime.ReadMemStats(&after)
		must(t, errors.Join(originErr, timeErr))
		return after.TotalAlloc - before.TotalAlloc
	}
	if few, many := allocated(20), allocated(20_000); many > few+16<<10 {
		t.Errorf("reading allocated %d bytes beside 10 gaps, and %d beside 10,000", few, many)
	}
}

func TestACommitFromTheFutureThatBlocksMaxAgeIsReported(t *testing.T) {
	var heard strings.Builder
	logger := slog.New(slog.NewTextHandler(&heard, &slog.HandlerOptions{Level: slog.LevelWarn}))
	r := openWith(t, "db", binlog.Options{Engine: lsm.Options{FS: vfs.NewMem(), Logger: logger}})
	old := time.Now().Add(-48 * time.Hour)
	r.put(binlog.Commit{Time: old}, binlog.Commit{Time: old.AddDate(10, 0, 0)}, binlog.Commit{Time: old})
	must(t, errors.Join(r.SetRetention(binlog.Retention{MaxAge: time.Hour}), r.Compact(ctx), r.store.Close()))
	wantEqual(t, r.Floor(), 2)
	wantEqual(t, strings.Count(heard.String(), `dated in the future holds back MaxAge" log=t version=2`), 1)
}
