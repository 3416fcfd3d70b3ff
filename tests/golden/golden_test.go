package golden

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/tidemark/tidemark/lsm"
)

// currentFormat is the format whose folder -write fills. A change of format gets a new one.
const currentFormat = 2

var write = flag.Bool("write", false, "write the files of the current format; it refuses to replace any")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %.2000s\nwant %.2000s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// A database is one folder of each format from since on.
type database struct {
	name  string
	since int
	// write makes it in dir, and may put exports beside it.
	write func(t *testing.T, dir string)
	// check opens it and reads all of its contents.
	check func(t *testing.T, dir string, engine lsm.Options)
}

var databases = []database{
	{"plain", 1, writePlain, checkPlain},
	{"cq", 1, writeQueues, checkQueues},
	{"binlog", 1, writeLogs, checkLogs},
	{"plain-unclosed", 2, writeUnclosed, checkUnclosed},
	{"cq-own", 2, writeQueuesWithOwn, checkQueuesWithOwn},
	{"binlog-own", 2, writeLogsWithOwn, checkLogsWithOwn},
	{"mq", 2, writeMessages, checkMessages},
	{"table", 2, writeTables, checkTables},
	{"table-spooled", 2, writeSpooled, checkSpooled},
}

func folderOf(format int) string { return filepath.Join("testdata", fmt.Sprint("v", format)) }

// beside returns the path of a file in the same format's folder as the database in dir.
func beside(dir, name string) string { return filepath.Join(filepath.Dir(dir), name) }

func writable(engine lsm.Options) bool { return !engine.ReadOnly && !engine.Peek }

func TestWrite(t *testing.T) {
	if !*write {
		t.Skip("only for a new format, with -write")
	}
	must(t, os.Mkdir(folderOf(currentFormat), 0o777))
	for _, db := range databases {
		dir := filepath.Join(folderOf(currentFormat), db.name)
		db.write(t, dir)
		must(t, os.RemoveAll(filepath.Join(dir, "LOCK")))
	}
}

// eachFormat runs a test on a copy of the files of every format from since on.
func eachFormat(t *testing.T, since int, test func(t *testing.T, dir string)) {
	for format := since; format <= currentFormat; format++ {
		t.Run(filepath.Base(folderOf(format)), func(t *testing.T) {
			dir := t.TempDir()
			must(t, os.CopyFS(dir, os.DirFS(folderOf(format))))
			test(t, dir)
		})
	}
}

// TestDatabases reads each database as it was stored, then recovers it, and then reads what that left.
func TestDatabases(t *testing.T) {
	for _, db := range databases {
		t.Run(db.name, func(t *testing.T) {
			eachFormat(t, db.since, func(t *testing.T, dir string) {
				for _, engine := range []lsm.Options{{ReadOnly: true}, {Peek: true}, {}, {ReadOnly: true}} {
					db.check(t, filepath.Join(dir, db.name), engine)
				}
			})
		})
	}
}

// saveExport writes the whole export of a log or a table to path.
func saveExport[Request any](t *testing.T, path string, export func(context.Context, []Request) (io.ReadCloser, error)) {
	stream, err := export(context.Background(), nil)
	must(t, err)
	exported, err := io.ReadAll(stream)
	must(t, errors.Join(err, stream.Close(), os.WriteFile(path, exported, 0o666)))
}

// awaitIdle returns once no background job is running or due.
func awaitIdle(metrics func() lsm.Metrics) {
	for {
		time.Sleep(100 * time.Millisecond)
		if metrics().PendingJobs == 0 {
			return
		}
	}
}

// wantSSTablesAndWAL keeps -write from storing a database that lacks either.
func wantSSTablesAndWAL(t *testing.T, m lsm.Metrics) {
	t.Helper()
	files := 0
	for _, family := range m.Families {
		files += family.Files
	}
	if files < 2 || m.MemtableBytes == 0 {
		t.Fatalf("it has %d sstables and %d unflushed bytes", files, m.MemtableBytes)
	}
}
