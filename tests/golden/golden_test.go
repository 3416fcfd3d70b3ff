package golden

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/tidemark/tidemark/lsm"
)

// currentFormat is the folder that -write fills. A change of format gets a new one.
const currentFormat = "v1"

var write = flag.Bool("write", false, "write the files of the current format; it refuses to replace any")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestWrite(t *testing.T) {
	if !*write {
		t.Skip("only for a new format, with -write")
	}
	dir := filepath.Join("testdata", currentFormat)
	must(t, os.MkdirAll("testdata", 0o777))
	must(t, os.Mkdir(dir, 0o777))
	writePlain(t, filepath.Join(dir, "plain"))
	writeQueues(t, filepath.Join(dir, "cq"))
	writeLogs(t, filepath.Join(dir, "binlog"), filepath.Join(dir, "orders.export"))
}

// eachFormat runs a test on a copy of every format's files.
func eachFormat(t *testing.T, test func(t *testing.T, dir string)) {
	formats, err := os.ReadDir("testdata")
	must(t, err)
	if len(formats) == 0 {
		t.Fatal("testdata is empty")
	}
	for _, format := range formats {
		t.Run(format.Name(), func(t *testing.T) {
			dir := t.TempDir()
			must(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", format.Name()))))
			test(t, dir)
		})
	}
}

// checks has, for each database of a format, the function that opens it and reads all of its contents.
var checks = map[string]func(t *testing.T, dir string, engine lsm.Options){
	"plain": checkPlain, "cq": checkQueues, "binlog": checkLogs,
}

// TestDatabases reads each database as it was stored, then recovers it, and then reads what that left.
func TestDatabases(t *testing.T) {
	eachFormat(t, func(t *testing.T, dir string) {
		for name, check := range checks {
			t.Run(name, func(t *testing.T) {
				for _, engine := range []lsm.Options{{ReadOnly: true}, {Peek: true}, {}, {ReadOnly: true}} {
					check(t, filepath.Join(dir, name), engine)
				}
			})
		}
	})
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
