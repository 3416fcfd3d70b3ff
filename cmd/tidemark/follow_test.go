package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/binlog/clonehttp"
	"github.com/tidemark/tidemark/table"
	"github.com/tidemark/tidemark/table/tablehttp"
)

func TestFollowOutlastsAProxyWhoseSourceIsDown(t *testing.T) {
	t.Parallel() // It mostly waits.
	store, err := binlog.Open(t.TempDir(), nil)
	must(t, err)
	defer store.Close()
	log, err := store.Log("orders")
	must(t, err)
	const brokenBody, frozenHead, frozenBody = 0, 1, 2
	answers := []int{
		http.StatusBadGateway, http.StatusNotFound, http.StatusOK, frozenHead, frozenBody, http.StatusServiceUnavailable,
		http.StatusGatewayTimeout, http.StatusTooManyRequests, brokenBody, http.StatusOK, http.StatusUnauthorized,
	}
	var asked atomic.Int32
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !r.URL.Query().Has("log") { // As a server of package clonehttp answers.
			http.NotFound(w, r)
			return
		}
		switch status := answers[asked.Add(1)-1]; status {
		case http.StatusOK:
			if _, err := log.Append(binlog.Commit{}); err != nil {
				t.Error(err)
			}
			clonehttp.Handler(store, "").ServeHTTP(w, r)
		case brokenBody:
			w.Header().Set("Content-Length", "100")
		case frozenHead, frozenBody:
			_, _ = io.Copy(io.Discard, r.Body)
			if status == frozenBody {
				w.(http.Flusher).Flush()
			}
			<-r.Context().Done()
		default:
			w.WriteHeader(status)
		}
	}))
	defer proxy.Close()
	follower := call(t, "binlog", "clone", "--follow", "--interval", "1ms", "--timeout", "2s", newPath(t, "replica.db"), "orders", proxy.URL)
	follower.exits(exitFailure, "cannot reach the source yet", "502", "not at the source", "lost the source", "sent nothing for 2s", "401")
	wantText(t, follower.stdout.String(), "[1-2]")
}

func TestFollowWaitsForItsSourceAndTakesTablesAsTheyCome(t *testing.T) {
	skipInShort(t)
	t.Parallel()
	source, err := table.Open(t.TempDir(), nil)
	must(t, err)
	defer source.Close()
	var isUp atomic.Bool
	handler := tablehttp.Handler(source, "")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isUp.Load() {
			panic(http.ErrAbortHandler)
		}
		handler.ServeHTTP(w, r)
	}))
	defer server.Close()
	all, one := newPath(t, "all.db"), newPath(t, "one.db")
	followAll := call(t, "binlog", "clone", "--follow", "--interval", "10ms", all, server.URL).start().prints("cannot reach")
	followOne := call(t, "binlog", "clone", "--follow", "--interval", "10ms", one, "b", server.URL).start().prints("cannot reach")
	isUp.Store(true)
	followOne.prints(`no log "b"`)
	for _, name := range []string{"a", "b", "a"} {
		rows, err := source.Table(name)
		must(t, err)
		version, err := rows.Write([]table.Write{{Key: fmt.Append(nil, rows.Log().Next()), Value: []byte(name)}})
		must(t, err)
		followAll.prints(fmt.Sprintf("%s holds versions [1-%d]", name, version))
	}
	followOne.prints("[1-1]").interrupt().succeeds()
	followAll.interrupt().succeeds()
	wantEqual(t, tableContents(t, all), "a \"1\" \"a\"\na \"2\" \"a\"\nb \"1\" \"b\"\n")
	wantEqual(t, tableContents(t, one), "b \"1\" \"b\"\n")
	call(t, "binlog", "clone", "--follow", one, "http://").exits(exitFailure, "no host")
}
