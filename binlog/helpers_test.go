package binlog_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"reflect"
	"strings"
	"time"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/internal/manifest"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

// tester is a *testing.T or a *rapid.T.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

var (
	ctx        = context.Background()
	everything = binlog.Range{}
	epoch      = time.Unix(1_800_000_000, 0)
	// smallTiers lets a few dozen commits reach the Base.
	smallTiers = compaction.Tiered{GoalBytes: 4 << 10, ScoreThreshold: 3}
)

func span(first, last uint64) binlog.Range { return binlog.Range{First: first, Last: last} }

func must(t tester, err error) {
	t.Helper()
	wantIs(t, err, nil)
}

func wantIs(t tester, err, want error, mentions ...string) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
	for _, text := range mentions {
		if !strings.Contains(err.Error(), text) {
			t.Fatalf("the error %q does not mention %q", err, text)
		}
	}
}

func wantEqual[T any](t tester, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("\n got %+v\nwant %+v", got, want)
	}
}

// replica is a store with one log.
type replica struct {
	*binlog.Log
	t       tester
	store   *binlog.Store
	dir     string
	options binlog.Options
}

func openReplica(t tester, disk vfs.FS, dir string, policy compaction.Tiered) *replica {
	t.Helper()
	return openWith(t, dir, binlog.Options{Compaction: policy, Engine: lsm.Options{FS: disk}})
}

func newReplica(t tester) *replica {
	t.Helper()
	return openReplica(t, vfs.NewMem(), "db", smallTiers)
}

func openWith(t tester, dir string, options binlog.Options) *replica {
	t.Helper()
	r := &replica{t: t, dir: dir, options: options}
	r.open()
	t.Cleanup(func() { _ = r.store.Close() }) // Some tests close it, or break its disk.
	return r
}

func (r *replica) open() {
	r.t.Helper()
	store, err := binlog.Open(r.dir, &r.options)
	must(r.t, err)
	r.store = store
	r.Log, err = store.Log("t")
	must(r.t, err)
}

func (r *replica) reopen() {
	r.t.Helper()
	must(r.t, r.store.Close())
	r.open()
}

func (r *replica) losePower(seed uint64) {
	r.t.Helper()
	r.options.Engine.FS = r.options.Engine.FS.(*vfs.Mem).Crash(seed)
	r.reopen()
}

func (r *replica) settle() {
	r.t.Helper()
	must(r.t, r.store.Flush())
	must(r.t, r.Compact(ctx))
}

func (r *replica) put(commits ...binlog.Commit) {
	r.t.Helper()
	for _, c := range commits {
		_, err := r.Append(c)
		must(r.t, err)
	}
}

// fill appends the usual commits, and settles after each version that is a multiple of every, if that is not 0.
func (r *replica) fill(first, last, every uint64) *replica {
	r.t.Helper()
	for version := first; version <= last; version++ {
		if r.put(usual(version)); every != 0 && version%every == 0 {
			r.settle()
		}
	}
	return r
}

func (r *replica) clone(from binlog.Source) binlog.CloneStats {
	r.t.Helper()
	stats, err := r.Clone(ctx, from)
	must(r.t, err)
	return stats
}

func (r *replica) export(have ...binlog.Range) saved {
	r.t.Helper()
	stream, err := r.Export(ctx, have)
	must(r.t, err)
	data, err := io.ReadAll(stream)
	must(r.t, errors.Join(err, stream.Close()))
	return data
}

func (r *replica) read(versions binlog.Range, mode binlog.Mode) []string {
	r.t.Helper()
	changes, err := tryRead(r.Log, versions, mode)
	must(r.t, err)
	return changes
}

// wantUsual checks that the log holds just these versions, each as its usual commit.
func (r *replica) wantUsual(held ...binlog.Range) {
	r.t.Helper()
	wantEqual(r.t, fmt.Sprint(r.Versions()), fmt.Sprint(held))
	for _, stretch := range held {
		var want []binlog.Change
		for version := stretch.First; version <= stretch.Last; version++ {
			want = append(want, liveRows(usual(version))...)
		}
		wantEqual(r.t, r.read(stretch, binlog.Detail), show(want...))
	}
	must(r.t, r.store.Verify(ctx))
}

