package binlog_test

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

// forEachTransport runs a test with each way for a log to be a source. Both stores share a disk.
func forEachTransport(t *testing.T, test func(t *testing.T, source, target *replica, via func() binlog.Source)) {
	for name, transport := range map[string]func(*replica) binlog.Source{
		"link":   func(r *replica) binlog.Source { return r.Log },
		"stream": func(r *replica) binlog.Source { return remote{r.Log} },
		"backup": func(r *replica) binlog.Source { return r.export() },
	} {
		t.Run(name, func(t *testing.T) {
			disk := vfs.NewMem()
			source := openReplica(t, disk, "source", smallTiers)
			test(t, source, openReplica(t, disk, "target", smallTiers), func() binlog.Source { return transport(source) })
		})
	}
}

func TestCloneCarriesLevelsMarksAndOrigins(t *testing.T) {
	forEachTransport(t, func(t *testing.T, source, target *replica, via func() binlog.Source) {
		source.options.Engine.MemtableBytes = 32 << 10 // Else its files are small, and may be repacked into one that is not linked.
		source.reopen()
		source.fill(1, 130, 5)
		target.options.Compaction = compaction.Tiered{} // So that it leaves what arrives as it is.
		target.reopen()
		if base := source.Rowsets()[0]; !base.Overlapping || base.Files < 2 {
			t.Fatalf("the source has no Base of several files: %v", source.Rowsets())
		}
		stats := target.clone(via())
		wantEqual(t, target.Rowsets(), source.Rowsets())
		var want binlog.CloneStats
		for _, rowset := range source.Rowsets() {
			want.BytesCopied += rowset.Bytes
		}
		if _, isLocal := via().(*binlog.Log); isLocal {
			want = binlog.CloneStats{BytesLinked: want.BytesCopied}
		}
		wantEqual(t, stats, want)

		must(t, source.store.DropLog("t"))
		target.losePower(0)
		target.wantUsual(span(1, 130))
		origin, err := target.Origin(77)
		must(t, err)
		wantEqual(t, string(origin), "at 77")
	})
}

func TestCloneOfAGapInsideTheBaseMovesLittleMoreThanTheGap(t *testing.T) {
	gap := span(301, 320)
	source := openReplica(t, vfs.NewMem(), "db", compaction.Tiered{GoalBytes: 32 << 10, ScoreThreshold: 3}).fill(1, 600, 20)
	if base := source.Rowsets()[0]; base.Level != 2 || base.Last <= gap.Last {
		t.Fatalf("the gap is not inside a Base: %v", source.Rowsets())
	}
	var gapBytes int
	for version := gap.First; version <= gap.Last; version++ {
		for _, row := range usual(version).Rows {
			gapBytes += len(row.Key) + len(row.After)
		}
	}
	target := newReplica(t).fill(1, gap.First-1, 100).fill(gap.Last+1, 600, 100)
	var streamBytes int
	stats := target.clone(sourceFunc(func(ctx context.Context, have []binlog.Range) (io.ReadCloser, error) {
		stream := source.export(have...)
		streamBytes = len(stream)
		return stream.Export(ctx, nil)
	}))
	t.Logf("rows of %d bytes moved in a stream of %d, with %d in tables", gapBytes, streamBytes, stats.BytesCopied)
	if streamBytes > 2*gapBytes || stats.BytesCopied > int64(streamBytes) {
		t.Errorf("that is more than twice")
	}
	target.wantUsual(span(1, 600))
	wantEqual(t, target.clone(remote{source.Log}), binlog.CloneStats{})
}

func TestCloneBringsLateMarksAndKeepsItsOwn(t *testing.T) {
	forEachTransport(t, func(t *testing.T, source, target *replica, via func() binlog.Source) {
		c := commit(1, row(binlog.Insert, "a", "-", "1"), row(binlog.Insert, "b", "-", "2"), row(binlog.Insert, "c", "-", "3"))
		source.put(c)
		target.put(c)
		must(t, errors.Join(source.MarkDeleted(1, 0), target.MarkDeleted(1, 2)))
		target.clone(via())
		target.losePower(0)
		wantEqual(t, target.read(everything, binlog.Detail), []string{"1.1 insert b - 2"})
	})
}

