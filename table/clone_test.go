package table_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/internal/frames"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/table"
)

func TestACloneMovesOnlyWhatIsMissing(t *testing.T) {
	source, replica := plainNode(t).fill(300), plainNode(t)
	check(source.Log().Expire(200))
	var last binlog.Progress
	first := must(replica.Clone(binlog.WithProgress(ctx, func(p binlog.Progress) { last = p }), source.Table))
	wantEqual(t, last, binlog.Progress{CloneStats: first, BytesTotal: first.BytesCopied + first.BytesLinked})
	wantEqual(t, replica.Log().Floor(), 200)
	replica.wantCopyOf(source)

	family := must(replica.Status()).Family
	if next := must(replica.Clone(ctx, source.fill(1).Table)); next.BytesCopied > first.BytesCopied/10 {
		t.Errorf("one version took %d bytes, and the whole table %d", next.BytesCopied, first.BytesCopied)
	}
	// Each of the source's versions has a delete vector, and none of them is sent again.
	wantEqual(t, must(replica.Clone(ctx, sourceFunc(func(ctx context.Context, request []byte) (io.ReadCloser, error) {
		export := must(source.Export(ctx, request))
		defer export.Close()
		stream := saved(must(io.ReadAll(export)))
		if len(stream) > 200 {
			t.Errorf("a replica that lacks nothing is sent %d bytes", len(stream))
		}
		return stream.Export(ctx, nil)
	}))), binlog.CloneStats{})
	wantEqual(t, must(replica.Status()).Family, family)
	replica.wantCopyOf(source)
}

func TestACloneIsDurable(t *testing.T) {
	source, replica := plainNode(t).fill(3), plainNode(t)
	for range 2 {
		must(replica.Clone(ctx, source.fill(1).Table))
		// Read-only, the store cannot replay the log into the rows again.
		crashed := plainNode(t, onDisk(replica.disk().Crash(0)), readOnly)
		family := must(crashed.store.Binlog().Family(must(crashed.Status()).Family))
		wantEqual(t, string(must(family.Get(fmt.Append(nil, "krow", source.version())))), fmt.Sprint(source.version()))
	}
}

// farBehind returns a source, and a replica that its log no longer reaches.
func farBehind(t tester) (source, replica *node) {
	source, replica = plainNode(t).fill(3), plainNode(t)
	must(replica.Clone(ctx, source.Table))
	source.reopen()
	source.write("-row1")
	check(source.fill(6).Log().Expire(7))
	return source, replica
}

func TestAReplicaThatIsFarBehindGetsASnapshot(t *testing.T) {
	source, replica := farBehind(t)
	check(replica.Log().SetCursor("consumer", 2))
	before, want := must(replica.Snapshot()), replica.rows()
	must(replica.Clone(ctx, source.Table))
	replica.wantCopyOf(source)
	wantEqual(t, replica.Log().Floor(), 7)
	wantEqual(t, replica.Log().Cursors()["consumer"], 2)
	wantEqual(t, show(replica.SnapshotAt(6)), show(source.SnapshotAt(6)))
	wantEqual(t, show(before, nil), want)
}

// writtenApart returns tables that each took a first write of their own, and then the same versions.
func writtenApart(t tester, first, other string, versions int) (source, replica *node) {
	source, replica = plainNode(t), plainNode(t)
	source.write(first)
	replica.write(other)
	return source.fill(versions + 1), replica.fill(versions)
}

func TestTheSameHistoryWrittenApartIsNoConflict(t *testing.T) {
	source, replica := writtenApart(t, "a=1", "a=1", 150)
	if stats := must(replica.Clone(ctx, source.Table)); stats.BytesCopied > 1000 {
		t.Errorf("one version took %d bytes", stats.BytesCopied)
	}
	replica.wantCopyOf(source)
}

func TestReplaceTakesATableThatLostItsLog(t *testing.T) {
	source, replica := plainNode(t).fill(2), plainNode(t).fill(5)
	check(replica.loseLog())
	must(replica.Replace(ctx, source.Table))
	replica.wantCopyOf(source)
}

