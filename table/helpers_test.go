package table_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/table"
	"github.com/tidemark/tidemark/vfs"
)

// tester is a *testing.T or a *rapid.T.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

var ctx = context.Background()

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

func errOf[T any](_ T, err error) error { return err }

// node is a store with one table, "t".
type node struct {
	*table.Table
	t       tester
	store   *table.Store
	options table.Options
}

// sequenced takes the number that a value starts with as its sequence, and patches by appending.
var sequenced = table.TableOptions{
	Sequence: func(value []byte) uint64 {
		digits, _, _ := strings.Cut(string(value), ":")
		return must(strconv.ParseUint(digits, 10, 64))
	},
	Patch: func(dst, old, patch []byte) ([]byte, error) {
		if string(patch) == "bad" {
			return nil, errBadPatch
		}
		return append(append(dst, patch...), old[min(len(old), 2):min(len(old), 8)]...), nil
	},
}

var errBadPatch = errors.New("bad patch")

func newNode(t tester, opts table.TableOptions, adjust ...func(*table.Options)) *node {
	n := &node{t: t, options: table.Options{Table: func(string) table.TableOptions { return opts }}}
	n.options.Binlog = binlog.Options{Compaction: compaction.Tiered{GoalBytes: 4 << 10, ScoreThreshold: 3}, Engine: lsm.Options{FS: vfs.NewMem()}}
	for _, change := range adjust {
		change(&n.options)
	}
	n.open()
	t.Cleanup(func() { _ = n.store.Close() }) // Some tests close it.
	return n
}

func plainNode(t tester, adjust ...func(*table.Options)) *node {
	return newNode(t, table.TableOptions{}, adjust...)
}

func onDisk(disk vfs.FS) func(*table.Options) {
	return func(o *table.Options) { o.Binlog.Engine.FS = disk }
}

func readOnly(o *table.Options) { o.Binlog.Engine.ReadOnly = true }

func spillAt(bytes int) func(*table.Options) { return func(o *table.Options) { o.SpillBytes = bytes } }

func (n *node) open() {
	n.store = must(table.Open("db", &n.options))
	n.Table = must(n.store.Table("t"))
}

func (n *node) reopen() {
	check(n.store.Close())
	n.open()
}

// behindItsBack changes the table's log while the store is open as one of plain logs.
func (n *node) behindItsBack(change func(*binlog.Log) error) error {
	check(n.store.Close())
	defer n.open()
	logs := must(binlog.Open("db", &n.options.Binlog))
	return errors.Join(change(must(logs.Log("t"))), logs.Close())
}

func (n *node) loseLog() error { return n.behindItsBack((*binlog.Log).Reset) }

func (n *node) disk() *vfs.Mem { return n.options.Binlog.Engine.FS.(*vfs.Mem) }

func (n *node) losePower(seed uint64) {
	n.options.Binlog.Engine.FS = n.disk().Crash(seed)
	n.reopen()
}

// writes parses "key=value", "key+patch", "-key" and "-key=value".
func writes(texts ...string) (parsed []table.Write) {
	for _, text := range texts {
		text, isDelete := strings.CutPrefix(text, "-")
		w := table.Write{Key: []byte(text), Delete: isDelete}
		if at := strings.IndexAny(text, "=+"); at >= 0 {
			w = table.Write{Key: []byte(text[:at]), Value: []byte(text[at+1:]), Delete: isDelete, Patch: text[at] == '+'}
		}
		parsed = append(parsed, w)
	}
	return parsed
}

func (n *node) write(texts ...string) uint64 { return must(n.Write(writes(texts...))) }

// fill makes versions that each overwrite one of ten rows and add one.
func (n *node) fill(versions int) *node {
	for range versions {
		next := n.Log().Next()
		n.write(fmt.Sprint("hot", next%10, "=lost"), fmt.Sprint("hot", next%10, "=", next), fmt.Sprint("row", next, "=", next))
	}
	return n
}

// change makes a row of a log from text, where "-" is nil.
func change(op binlog.Op, key, before, after string) binlog.Row {
	field := func(text string) []byte {
		if text == "-" {
			return nil
		}
		return []byte(text)
	}
	return binlog.Row{Op: op, Key: field(key), Before: field(before), After: field(after)}
}

var truncate = binlog.Row{Op: binlog.Truncate}

func (n *node) apply(changes ...binlog.Row) {
	txn := must(n.store.Begin())
	for _, c := range changes {
		must(txn.Apply(n.Table, c))
	}
	check(txn.Commit(table.Commit{}))
}

// show renders rows as "key=value key=value", and closes the snapshot.
func show(s *table.Snapshot, err error) string {
	check(err)
	defer s.Close()
	var rows []string
	for row, err := range s.Rows(nil, nil) {
		check(err)
		rows = append(rows, fmt.Sprintf("%s=%s", row.Key, row.Value))
	}
	return strings.Join(rows, " ")
}

func (n *node) rowsFamily() *lsm.Family {
	return must(n.store.Binlog().Family(must(n.Status()).Family))
}

func (n *node) compact() {
	check(n.rowsFamily().Compact(ctx, nil, nil))
	check(n.Log().Compact(ctx))
}

func (n *node) rows() string { return show(n.Snapshot()) }

func (n *node) version() uint64 { return must(n.Status()).Version }

// changes renders the log from a version on as "1.0 update key before after", where "-" is nil.
func (n *node) changes(first uint64, mode binlog.Mode) (lines []string) {
	for c, err := range n.Log().Read(binlog.Range{First: first}, mode) {
		check(err)
		line := fmt.Sprintf("%d.%d %v", c.Version, c.Index, c.Op)
		for _, field := range [][]byte{c.Key, c.Before, c.After} {
			if field == nil {
				field = []byte("-")
			}
			line += " " + string(field)
		}
		lines = append(lines, line)
	}
	return lines
}

func (n *node) wantCopyOf(source *node) {
	n.t.Helper()
	wantEqual(n.t, n.version(), source.version())
	wantEqual(n.t, n.rows(), source.rows())
	first := max(n.Log().Floor(), source.Log().Floor())
	wantEqual(n.t, n.changes(first, binlog.Detail), source.changes(first, binlog.Detail))
	wantEqual(n.t, must(n.Log().Origin(0)), must(source.Log().Origin(0)))
	wantIs(n.t, n.store.Verify(ctx), nil)
	n.wantNoLeftovers()
}

func (n *node) wantNoLeftovers() {
	n.t.Helper()
	wantEqual(n.t, n.store.Binlog().Logs(), []string{"t"})
	wantEqual(n.t, n.store.Binlog().Families(), []string{must(n.Status()).Family, "$tables"})
}

// saved is an export that was made earlier.
type saved []byte

func (s saved) Export(context.Context, []byte) (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(s)), nil
}

func (n *node) export() saved {
	stream := must(n.Export(ctx, nil))
	defer stream.Close()
	return must(io.ReadAll(stream))
}

type sourceFunc func(context.Context, []byte) (io.ReadCloser, error)

func (f sourceFunc) Export(ctx context.Context, request []byte) (io.ReadCloser, error) {
	return f(ctx, request)
}
