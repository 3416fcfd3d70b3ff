package golden

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/table"
	"github.com/tidemark/tidemark/vfs"
)

// tableContents is all that a table shows. Rows are "key=value", and a row without a key is "=value".
type tableContents struct {
	rows    map[uint64]string // at the newest version, and at some before it
	changes []string          // "version.index op key before after"
	status  table.Status      // without its Family
}

var tables = map[string]tableContents{
	"items": {
		rows: map[uint64]string{2: "a=2 b=1 c=1", 3: "a=2 c=1 d=2", 4: "a=2 c=2 d=2 e="},
		changes: []string{
			`3.0 delete "b" "1" ""`, `3.2 insert "d" "" "2"`, `4.0 update "c" "1" "2"`, `4.1 insert "e" "" ""`,
		},
		status: table.Status{Version: 4},
	},
	"bag": {
		rows: map[uint64]string{1: "=x =y =x =z", 2: "=x =w =x =x"},
		changes: []string{
			`1.0 insert "" "" "x"`, `1.1 insert "" "" "y"`, `1.2 insert "" "" "x"`, `1.3 insert "" "" "z"`,
			`2.0 update "" "y" "w"`, `2.1 delete "" "z" ""`, `2.2 insert "" "" "x"`,
		},
		status: table.Status{Version: 2},
	},
	// It was a plain log that had lost its start.
	"late": {
		rows:    map[uint64]string{2: "k=2"},
		changes: []string{`2.0 update "k" "1" "2"`},
		status:  table.Status{Version: 2, Incomplete: true, Unmatched: 1},
	},
}

func timeOf(version uint64) time.Time { return time.Unix(1_700_000_000+int64(version), int64(version)) }

func originOf(version uint64) []byte { return fmt.Append(nil, "lsn ", version) }

func upsert(key, value string) table.Write {
	return table.Write{Key: []byte(key), Value: []byte(value)}
}

func keyless(op binlog.Op, before, after []byte) binlog.Row {
	return binlog.Row{Op: op, Before: before, After: after}
}

func openTables(t *testing.T, dir string, engine lsm.Options) *table.Store {
	s, err := table.Open(dir, &table.Options{Binlog: binlog.Options{Engine: engine}})
	must(t, err)
	return s
}

func tableOf(t *testing.T, s *table.Store, name string) *table.Table {
	found, err := s.Table(name)
	must(t, err)
	return found
}

// commitTo makes the next version of a table from writes and changes.
func commitTo(t *testing.T, s *table.Store, name string, writes []table.Write, changes ...binlog.Row) {
	to := tableOf(t, s, name)
	version := to.Log().Next()
	txn, err := s.Begin()
	must(t, err)
	must(t, txn.Write(to, writes...))
	for _, change := range changes {
		_, err := txn.Apply(to, change)
		must(t, err)
	}
	must(t, txn.Commit(table.Commit{Time: timeOf(version), Origin: originOf(version)}))
}

func writeLateLog(t *testing.T, dir string) {
	s, err := binlog.Open(dir, nil)
	must(t, err)
	l, err := s.Log("late")
	must(t, err)
	update := binlog.Row{Op: binlog.Update, Key: []byte("k"), Before: []byte("1"), After: []byte("2")}
	must(t, l.Expire(2))
	_, err = l.Append(binlog.Commit{Version: 2, Time: timeOf(2), Origin: originOf(2), Rows: []binlog.Row{update}})
	must(t, errors.Join(err, s.Close()))
}

func writeTables(t *testing.T, dir string) {
	w, x, y, z := []byte("w"), []byte("x"), []byte("y"), []byte("z")
	writeLateLog(t, dir)
	s := openTables(t, dir, lsm.Options{})
	commitTo(t, s, "items", []table.Write{upsert("a", "1"), upsert("b", "1")})
	saveExport(t, beside(dir, "table-items-1.export"), tableOf(t, s, "items").Export)
	commitTo(t, s, "bag", nil,
		keyless(binlog.Insert, nil, x), keyless(binlog.Insert, nil, y), keyless(binlog.Insert, nil, x), keyless(binlog.Insert, nil, z))
	must(t, s.Close())

	s = openTables(t, dir, lsm.Options{}) // The versions from here on have another author.
	commitTo(t, s, "items", []table.Write{upsert("a", "2"), upsert("c", "1")})
	commitTo(t, s, "items", []table.Write{{Key: []byte("b"), Delete: true}, upsert("d", "overwritten"), upsert("d", "2")})
	must(t, tableOf(t, s, "items").Log().Expire(3))
	must(t, s.Binlog().Flush())
	commitTo(t, s, "items", []table.Write{upsert("c", "2"), upsert("e", "")})
	commitTo(t, s, "bag", nil, keyless(binlog.Update, y, w), keyless(binlog.Delete, z, nil), keyless(binlog.Insert, nil, x))
	for name := range tables {
		saveExport(t, beside(dir, "table-"+name+".export"), tableOf(t, s, name).Export)
	}
	must(t, s.Close())
}

