package main

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/cmd/tidemark/internal/stores"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/table"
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

func TestEveryReaderWorksBesideAWriter(t *testing.T) {
	skipInShort(t)
	t.Parallel()
	for dir, calls := range map[string][]string{
		queueFixture(t):    {"cq queues DB", "cq dump DB", "cq pull DB orders 1"},
		messageFixture(t):  {"mq queues DB", "mq lag DB", "mq tail DB orders"},
		plainFixture(t):    {"scan DB", "get DB users user0999"},
		tableFixture(t, 9): {"binlog cursors DB", "binlog retain DB users", "binlog read DB users", "binlog state DB users"},
	} {
		output := func(dir string) (text string) {
			for _, line := range calls {
				args := strings.Fields(line)
				args[slices.Index(args, "DB")] = dir
				text += call(t, args...).succeeds()
			}
			return text
		}
		want, backup := output(dir), newPath(t, "backup")
		holdOpen(t, dir)
		wantEqual(t, output(dir), want)
		call(t, "stats", dir).succeeds()
		call(t, "check", dir).succeeds()
		call(t, "backup", dir, backup).succeeds()
		wantEqual(t, output(backup), want)
	}
}

func TestTailCheckAndBackupBesideABusyPublisher(t *testing.T) {
	skipInShort(t)
	t.Parallel()
	db := newPath(t, "messages.db")
	want := "first\n"
	call(t, "mq", "publish", db, "t").withStdin(strings.NewReader(want)).succeeds()
	tail := call(t, "mq", "tail", "--follow", db, "t").start()
	publisher := call(t, "mq", "publish", "--memory", "4KiB", db, "t")
	lines, err := publisher.cmd.StdinPipe()
	must(t, err)
	publisher.start()
	copies := map[string]string{} // of each backup, what the tail had shown before it
	for round := range 5 {
		backup := newPath(t, "backup")
		copies[backup] = tail.prints(want).stdout.String()
		readers := []*process{call(t, "backup", db, backup).start(), call(t, "check", db).start()}
		for i := range 100 { // Enough for several flushes while the readers run.
			line := string(fixtureValue(100*round+i)) + "\n"
			_, err := io.WriteString(lines, line)
			must(t, err)
			want += line
			time.Sleep(200 * time.Microsecond)
		}
		for _, reader := range readers {
			reader.succeeds()
		}
	}
	must(t, lines.Close())
	publisher.succeeds()
	wantEqual(t, tail.prints(want).interrupt().succeeds(), want)
	for backup, seen := range copies {
		call(t, "check", backup).succeeds()
		if got := call(t, "mq", "tail", backup, "t").succeeds(); !strings.HasPrefix(want, got) || !strings.HasPrefix(got, seen) {
			t.Errorf("a backup has %d bytes of messages, after %d were seen of %d", len(got), len(seen), len(want))
		}
	}
}

func TestServeKeepsUpWithAnotherProcess(t *testing.T) {
	skipInShort(t)
	t.Parallel()
	db, replica := tableFixture(t, 100), newPath(t, "replica.db")
	url := serving(serve(t, db))
	store := holdOpen(t, db).(*stores.LogStore) // The server's open must not keep a writer out.
	items, err := store.Tables.Lookup("items")
	must(t, err)
	follower := call(t, "binlog", "clone", "--follow", "--interval", "10ms", replica, url).start()
	for i := range 3 {
		version, err := items.Write([]table.Write{{Key: []byte("new"), Value: fixtureValue(i)}})
		must(t, err)
		changes := fmt.Sprintf("%s/changes?table=items&from=%d&wait=1m", url, version)
		follower.eventually(func() bool { return strings.Contains(fetch(t, http.MethodGet, changes), string(fixtureValue(i))) })
		follower.prints(fmt.Sprintf("items holds versions [100-%d]", version))
		if i == 1 {
			must(t, store.Flush())
		}
	}
	wantEqual(t, call(t, "binlog", "state", replica, "items").succeeds(), call(t, "binlog", "state", db, "items").succeeds())
	call(t, "binlog", "logs", db).succeeds()
	call(t, "binlog", "export", "--rows", db, "items", newPath(t, "export")).succeeds()
	call(t, "binlog", "clone", newPath(t, "local.db"), db).succeeds()
}
