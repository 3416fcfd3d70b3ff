package main

import (
	"testing"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/cmd/tidemark/internal/stores"
	"github.com/tidemark/tidemark/lsm"
)

// holdOpen opens a database for writing, as its program would, until the test ends.
func holdOpen(t *testing.T, dir string) stores.Database {
	folder, err := stores.Identify(dir)
	must(t, err)
	db, err := folder.Kind.Open(folder, lsm.Options{})
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

func TestAWriterExcludesOtherWritersAndSalvage(t *testing.T) {
	skipInShort(t)
	t.Parallel()
	queues, logs, messages := queueFixture(t), binlogFixture(t, binlog.Range{}), messageFixture(t)
	for _, dir := range []string{queues, logs, messages} {
		holdOpen(t, dir)
	}
	for _, args := range [][]string{
		{"compact", queues}, {"salvage", queues, newPath(t, "new")}, {"cq", "expire", queues, "0"}, {"mq", "publish", messages, "t"},
		{"binlog", "load", logs, "-"}, {"binlog", "clone", logs, "orders", "main.go"}, {"binlog", "drop-cursor", logs, "orders", "search"},
		{"binlog", "retain", "--max-versions", "1", logs, "orders"}, {"binlog", "serve", "--cursors", "--listen", "127.0.0.1:0", logs},
	} {
		call(t, args...).exits(exitFailure, "is in use by another process")
	}
}