func TestCloneOfAForkChangesNothing(t *testing.T) {
	for _, forked := range []uint64{21, 35, 40} {
		forEachTransport(t, func(t *testing.T, source, target *replica, via func() binlog.Source) {
			source.fill(1, 60, 5)
			must(t, source.MarkDeleted(1, 0))
			target.fill(1, 5, 0).fill(21, forked-1, 0).fill(forked+1, 40, 0).put(commit(forked))
			_, err := target.Clone(ctx, via())
			wantIs(t, err, binlog.ErrConflict)
			wantEqual(t, target.Versions(), []binlog.Range{span(1, 5), span(21, 40)})
			wantEqual(t, target.read(span(1, 1), binlog.Detail), show(liveRows(usual(1))...))
			target.wantNoStrayFiles()
		})
	}
}

func TestCloneAndTheFloor(t *testing.T) {
	forEachTransport(t, func(t *testing.T, source, target *replica, via func() binlog.Source) {
		must(t, source.fill(1, 40, 5).Expire(18))
		fresh := newReplica(t)
		fresh.clone(via())
		fresh.reopen()
		wantEqual(t, fresh.Floor(), 18)
		fresh.wantUsual(span(18, 40))

		_, err := target.fill(1, 10, 0).Clone(ctx, via())
		wantIs(t, err, binlog.ErrExpired, "[11-17]")
		target.wantUsual(span(1, 10))
		target.fill(11, 17, 0).clone(via())
		target.wantUsual(span(1, 40))

		ahead := newReplica(t)
		must(t, ahead.Expire(33))
		ahead.clone(via())
		ahead.wantUsual(span(33, 40))
	})
}

func TestCloneOfAWhollyExpiredLogKeepsItsPlace(t *testing.T) {
	forEachTransport(t, func(t *testing.T, source, target *replica, via func() binlog.Source) {
		must(t, source.fill(1, 9, 0).Expire(10))
		must(t, target.fill(1, 2, 0).Expire(10))
		target.clone(via())
		source.clone(target.Log)
		for _, r := range []*replica{source, target} {
			r.reopen()
			origin, err := r.Origin(0)
			must(t, err)
			wantEqual(t, string(origin), "at 9")
		}
	})
}

// meddle runs a clone, and calls act once its opening has been accepted.
func meddle(target *replica, from binlog.Source, act func()) error {
	acted := false
	_, err := target.Clone(binlog.WithProgress(ctx, func(binlog.Progress) {
		if !acted {
			acted = true
			act()
		}
	}), from)
	return err
}

func TestCloneMakesRoomForWhatHappensMeanwhile(t *testing.T) {
	forEachTransport(t, func(t *testing.T, source, target *replica, via func() binlog.Source) {
		source.fill(1, 60, 5)
		must(t, meddle(target, via(), func() {
			must(t, target.fill(14, 15, 15).fill(33, 33, 0).Expire(3))
			must(t, source.fill(61, 90, 5).Expire(80))
		}))
		target.settle()
		target.wantUsual(span(3, 60))
		target.wantNoStrayFiles()
	})
}

func TestCloneNoticesAForkMadeMeanwhile(t *testing.T) {
	forEachTransport(t, func(t *testing.T, source, target *replica, via func() binlog.Source) {
		source.fill(1, 5, 5)
		other := commit(4, row(binlog.Insert, "a", "-", "1"), row(binlog.Insert, "b", "-", "2"))
		wantIs(t, meddle(target, via(), func() { target.put(other) }), binlog.ErrConflict, "version 4")
		// The source's mark on row 1 of its own version 4 has arrived, and must hide nothing here.
		wantEqual(t, target.read(everything, binlog.Detail), show(liveRows(other)...))
		target.wantNoStrayFiles()
	})
}

