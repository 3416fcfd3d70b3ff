package changestream

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/table"
	"github.com/tidemark/tidemark/vfs"
)

// tester is what *testing.T, *testing.B, *testing.F and *rapid.T share.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func openStoreOn(t tester, fs vfs.FS) *table.Store {
	t.Helper()
	store, err := table.Open("db", &table.Options{Binlog: binlog.Options{Engine: lsm.Options{FS: fs}}, Table: TableOptions})
	must(t, err)
	t.Cleanup(func() { _ = store.Close() }) // Some tests break the disk.
	return store
}

func openStore(t tester) *table.Store { return openStoreOn(t, vfs.NewMem()) }

func sample(t tester, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	must(t, err)
	return string(data)
}

func tryLoad(t tester, store *table.Store, stream string, keys ...string) ([]Summary, error) {
	t.Helper()
	return Load(context.Background(), store, strings.NewReader(stream), Options{Keys: parseKeys(t, keys...)})
}

func parseKeys(t tester, keys ...string) (parsed Keys) {
	for _, key := range keys {
		must(t, parsed.Set(key))
	}
	return parsed
}

// warnings loads a stream whose key is id, unless keys say more, and returns what the user is told.
func warnings(t tester, store *table.Store, stream string, keys ...string) (told []string) {
	t.Helper()
	opts := Options{Keys: parseKeys(t, append(keys, "id")...), Warn: func(message string) { told = append(told, message) }}
	_, err := Load(context.Background(), store, strings.NewReader(stream), opts)
	must(t, err)
	return told
}

func wantWarnings(t tester, got []string, texts ...string) {
	t.Helper()
	if !slices.EqualFunc(got, texts, strings.Contains) {
		t.Fatalf("warnings = %q, want %q", got, texts)
	}
}

// load returns how many commits were added.
func load(t tester, store *table.Store, stream string, keys ...string) (commits int64) {
	t.Helper()
	summaries, err := tryLoad(t, store, stream, keys...)
	must(t, err)
	for _, s := range summaries {
		commits += s.Commits
	}
	return commits
}

func lookup(t tester, store *table.Store, name string) *binlog.Log {
	t.Helper()
	log, err := store.Binlog().Lookup(name)
	must(t, err)
	return log
}

func state(t tester, store *table.Store, name string) (rows []string) {
	t.Helper()
	from, err := store.Lookup(name)
	must(t, err)
	_, err = VisitRows(context.Background(), from, 0, func(_, row []byte) error {
		rows = append(rows, string(row))
		return nil
	})
	must(t, err)
	return rows
}

// changes lists every change in the store as "log version op key before after".
func changes(t tester, store *table.Store) (list []string) {
	t.Helper()
	for _, name := range sorted(store.Tables()) {
		for c, err := range lookup(t, store, name).Read(binlog.Range{}, binlog.Detail) {
			must(t, err)
			list = append(list, fmt.Sprintf("%s %d %v %s|%s|%s", name, c.Version, c.Op, c.Key, c.Before, c.After))
		}
	}
	return list
}

func sorted(list []string) []string { return slices.Sorted(slices.Values(list)) }

func lines(text string) []string { return strings.Split(strings.TrimSpace(text), "\n") }

func stream(events ...string) string { return strings.Join(events, "\n") + "\n" }

func wantList(t tester, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got:\n%.3000s\nwant:\n%.3000s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func wantError(t tester, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Fatalf("error = %v, want one with %q", err, text)
		}
	}
}

// walColumns spells a JSON object as wal2json's list of columns.
func walColumns(object string) string {
	var list []string
	for _, c := range image(nil).parse([]byte(object)) {
		list = append(list, fmt.Sprintf(`{"name":%s,"type":"text","value":%s}`, c.name, c.value))
	}
	return "[" + strings.Join(list, ",") + "]"
}

// walRow is a change to public.t, whose key is id.
func walRow(action, before, after string) string {
	return fmt.Sprintf(`{"action":%q,"schema":"public","table":"t","columns":%s,"identity":%s,"pk":[{"name":"id"}]}`,
		action, walColumns(after), walColumns(before))
}

func walTransaction(lsn int, rows ...string) string {
	return fmt.Sprintf("{\"action\":\"B\",\"lsn\":\"0/%X\"}\n%s{\"action\":\"C\",\"lsn\":\"0/%[1]X\"}\n", lsn, stream(rows...))
}

// debeziumRow is a change to public.t from the PostgreSQL connector.
func debeziumRow(txID int, op, before, after string) string {
	return fmt.Sprintf(`{"before":%s,"after":%s,"source":{"db":"shop","schema":"public","table":"t","ts_ms":1700000000123,`+
		`"txId":%d},"op":%q,"ts_ms":1700000009999,"transaction":null}`, before, after, txID, op)
}