func checkTables(t *testing.T, dir string, engine lsm.Options) {
	s := openTables(t, dir, engine)
	wantEqual(t, "tables", s.Tables(), []string{"bag", "items", "late"})
	for name, want := range tables {
		checkTable(t, tableOf(t, s, name), want)
	}
	checkAuthors(t, dir, tableOf(t, s, "items"))
	if writable(engine) {
		checkEqualRows(t, s, tableOf(t, s, "bag"))
	}
	must(t, s.Verify(context.Background()))
	must(t, s.Close())
}

func rowsAt(t *testing.T, from *table.Table, version uint64) string {
	snapshot, err := from.SnapshotAt(version)
	must(t, err)
	var rows []string
	for row, err := range snapshot.Rows(nil, nil) {
		must(t, err)
		rows = append(rows, fmt.Sprintf("%s=%s", row.Key, row.Value))
	}
	must(t, snapshot.Close())
	return strings.Join(rows, " ")
}

func checkTable(t *testing.T, got *table.Table, want tableContents) {
	status, err := got.Status()
	must(t, err)
	status.Family = ""
	wantEqual(t, "status of "+got.Name(), status, want.status)
	for version, rows := range want.rows {
		wantEqual(t, fmt.Sprint("rows of ", got.Name(), " at ", version), rowsAt(t, got, version), rows)
	}
	var changes []string
	for c, err := range got.Log().Read(binlog.Range{}, binlog.Detail) {
		must(t, err)
		changes = append(changes, fmt.Sprintf("%d.%d %v %q %q %q", c.Version, c.Index, c.Op, c.Key, c.Before, c.After))
		origin, err := got.Log().Origin(c.Version)
		must(t, err)
		wantEqual(t, "origin", origin, originOf(c.Version))
		wantEqual(t, "time", c.Time.UTC(), timeOf(c.Version).UTC())
	}
	wantEqual(t, "changes of "+got.Name(), changes, want.changes)
}

// checkEqualRows finds rows without a key by their stored index, in a Txn that it discards.
func checkEqualRows(t *testing.T, s *table.Store, bag *table.Table) {
	txn, err := s.Begin()
	must(t, err)
	var found []bool
	for range 4 {
		met, err := txn.Apply(bag, keyless(binlog.Delete, []byte("x"), nil))
		must(t, err)
		found = append(found, met)
	}
	wantEqual(t, "deletes that found a row", found, []bool{true, true, true, false})
	must(t, txn.Close())
}

func newTables(t *testing.T) *table.Store {
	s := openTables(t, dirInMemory, lsm.Options{FS: vfs.NewMem()})
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func cloneTable(t *testing.T, to *table.Table, from table.Source) {
	_, err := to.Clone(context.Background(), from)
	must(t, err)
}

// checkAuthors clones into two tables at version 1, which the log of items no longer has. Only the stored
// authors tell the replica from the stranger. dir is a database beside the exports.
func checkAuthors(t *testing.T, dir string, items table.Source) {
	s := newTables(t)
	replica := tableOf(t, s, "replica")
	cloneTable(t, replica, table.FileSource(beside(dir, "table-items-1.export")))
	wantEqual(t, "rows at version 1", rowsAt(t, replica, 1), "a=1 b=1")
	cloneTable(t, replica, items)
	checkTable(t, replica, tables["items"])

	commitTo(t, s, "stranger", []table.Write{upsert("a", "1"), upsert("b", "1")})
	if _, err := tableOf(t, s, "stranger").Clone(context.Background(), items); !errors.Is(err, binlog.ErrConflict) {
		t.Errorf("the clone into a stranger gave %v", err)
	}
}

func TestExportedTables(t *testing.T) {
	eachFormat(t, 2, func(t *testing.T, dir string) {
		s := newTables(t)
		for name, want := range tables {
			replica := tableOf(t, s, name)
			cloneTable(t, replica, table.FileSource(filepath.Join(dir, "table-"+name+".export")))
			checkTable(t, replica, want)
		}
		checkEqualRows(t, s, tableOf(t, s, "bag"))
		checkAuthors(t, filepath.Join(dir, "table"), table.FileSource(filepath.Join(dir, "table-items.export")))
		must(t, s.Verify(context.Background()))
	})
}
