package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/cq"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/mq"
	"github.com/tidemark/tidemark/table"
)

// Each fixture is closed cleanly with most of its data in tables, and its last tenth in the WAL.

const (
	fixtureOffsets  = 2000 // of each of the queues orders/0 and orders/1
	fixtureVersions = 200  // of the log "orders"
	fixtureKeys     = 1000 // of the family "users"
)

// skipInShort skips a test that starts many processes, which the race detector does not see into.
func skipInShort(t *testing.T) {
	if testing.Short() {
		t.Skip("starts many processes")
	}
}

func newPath(t *testing.T, name string) string { return filepath.Join(t.TempDir(), name) }

func queueFixture(t *testing.T) string {
	dir := newPath(t, "index.db")
	store, err := cq.Open(dir, nil)
	must(t, err)
	random := rand.New(rand.NewPCG(1, 1))
	for i := range int64(2 * fixtureOffsets) {
		must(t, store.Append([]cq.Record{{Queue: cq.Queue{Topic: "orders", ID: int32(i % 2)}, Entry: cq.Entry{
			Offset: i / 2, PhyOffset: 1000 * i, Size: 1000 - random.Int32N(900)*int32(i%2^1),
			TagsCode: cq.TagsCode(fmt.Sprint("tag", i/2%900)), StoreTime: 1000 * (i / 2),
		}}}))
		if i == 2*fixtureOffsets*9/10 {
			must(t, store.Flush())
		}
	}
	must(t, store.Close())
	return dir
}

func fixtureCommit(version uint64) binlog.Commit {
	key := fmt.Append(nil, version)
	return binlog.Commit{Version: version, Deleted: []uint32{1}, Rows: []binlog.Row{
		{Op: binlog.Insert, Key: key, After: fmt.Appendf(nil, "%x", sha256.Sum256(key))},
		{Op: binlog.Insert, Key: key, After: []byte("never took effect")},
	}}
}

// binlogFixture leaves out the given versions.
func binlogFixture(t *testing.T, without binlog.Range) string {
	dir := newPath(t, "changes.db")
	store, err := binlog.Open(dir, nil)
	must(t, err)
	log, err := store.Log("orders")
	must(t, err)
	for version := uint64(1); version <= fixtureVersions; version++ {
		if version < without.First || version > without.Last {
			_, err := log.Append(fixtureCommit(version))
			must(t, err)
		}
		if version == fixtureVersions*9/10 {
			must(t, store.Flush())
		}
	}
	must(t, errors.Join(log.SetCursor("search", 7), store.Close()))
	return dir
}

func plainFixture(t *testing.T) string {
	dir := newPath(t, "plain.db")
	db, err := lsm.Open(dir, nil)
	must(t, err)
	users, err := db.Family("users")
	must(t, err)
	for i := range fixtureKeys {
		key := fmt.Appendf(nil, "user%04d", i)
		must(t, users.Set(key, fmt.Appendf(nil, "%x", sha256.Sum256(key))))
		if i == fixtureKeys*9/10 {
			must(t, db.Flush())
		}
	}
	must(t, db.Close())
	return dir
}

// eachFixture runs a subtest on each kind of database. contents prints one line for each thing in it.
func eachFixture(t *testing.T, test func(t *testing.T, dir string, contents func(t *testing.T, dir string) string)) {
	t.Run("cq", func(t *testing.T) {
		test(t, queueFixture(t), func(t *testing.T, dir string) string { return call(t, "cq", "dump", "--json", dir).succeeds() })
	})
	t.Run("binlog", func(t *testing.T) {
		test(t, binlogFixture(t, binlog.Range{}), func(t *testing.T, dir string) string { return logContents(t, dir, "orders") })
	})
	t.Run("mq", func(t *testing.T) {
		test(t, messageFixture(t), func(t *testing.T, dir string) string {
			return call(t, "mq", "tail", "--json", dir, "orders").succeeds()
		})
	})
	t.Run("table", func(t *testing.T) {
		test(t, tableFixture(t, 10), func(t *testing.T, dir string) string {
			return tableContents(t, dir) + logContents(t, dir, "items") + logContents(t, dir, "users")
		})
	})
	t.Run("plain", func(t *testing.T) {
		test(t, plainFixture(t), func(t *testing.T, dir string) string { return call(t, "scan", "--json", dir, "users").succeeds() })
	})
}