func TestAnotherHistoryIsAConflictUntilItIsReplaced(t *testing.T) {
	for name, makePair := range map[string]func() (source, replica *node){
		"a fork that the logs show": func() (source, replica *node) {
			source, replica = plainNode(t).fill(3), plainNode(t)
			must(replica.Clone(ctx, source.Table))
			replica.write("mine=1")
			return source.fill(3), replica
		},
		"a fork that has expired": func() (source, replica *node) {
			source, replica = farBehind(t)
			replica.write("mine=1")
			return source, replica
		},
		"a stranger just before the floor": func() (source, replica *node) {
			source, _ = farBehind(t)
			return source, plainNode(t).fill(6)
		},
		"an expired fork before equal versions": func() (source, replica *node) {
			source, replica = writtenApart(t, "a=1", "a=2", 2)
			check(source.Log().Expire(2))
			return source, replica
		},
		"a fork before many equal versions": func() (source, replica *node) { return writtenApart(t, "a=1", "a=2", 150) },
		"a stranger that is ahead": func() (source, replica *node) {
			source, replica = plainNode(t).fill(2), plainNode(t).fill(9)
			check(replica.Log().Expire(8))
			return source, replica
		},
	} {
		t.Log(name)
		source, replica := makePair()
		log, rows, changes := replica.Log(), replica.rows(), replica.changes(0, binlog.Detail)
		for _, from := range []table.Source{source.Table, source.export()} {
			wantIs(t, errOf(replica.Clone(ctx, from)), binlog.ErrConflict)
			wantEqual(t, replica.rows(), rows)
			wantEqual(t, replica.changes(0, binlog.Detail), changes)
		}
		must(replica.Replace(ctx, source.Table))
		wantEqual(t, log.Versions(), source.Log().Versions())
		replica.wantCopyOf(source)
		must(replica.Clone(ctx, source.fill(1).Table))
		replica.wantCopyOf(source)
	}
}

func TestAnOlderBackupChangesNothingUnlessItReplaces(t *testing.T) {
	n := plainNode(t).fill(3)
	path, old := filepath.Join(t.TempDir(), "backup"), n.rows()
	check(os.WriteFile(path, n.export(), 0o666))
	must(n.fill(2).Clone(ctx, table.FileSource(path)))
	wantEqual(t, n.version(), 5)
	must(n.Replace(ctx, table.FileSource(path)))
	wantEqual(t, n.rows(), old)
	wantEqual(t, n.write(), 4)
}

func TestAnExportForAnotherReplicaIsNotEnough(t *testing.T) {
	source, ahead, behind := plainNode(t).fill(1), plainNode(t), plainNode(t)
	must(behind.Clone(ctx, source.Table))
	must(ahead.Clone(ctx, source.fill(2).Table))
	var stream saved
	must(ahead.Clone(ctx, sourceFunc(func(ctx context.Context, request []byte) (io.ReadCloser, error) {
		export := must(source.fill(1).Export(ctx, request))
		defer export.Close()
		stream = must(io.ReadAll(export))
		return stream.Export(ctx, nil)
	})))
	wantIs(t, errOf(behind.Clone(ctx, stream)), binlog.ErrMissingVersion, "version 2")
	wantIs(t, errOf(behind.Replace(ctx, stream)), binlog.ErrExpired, "no rows")
	must(behind.Clone(ctx, source.Table))
	behind.wantCopyOf(source)
}

func TestACloneTakesTheExportOfAPlainLog(t *testing.T) {
	source, replica := plainNode(t).fill(4), plainNode(t)
	from := sourceFunc(func(ctx context.Context, _ []byte) (io.ReadCloser, error) { return source.Log().Export(ctx, nil) })
	wantIs(t, errOf(replica.Replace(ctx, from)), fs.ErrInvalid)
	must(replica.Clone(ctx, from))
	replica.wantCopyOf(source)
}

func TestABadStreamLeavesTheReplicaAsItWas(t *testing.T) {
	source, late := farBehind(t)
	check(source.store.Binlog().Flush())
	stream := source.fill(2).export() // Its log comes in two parts, so that one can arrive alone.
	followed := plainNode(t)
	check(followed.Log().SetCursor("consumer", 1))
	for _, replica := range []*node{plainNode(t), followed, late} {
		rows, version, cursors := replica.rows(), replica.version(), replica.Log().Cursors()
		for at := 0; at < len(stream); at += 11 {
			flipped := saved(bytes.Clone(stream))
			flipped[at] ^= 1 << (at % 8)
			wantIs(t, errOf(replica.Clone(ctx, stream[:at])), io.ErrUnexpectedEOF)
			wantIs(t, errOf(replica.Replace(ctx, flipped)), lsm.ErrCorrupt)
			wantEqual(t, replica.rows(), rows)
			wantEqual(t, []uint64{replica.Log().Floor(), replica.Log().Next()}, []uint64{1, version + 1})
			replica.wantNoLeftovers()
		}
		wantEqual(t, replica.Log().Cursors(), cursors)
		must(replica.Clone(ctx, stream))
		replica.wantCopyOf(source)
	}
}

func TestAStalledCloneEndsWithItsContextOrItsStore(t *testing.T) {
	stream := plainNode(t).fill(9).export()
	for _, want := range []error{context.Canceled, lsm.ErrClosed} {
		replica, failure := plainNode(t), make(chan error)
		cancellable, cancel := context.WithCancel(ctx)
		reader, writer := io.Pipe()
		go func() {
			failure <- errOf(replica.Clone(cancellable, sourceFunc(func(context.Context, []byte) (io.ReadCloser, error) { return reader, nil })))
		}()
		must(writer.Write(stream[:len(stream)-20]))
		wantEqual(t, replica.rows(), "")
		if errors.Is(want, lsm.ErrClosed) {
			check(replica.store.Close())
		}
		cancel()
		wantIs(t, <-failure, want)
	}
}