func (r *replica) tableFiles() (count int, bytes int64) {
	r.t.Helper()
	disk := r.options.Engine.FS
	names, err := disk.List(r.dir)
	must(r.t, err)
	for _, name := range names {
		if info, err := disk.Stat(r.dir + "/" + name); err == nil && strings.HasSuffix(name, ".sst") {
			count, bytes = count+1, bytes+info.Size()
		}
	}
	return count, bytes
}

// wantNoStrayFiles checks that every file of sstables in the folder is one that the engine knows.
func (r *replica) wantNoStrayFiles() {
	r.t.Helper()
	var found, known int
	if !eventually(func() bool {
		state, err := manifest.Load(r.options.Engine.FS, r.dir)
		if err != nil {
			return false // It is being replaced.
		}
		known = len(state.Files())
		found, _ = r.tableFiles()
		return found == known
	}) {
		r.t.Fatalf("the folder has %d files of sstables, and the engine knows %d", found, known)
	}
}

// eventually waits for something that the background does.
func eventually(holds func() bool) bool {
	for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if holds() {
			return true
		}
	}
	return false
}

// usual returns the commit that every replica has for a version: three rows that do not compress,
// and in each fourth version a mark.
func usual(version uint64) binlog.Commit {
	c := binlog.Commit{Version: version, Time: epoch.Add(time.Duration(version) * time.Second), Origin: fmt.Append(nil, "at ", version)}
	for i := range uint64(3) {
		c.Rows = append(c.Rows, binlog.Row{Op: binlog.Insert, Key: fmt.Append(nil, version, ".", i), After: noise(3*version+i, 60)})
	}
	if version%4 == 0 {
		c.Deleted = []uint32{1}
	}
	return c
}

func noise(seed uint64, size int) []byte {
	data, random := make([]byte, size), rand.NewPCG(seed, 0)
	for i := range data {
		data[i] = byte(random.Uint64())
	}
	return data
}

// row makes a row from text, where "-" is nil.
func row(op binlog.Op, key, before, after string) binlog.Row {
	field := func(text string) []byte {
		if text == "-" {
			return nil
		}
		return []byte(text)
	}
	return binlog.Row{Op: op, Key: field(key), Before: field(before), After: field(after)}
}

func commit(version uint64, rows ...binlog.Row) binlog.Commit {
	return binlog.Commit{Version: version, Time: epoch, Rows: rows}
}

// show renders changes as "1.0 update key before after", where "-" is nil. A time other than epoch follows.
func show(changes ...binlog.Change) (lines []string) {
	for _, c := range changes {
		line := fmt.Appendf(nil, "%d.%d %v", c.Version, c.Index, c.Op)
		for _, field := range [][]byte{c.Key, c.Before, c.After} {
			if field == nil {
				field = []byte("-")
			}
			line = append(append(line, ' '), field...)
		}
		if !c.Time.Equal(epoch) {
			line = fmt.Append(line, " ", c.Time.Sub(epoch))
		}
		lines = append(lines, string(line))
	}
	return lines
}

func tryRead(log *binlog.Log, versions binlog.Range, mode binlog.Mode) (changes []string, err error) {
	for c, err := range log.Read(versions, mode) {
		if err != nil {
			return changes, err
		}
		changes = append(changes, show(c)...)
	}
	return changes, nil
}

// remote hides that a source is local, so that its tables are streamed.
type remote struct{ binlog.Source }

// saved is an export that was made earlier.
type saved []byte

func (s saved) Export(context.Context, []binlog.Range) (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(s)), nil
}

type sourceFunc func(context.Context, []binlog.Range) (io.ReadCloser, error)

func (f sourceFunc) Export(ctx context.Context, have []binlog.Range) (io.ReadCloser, error) {
	return f(ctx, have)
}