func TestCloneFollowsASourceInUse(t *testing.T) {
	const last = 400
	forEachTransport(t, func(t *testing.T, source, target *replica, via func() binlog.Source) {
		var finished atomic.Bool
		failure := make(chan error, 1)
		go func() {
			var err error
			for version := uint64(1); version <= last && err == nil; version++ {
				if _, err = source.Append(usual(version)); err == nil && version%3 == 0 {
					_, err = target.Append(usual(version))
				}
				if version%10 == 0 {
					err = errors.Join(err, source.store.Flush(), target.store.Flush())
				}
			}
			finished.Store(true)
			failure <- err
		}()
		for done := false; !done; {
			done = finished.Load()
			target.clone(via())
		}
		must(t, <-failure)
		target.settle()
		target.wantUsual(span(1, last))
		target.wantTidy()
	})
}

func TestProgressRisesToItsTotal(t *testing.T) {
	forEachTransport(t, func(t *testing.T, source, target *replica, via func() binlog.Source) {
		source.fill(1, 63, 5)
		var reports []binlog.Progress
		stats, err := target.fill(1, 7, 0).Clone(binlog.WithProgress(ctx, func(p binlog.Progress) { reports = append(reports, p) }), via())
		must(t, err)
		done := func(p binlog.Progress) int64 { return p.BytesCopied + p.BytesLinked }
		first, last := reports[0], reports[len(reports)-1]
		wantEqual(t, last, binlog.Progress{CloneStats: stats, BytesTotal: done(last)})
		if len(reports) < 4 || done(first) != 0 || first.BytesTotal < last.BytesTotal*9/10 || first.BytesTotal > last.BytesTotal*11/10 ||
			!slices.IsSortedFunc(reports, func(a, b binlog.Progress) int { return int(done(a) - done(b)) }) {
			t.Errorf("the reports were %+v", reports)
		}
	})
}

func TestCloneDoesNotLinkANamesakeOnAnotherFileSystem(t *testing.T) {
	source, target := newReplica(t).fill(1, 2, 1), newReplica(t).fill(3, 4, 1)
	wantEqual(t, target.clone(source.Log).BytesLinked, 0)
	target.wantUsual(span(1, 4))
	target.wantNoStrayFiles()
}

func TestRealFilesAreLinkedAndABackupRestores(t *testing.T) {
	dir := t.TempDir()
	open := func(name string) *replica { return openReplica(t, vfs.OS{}, filepath.Join(dir, name), smallTiers) }
	source, linked, restored := open("source").fill(1, 25, 10), open("linked"), open("restored")
	backup := filepath.Join(dir, "backup")
	_, err := restored.Clone(ctx, binlog.FileSource(backup))
	wantIs(t, err, fs.ErrNotExist)
	must(t, os.WriteFile(backup, source.export(), 0o600))
	if stats := linked.clone(source.Log); stats.BytesLinked <= stats.BytesCopied {
		t.Errorf("most of the log is in whole tables, yet the clone gave %+v", stats)
	}
	must(t, errors.Join(source.store.Close(), os.RemoveAll(source.dir)))
	restored.clone(binlog.FileSource(backup))
	for _, r := range []*replica{linked, restored} {
		r.reopen()
		r.wantUsual(span(1, 25))
	}
}

func TestCloneRefusesWhatCannotWork(t *testing.T) {
	source, target := newReplica(t).fill(1, 3, 0), newReplica(t)
	for _, none := range []binlog.Source{nil, (*binlog.Log)(nil)} {
		_, err := target.Clone(ctx, none)
		wantIs(t, err, fs.ErrInvalid)
	}
	source.options.Engine.ReadOnly = true
	source.reopen()
	_, err := source.Clone(ctx, target.Log)
	wantIs(t, err, lsm.ErrReadOnly)
	target.clone(source.Log)
	target.wantUsual(span(1, 3))
}