func TestBothSidesOfACloneStayInUse(t *testing.T) {
	source, replica := plainNode(t), plainNode(t)
	done := make(chan error, 2)
	go func() {
		for version := uint64(1); version <= 400; version++ {
			source.write(fmt.Sprint("a=", version), fmt.Sprint("b=", version))
			if version%50 == 0 {
				check(source.Log().Expire(version - 2))
			}
		}
		done <- nil
	}()
	go func() {
		var err error
		for err == nil && replica.version() < 400 {
			_, err = replica.Clone(ctx, source.Table)
		}
		done <- err
	}()
	for running := 2; running > 0; {
		select {
		case err := <-done:
			wantIs(t, err, nil)
			running--
		default:
		}
		wantIs(t, errors.Join(replica.store.Verify(ctx), source.store.Verify(ctx)), nil)
		snapshot := must(replica.Snapshot())
		if version, rows := snapshot.Version(), show(snapshot, nil); version > 0 {
			wantEqual(t, rows, fmt.Sprint("a=", version, " b=", version))
			must(replica.Get([]byte("a")))
		}
	}
	replica.wantCopyOf(source)
	wantEqual(t, must(replica.Status()).Incomplete, false)
}

// sections returns a stream's opening and rows, and the log's export that follows them.
func sections(stream []byte) (payloads [2][]byte, rest []byte) {
	r := frames.NewReader(bytes.NewReader(stream[8:]))
	for i := range payloads {
		payloads[i] = must(r.Take(nil, len(stream)))
		r.NextSection()
	}
	return payloads, stream[8+r.Offset():]
}

// forge makes a stream whose checksums are right.
func forge(opening, rows, logExport []byte) saved {
	stream := bytes.NewBufferString("tidemkTB")
	w := frames.NewWriter(stream)
	check(errors.Join(errOf(w.Write(opening)), w.EndSection(), errOf(w.Write(rows)), w.EndSection()))
	return append(stream.Bytes(), logExport...)
}

func TestALogThatBeliesItsOpeningLeavesTheTableInUse(t *testing.T) {
	for _, floor := range []uint64{1, 20} {
		source, replica := farBehind(t)
		stranger := plainNode(t)
		stranger.write("other=1")
		check(stranger.fill(int(floor) + 8).Log().Expire(floor))
		payloads, _ := sections(source.export())
		_, logExport := sections(stranger.export())
		before := replica.rows()
		if _, err := replica.Clone(ctx, forge(payloads[0], payloads[1], logExport)); err != nil {
			wantEqual(t, replica.rows(), before)
		}
		replica.reopen()
		wantIs(t, errOf(replica.Write(nil)), nil)
		must(replica.Replace(ctx, source.Table))
		replica.wantCopyOf(source)
	}
}

// Whatever the frames hold, a clone fails cleanly or leaves a table that can be read and written.
func FuzzCloneStream(f *testing.F) {
	source := plainNode(f).fill(2)
	source.apply(change(binlog.Insert, "-", "-", "keyless"))
	payloads, logExport := sections(source.export())
	f.Add(payloads[0], payloads[1])
	f.Add(payloads[0][:5], []byte{1, 'b', 0})
	f.Add(payloads[0], slices.Concat(payloads[1], payloads[1]))
	f.Add([]byte{1, 0, 0, 4, 0, 0, 0, 0, 1, 0}, []byte{}) // It has no rows, and claims a version that its log lacks.
	sourceRows := source.rows()
	f.Fuzz(func(t *testing.T, opening, rows []byte) {
		replica := plainNode(t)
		// A clone that fails may have replayed the log first.
		if _, err := replica.Clone(ctx, forge(opening, rows, logExport)); err != nil && replica.rows() != "" {
			wantEqual(t, replica.rows(), sourceRows)
		}
		replica.reopen()
		replica.rows()
		if _, err := replica.Write(writes("a=1")); !errors.Is(err, lsm.ErrTooLarge) {
			wantIs(t, err, nil)
		}
	})
}

func FuzzExportRequest(f *testing.F) {
	source := plainNode(f).fill(3)
	f.Add([]byte{1, 2, 1, 2})
	f.Add([]byte{1, 2, 1})
	f.Add([]byte{2})
	f.Fuzz(func(t *testing.T, request []byte) {
		stream, err := source.Export(ctx, request)
		if err != nil {
			wantIs(t, err, fs.ErrInvalid)
			return
		}
		wantIs(t, errors.Join(errOf(io.Copy(io.Discard, stream)), stream.Close()), nil)
	})
}
