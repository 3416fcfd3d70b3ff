package table_test

import (
	"io/fs"
	"testing"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/table"
	"github.com/tidemark/tidemark/vfs"
)

func TestATablesLogCannotBeErasedUnderIt(t *testing.T) {
	n := plainNode(t).fill(3)
	rows, changes := n.rows(), n.changes(1, binlog.Detail)
	wantIs(t, n.Log().Reset(), fs.ErrInvalid, "Replace")
	wantIs(t, n.store.Binlog().DropLog(n.Name()), fs.ErrInvalid, "DropTable")
	n.reopen()
	wantEqual(t, n.rows(), rows)
	wantEqual(t, n.changes(1, binlog.Detail), changes)
}

func TestATakeoverDeletesNoFamilyOfTheCallers(t *testing.T) {
	for _, name := range []string{"$spool", "$scratch/1", "$rows/x"} {
		opts := binlog.Options{Engine: lsm.Options{FS: vfs.NewMem()}}
		logs := must(binlog.Open("db", &opts))
		must(logs.Family(name))
		wantIs(t, logs.Close(), nil)

		wantIs(t, errOf(table.Open("db", &table.Options{Binlog: opts})), lsm.ErrIncompatible, name)

		logs = must(binlog.Open("db", &opts))
		wantEqual(t, logs.Families(), []string{name})
		wantIs(t, logs.Close(), nil)
	}
}
