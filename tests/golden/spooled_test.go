package golden

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/table"
	"github.com/tidemark/tidemark/vfs"
)

const spooledRows = 60

// writeSpooled stores what a killed process leaves of a large Txn that is committed, and of which nothing is applied.
func writeSpooled(t *testing.T, dir string) {
	disk := vfs.NewMem()
	watched := faultfs.New(disk)
	s, err := table.Open(dirInMemory, &table.Options{Binlog: binlog.Options{Engine: lsm.Options{FS: watched}}, SpillBytes: 2 << 10})
	must(t, err)
	commitTo(t, s, "large", []table.Write{upsert(numberedKey(0), "old")})
	must(t, s.Binlog().Flush())
	large := tableOf(t, s, "large")
	txn, err := s.Begin()
	must(t, err)
	for i := range spooledRows {
		must(t, txn.Write(large, upsert(numberedKey(i), numberedValue(i))))
	}
	awaitIdle(s.Binlog().Metrics) // From here on only the commit writes.

	var copies []string
	watched.SetHook(func(op faultfs.Op) error {
		if op.Kind == faultfs.Write {
			copies = append(copies, copyFromMemory(t, disk))
		}
		return nil
	})
	must(t, txn.Commit(table.Commit{Time: timeOf(2), Origin: originOf(2)}))
	must(t, s.Close())
	first := slices.IndexFunc(copies, func(copied string) bool { return slices.Contains(storedKeys(t, copied, "own/$spool"), "c") })
	if first < 0 {
		t.Fatal("no copy has a committed spool")
	}
	must(t, os.CopyFS(dir, os.DirFS(copies[first])))
}

// copyFromMemory returns a new folder with the database's files, but for the reserve of zeros.
func copyFromMemory(t *testing.T, disk *vfs.Mem) string {
	dir := t.TempDir()
	names, err := disk.List(dirInMemory)
	must(t, err)
	for _, name := range names {
		if name == "reserve" {
			continue
		}
		file, err := disk.Open(filepath.Join(dirInMemory, name))
		must(t, err)
		info, err := disk.Stat(filepath.Join(dirInMemory, name))
		must(t, err)
		data, err := io.ReadAll(io.NewSectionReader(file, 0, info.Size()))
		must(t, errors.Join(err, file.Close(), os.WriteFile(filepath.Join(dir, name), data, 0o666)))
	}
	return dir
}

// checkSpooled wants all of the Txn's rows from any Open. Only one for writing adds them to the log.
func checkSpooled(t *testing.T, dir string, engine lsm.Options) {
	s := openTables(t, dir, engine)
	large := tableOf(t, s, "large")
	var rows, changes []string
	for i := range spooledRows {
		rows = append(rows, numberedKey(i)+"="+numberedValue(i))
	}
	status, err := large.Status()
	must(t, err)
	wantEqual(t, "rows", rowsAt(t, large, status.Version), strings.Join(rows, " "))
	if writable(engine) {
		for c, err := range large.Log().Read(binlog.Range{First: 2}, binlog.Detail) {
			must(t, err)
			wantEqual(t, "time", c.Time.UTC(), timeOf(2).UTC())
			changes = append(changes, fmt.Sprintf("%s=%s", c.Key, c.After))
		}
		wantEqual(t, "changes", changes, rows)
		origin, err := large.Log().Origin(status.Version)
		must(t, err)
		wantEqual(t, "origin", origin, originOf(2))
	}
	must(t, s.Verify(context.Background()))
	must(t, s.Close())
}
