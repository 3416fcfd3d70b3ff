package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
)

// serving starts a 'binlog serve', which must have been given --json, and returns its URL.
func serving(p *process) string {
	p.t.Helper()
	line, _, _ := strings.Cut(p.start().prints("\"}\n").stdout.String(), "\n")
	return jsonLines[struct{ URL string }](p.t, line)[0].URL
}

func serve(t *testing.T, args ...string) *process {
	return call(t, append([]string{"binlog", "serve", "--json", "--listen", "127.0.0.1:0"}, args...)...)
}

func TestCloneFillsAGapFromEachKindOfSource(t *testing.T) {
	skipInShort(t)
	t.Parallel()
	source, file := binlogFixture(t, binlog.Range{}), newPath(t, "orders.export")
	want := logContents(t, source, "orders")
	wantText(t, call(t, "binlog", "export", source, "orders", file).succeeds(), "[1-200]")
	server := serve(t, source)
	for _, from := range []string{source, file, serving(server)} {
		replica, fresh := binlogFixture(t, binlog.Range{First: 41, Last: 60}), newPath(t, "fresh.db")
		wantText(t, call(t, "binlog", "logs", replica).succeeds(), "orders", "[1-40] [61-200]", "search=7")
		for _, db := range []string{replica, fresh} {
			wantText(t, call(t, "binlog", "clone", db, "orders", from).succeeds(), "holds versions [1-200]")
			wantEqual(t, logContents(t, db, "orders"), want)
		}
	}
	server.interrupt().succeeds()
}

func TestExportAndCloneRefuseBadCalls(t *testing.T) {
	source, file, replica := binlogFixture(t, binlog.Range{}), newPath(t, "orders.export"), newPath(t, "replica.db")
	call(t, "binlog", "export", source, "order", file).exits(exitFailure, `no log "order"`, "orders")
	call(t, "binlog", "export", source, "orders", filepath.Join(file, "deeper")).exits(exitFailure, "does not exist")
	call(t, "binlog", "clone", replica, "orders", file).exits(exitFailure, "does not exist")
	call(t, "binlog", "export", source, "orders", filepath.Join(source, "000099.sst")).exits(exitUsage, "outside the database")
	call(t, "binlog", "clone", replica, "orders", "host:7420").exits(exitFailure, "starts with http://")
	call(t, "binlog", "clone", replica, "order", source).exits(exitFailure, `no log "order"`)
	call(t, "binlog", "clone", "--follow", replica, "orders", source).exits(exitUsage, "needs the URL")
	call(t, "binlog", "clone", source, "orders", source).exits(exitUsage, "same database")
	call(t, "binlog", "clone", replica, "http://u:pass/word@127.0.0.1:1").exits(exitUsage, "the URL is malformed")
	wantAbsent(t, replica)

	call(t, "binlog", "export", source, "orders", file).succeeds()
	call(t, "binlog", "export", source, "orders", file).exits(exitFailure, "already exists")
	whole, err := os.ReadFile(file)
	must(t, err)
	for _, content := range [][]byte{nil, []byte("this is some other kind of file\n"), whole[:len(whole)/2]} {
		must(t, os.WriteFile(file, content, 0o644))
		call(t, "binlog", "clone", replica, "orders", file).exits(exitFailure, file)
	}
	call(t, "check", replica).succeeds()
}

func TestServeNeedsItsToken(t *testing.T) {
	source, replica, tokenFile := binlogFixture(t, binlog.Range{}), newPath(t, "replica.db"), newPath(t, "token.txt")
	must(t, os.WriteFile(tokenFile, []byte("\uFEFFtest-token\r\n"), 0o600))
	url := serving(serve(t, "--token-file", tokenFile, source))
	clone := func(log, token string) *process {
		return call(t, "binlog", "clone", replica, log, url).withEnv(tokenVariable + "=" + token)
	}
	clone("orders", "").exits(exitFailure, "401")
	clone("orders", "wrong").exits(exitFailure, "401")
	clone("order", "test-token").exits(exitFailure, "order")
	wantEqual(t, call(t, "binlog", "logs", "--json", replica).succeeds(), "")
	clone("orders", "test-token").succeeds()

	must(t, os.WriteFile(tokenFile, []byte("\n"), 0o600))
	serve(t, "--token-file", tokenFile, source).exits(exitFailure, "must hold a token")
}

func TestWithoutATokenOnlyLoopbackIsServed(t *testing.T) {
	// With no database either, nothing would listen even if the check were missing.
	call(t, "binlog", "serve", "--listen", ":0", newPath(t, "absent.db")).exits(exitUsage, tokenVariable)
}

func TestCtrlCStopsAStalledClone(t *testing.T) {
	asked := make(chan struct{})
	source := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		close(asked)
		<-r.Context().Done()
	}))
	t.Cleanup(source.Close)
	replica := newPath(t, "replica.db")
	clone := call(t, "binlog", "clone", replica, "orders", source.URL).start()
	<-asked
	clone.interrupt().exits(exitFailure, "interrupted")
	call(t, "check", replica).succeeds()
}

func writeTransactions(t *testing.T, stream io.Writer, first, last int) {
	for id := first; id <= last; id++ {
		_, err := fmt.Fprintf(stream, `{"action":"B","lsn":"0/%[1]X","nextlsn":"0/%[2]X"}
{"action":"I","schema":"s","table":"t","columns":[{"name":"id","value":%[1]d},{"name":"text","value":"%01000[1]d"}],"pk":[{"name":"id"}]}
{"action":"C","lsn":"0/%[1]X","nextlsn":"0/%[2]X"}
`, id, id+1)
		must(t, err)
	}
}

func TestAReplicaFollowsASourceThatWritesAndCompacts(t *testing.T) {
	skipInShort(t)
	t.Parallel()
	const rounds, perRound = 8, 100
	source, replica := newPath(t, "source.db"), newPath(t, "replica.db")
	server := serve(t, "--load", "-", "--memory", "2KiB", source)
	stream, err := server.cmd.StdinPipe()
	must(t, err)
	url := serving(server)
	writeTransactions(t, stream, 1, perRound)
	follow := func() *process {
		return call(t, "binlog", "clone", "--follow", "--interval", "10ms", replica, "s.t", url).start()
	}
	server.eventually(func() bool { return call(t, "binlog", "clone", replica, "s.t", url).ended() == exitSuccess })
	follower := follow()
	for round := 1; round < rounds; round++ {
		writeTransactions(t, stream, round*perRound+1, (round+1)*perRound)
		if round == rounds/2 {
			follower.kill()
			follower = follow()
		}
		follower.prints(fmt.Sprintf("[1-%d]", (round+1)*perRound))
	}
	server.interrupt().succeeds()
	follower.prints("lost the source").interrupt().succeeds()

	want := logContents(t, source, "s.t")
	wantEqual(t, strings.Count(want, "\n"), rounds*perRound)
	wantEqual(t, logContents(t, replica, "s.t"), want)
	call(t, "check", replica).succeeds()

	store, err := binlog.Open(source, &binlog.Options{Engine: lsm.Options{ReadOnly: true}})
	must(t, err)
	defer store.Close()
	log, err := store.Lookup("s.t")
	must(t, err)
	if oldest := log.Rowsets()[0]; oldest.Level == 0 {
		t.Errorf("the source never compacted: its oldest rowset is %+v", oldest)
	}
}