func logContents(t *testing.T, dir, name string) string {
	t.Helper()
	store, err := binlog.Open(dir, &binlog.Options{Engine: lsm.Options{ReadOnly: true}})
	must(t, err)
	defer store.Close()
	log, err := store.Lookup(name)
	must(t, err)
	var lines []byte
	for _, versions := range log.Versions() {
		for c, err := range log.Read(versions, binlog.Detail) {
			must(t, err)
			lines = fmt.Appendf(lines, "%d.%d %v %q %q %q\n", c.Version, c.Index, c.Op, c.Key, c.Before, c.After)
		}
	}
	return string(lines)
}

// fingerprint changes with the name, the time or the content of anything in dir.
func fingerprint(t *testing.T, dir string) (text string) {
	t.Helper()
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		var content []byte
		if !entry.IsDir() {
			content, err = os.ReadFile(path)
		}
		text += fmt.Sprintf("%s %v %x\n", path, info.ModTime(), sha256.Sum256(content))
		return err
	}))
	return text
}

func wantAbsent(t *testing.T, path string) {
	t.Helper()
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%s exists: %v", path, err)
	}
}

func wantEqual[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %.1000s\nwant %.1000s", fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

func fixtureValue(i int) []byte { return fmt.Appendf(nil, "%x", sha256.Sum256(fmt.Append(nil, i))) }

func messageFixture(t *testing.T) string {
	dir := newPath(t, "messages.db")
	store, err := mq.Open(dir, nil)
	must(t, err)
	queue := mq.Queue{Topic: "orders"}
	for i := range fixtureOffsets {
		must(t, store.Publish([]mq.Message{{Queue: queue, Body: fixtureValue(i)}}, mq.Position{Group: "billing", Queue: queue, Next: int64(i)}))
		if i == fixtureOffsets*9/10 {
			must(t, store.Flush())
		}
	}
	must(t, store.Close())
	return dir
}

// tableFixture has the tables "items" and "users", whose logs have expired below floor. Version v adds row v.
func tableFixture(t *testing.T, floor uint64) string {
	dir := newPath(t, "tables.db")
	store, err := table.Open(dir, nil)
	must(t, err)
	for _, name := range []string{"items", "users"} {
		rows, err := store.Table(name)
		must(t, err)
		for version := 1; version <= fixtureVersions; version++ {
			_, err := rows.Write([]table.Write{{Key: fmt.Appendf(nil, "%03d", version), Value: fixtureValue(version)}})
			must(t, err)
			if version == fixtureVersions*9/10 && name == "users" {
				must(t, store.Binlog().Flush())
			}
		}
		must(t, rows.Log().Expire(floor))
	}
	must(t, store.Close())
	return dir
}

// tableContents has a line for each row of each table.
func tableContents(t *testing.T, dir string) string {
	t.Helper()
	store, err := table.Open(dir, &table.Options{Binlog: binlog.Options{Engine: lsm.Options{ReadOnly: true}}})
	must(t, err)
	defer store.Close()
	var lines []byte
	for _, name := range store.Tables() {
		rows, err := store.Lookup(name)
		must(t, err)
		snapshot, err := rows.Snapshot()
		must(t, err)
		for row, err := range snapshot.Rows(nil, nil) {
			must(t, err)
			lines = fmt.Appendf(lines, "%s %q %q\n", name, row.Key, row.Value)
		}
		must(t, snapshot.Close())
	}
	return string(lines)
}
