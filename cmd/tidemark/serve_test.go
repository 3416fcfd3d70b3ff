package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/binlog"
)

// fetch makes a request of a server that the test started, and returns its status and body.
func fetch(t *testing.T, method, url string) string {
	t.Helper()
	request, err := http.NewRequest(method, url, nil)
	must(t, err)
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	return fmt.Sprint(response.StatusCode, " ", string(body))
}

func TestARemoteCursorHoldsRetentionBackUntilItIsDropped(t *testing.T) {
	skipInShort(t)
	t.Parallel()
	db := tableFixture(t, 1)
	const cursor = "/cursor?table=items&cursor=search&next=150"
	reader := serve(t, db)
	wantText(t, fetch(t, http.MethodPut, serving(reader)+cursor), "403", "read-only")
	reader.interrupt().succeeds()
	writer := serve(t, "--cursors", db)
	wantText(t, fetch(t, http.MethodPut, serving(writer)+cursor), "200")
	writer.kill()

	rows := tableContents(t, db)
	retain := func(flags ...string) *process {
		return call(t, append([]string{"binlog", "retain", db, "items"}, flags...)...)
	}
	wantEqual(t, call(t, "binlog", "cursors", "--json", db).succeeds(), `{"log":"items","cursor":"search","next":150,"behind":51}`+"\n")
	wantText(t, retain("--max-versions", "10").exits(exitSuccess, `cursor "search" keeps version 150`).stdout.String(), "[150-200]")
	call(t, "binlog", "drop-cursor", db, "items", "serch").exits(exitFailure, "search")
	call(t, "binlog", "drop-cursor", db, "items", "search").succeeds()
	wantText(t, retain("--max-age", "1.5d").succeeds(), "[191-200]", "36h", "10 versions")
	retain("--max-versions", "0", "--max-bytes", "1GiB").succeeds()
	wantText(t, retain("--json").succeeds(), `"max_age_seconds":129600,"max_bytes":1073741824,"max_versions":0`)
	for _, flag := range []string{"--max-age=-1h", "--max-age=7", "--max-age=999999d", "--max-versions=-1", "--max-bytes=-1"} {
		retain(flag).exits(exitUsage)
	}
	wantEqual(t, tableContents(t, db), rows)
	call(t, "check", db).succeeds()
}

func TestALateReplicaGetsEveryRowFromEachKindOfSource(t *testing.T) {
	skipInShort(t)
	t.Parallel()
	source, fromFiles := tableFixture(t, 190), newPath(t, "replica.db")
	want := tableContents(t, source)
	wantEqual(t, strings.Count(want, "\n"), 2*fixtureVersions)
	for _, from := range []string{source, serving(serve(t, source))} {
		replica := newPath(t, "replica.db")
		wantText(t, call(t, "binlog", "clone", replica, from).succeeds(), "items holds", "users holds")
		wantEqual(t, tableContents(t, replica), want)
		call(t, "check", replica).succeeds()
	}
	for _, name := range []string{"items", "users"} {
		file := newPath(t, "table.export")
		call(t, "binlog", "export", source, name, file+".log").exits(exitSuccess, "see --rows")
		call(t, "binlog", "export", "--rows", source, name, file).succeeds()
		call(t, "binlog", "clone", fromFiles, file).exits(exitUsage, "LOG is missing")
		call(t, "binlog", "clone", fromFiles, name, file).succeeds()
	}
	wantEqual(t, tableContents(t, fromFiles), want)
}

// Rows outlive retention, so a store that is used for its logs alone must not gain any.
func TestAStoreOfLogsStaysOne(t *testing.T) {
	skipInShort(t)
	t.Parallel()
	source, replica := binlogFixture(t, binlog.Range{}), newPath(t, "replica.db")
	url := serving(serve(t, source))
	wantText(t, fetch(t, http.MethodGet, url+"/row?table=orders&key=7"), "200", string(fixtureValue(7)))
	call(t, "binlog", "clone", replica, url).succeeds()
	call(t, "binlog", "retain", "--max-versions", "5", replica, "orders").succeeds()
	call(t, "compact", replica).succeeds()
	call(t, "binlog", "export", "--rows", replica, "orders", newPath(t, "export")).exits(exitFailure, "only logs")
	wantEqual(t, strings.Contains(call(t, "stats", replica).succeeds(), "own/"), false)
}
