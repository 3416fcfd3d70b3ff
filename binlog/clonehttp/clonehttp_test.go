package clonehttp_test

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/binlog/clonehttp"
	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

const token = "test-token"

var ctx = context.Background()

func wantIs(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

// openLog returns a log with the given versions, each one row of rowBytes that do not compress.
func openLog(t testing.TB, disk vfs.FS, name string, rowBytes int, versions ...uint64) (*binlog.Store, *binlog.Log) {
	t.Helper()
	store, err := binlog.Open("db", &binlog.Options{Engine: lsm.Options{FS: disk}})
	wantIs(t, err, nil)
	t.Cleanup(func() { _ = store.Close() }) // Some tests close it.
	log, err := store.Log(name)
	wantIs(t, err, nil)
	for _, version := range versions {
		row := binlog.Row{Op: binlog.Insert, After: make([]byte, rowBytes)}
		_, _ = rand.NewChaCha8([32]byte{byte(version)}).Read(row.After)
		_, err := log.Append(binlog.Commit{Version: version, Rows: []binlog.Row{row}})
		wantIs(t, errors.Join(err, store.Flush()), nil)
	}
	return store, log
}

func serve(t testing.TB, handler http.Handler) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func rows(t *testing.T, log *binlog.Log) (rows []string) {
	t.Helper()
	for c, err := range log.Read(binlog.Range{}, binlog.Detail) {
		wantIs(t, err, nil)
		rows = append(rows, string(c.After))
	}
	return rows
}

func TestCloneOverTLSFetchesOnlyWhatIsMissing(t *testing.T) {
	const rowBytes = 300_000
	for _, name := range []string{"shop.orders", "../a b&log=c%2F#\r\n\xff"} {
		store, source := openLog(t, vfs.NewMem(), name, rowBytes, 1, 2, 3, 4, 5)
		wantIs(t, source.MarkDeleted(1, 0), nil)
		mux := http.NewServeMux()
		mux.Handle("/internal/clone", clonehttp.Handler(store, token))
		server := httptest.NewTLSServer(mux)
		defer server.Close()

		_, target := openLog(t, vfs.NewMem(), "other", rowBytes, 1, 3, 4)
		stats, err := target.Clone(ctx, clonehttp.Source(server.Client(), server.URL+"/internal/clone?shard=1", name, token))
		wantIs(t, err, nil)
		if got := rows(t, target); len(got) != 4 || !slices.Equal(got, rows(t, source)) || stats.BytesCopied/rowBytes != 2 {
			t.Errorf("the clone gave %+v, and left %d rows in %v", stats, len(got), target.Versions())
		}
	}
}

func TestEachRequestGetsItsStatus(t *testing.T) {
	store, _ := openLog(t, vfs.NewMem(), "t", 10, 1)
	const bearer = "Bearer " + token
	for _, c := range []struct {
		method, log, authorization, body string
		want                             int
	}{
		{"GET", "t", bearer, "", 200},
		{"POST", "t", "bearer " + token, "3-4\r\n\n1-1", 200},
		{"GET", "t", "", "", 401},
		{"GET", "t", token, "", 401},
		{"GET", "t", "Basic " + token, "", 401},
		{"GET", "t", bearer + "x", "", 401},
		{"GET", "t", bearer[:len(bearer)-1], "", 401},
		{"GET", "unknown", "Bearer wrong", "", 401},
		{"GET", "unknown", bearer, "", 404},
		{"GET", "", bearer, "", 404},
		{"DELETE", "t", bearer, "", 405},
		{"POST", "t", bearer, "1-2\n3", 400},
		{"POST", "t", bearer, "1-18446744073709551616", 400},
		{"POST", "t", bearer, strings.Repeat("1", 1<<20), 400},
		{"POST", "t", bearer, strings.Repeat(strings.Repeat(" ", 9999)+"1-2\n", 1700), 413},
	} {
		request, response := httptest.NewRequest(c.method, "/?log="+c.log, strings.NewReader(c.body)), httptest.NewRecorder()
		request.Header.Set("Authorization", c.authorization)
		clonehttp.Handler(store, token).ServeHTTP(response, request)
		if hasData := strings.Contains(response.Body.String(), "tidemkEX"); response.Code != c.want || hasData != (c.want == 200) {
			t.Errorf("%s %q with %q and body %.20q: got %d %.60q, want %d", c.method, c.log, c.authorization, c.body, response.Code, response.Body, c.want)
		}
	}
	if logs := store.Logs(); len(logs) != 1 {
		t.Errorf("the store now has the logs %q", logs)
	}
}

func TestSourceNamesTheCauseOfARefusal(t *testing.T) {
	store, _ := openLog(t, vfs.NewMem(), "t", 10, 1)
	_, target := openLog(t, vfs.NewMem(), "t", 10)
	guarded, open := serve(t, clonehttp.Handler(store, token)), serve(t, clonehttp.Handler(store, ""))
	website := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>Welcome!</html>") }))
	clone := func(server *httptest.Server, log, token string) error {
		_, err := target.Clone(ctx, clonehttp.Source(nil, server.URL, log, token))
		return err
	}
	wantIs(t, clone(guarded, "t", ""), fs.ErrPermission)
	wantIs(t, clone(guarded, "t", "wrong"), fs.ErrPermission)
	wantIs(t, clone(guarded, "unknown", token), lsm.ErrNotFound)
	wantIs(t, clone(website, "t", ""), lsm.ErrCorrupt)
	wantIs(t, clone(open, "t", ""), nil)
	wantIs(t, store.Close(), nil)
	if err := clone(guarded, "t", token); err == nil || !strings.Contains(err.Error(), "503") {
		t.Errorf("a closed store gave %v", err)
	}
}

func TestAFailingSourceBreaksTheResponse(t *testing.T) {
	disk := faultfs.New(vfs.NewMem())
	store, _ := openLog(t, disk, "t", 100_000, 1, 2)
	server := serve(t, clonehttp.Handler(store, ""))
	disk.FailNth(4, faultfs.Fault{Err: io.ErrNoProgress, Kinds: []faultfs.Kind{faultfs.Read}}, faultfs.ForGood) // Opening an sstable takes two.
	response, err := server.Client().Get(server.URL + "?log=t")
	wantIs(t, err, nil)
	defer response.Body.Close()
	_, err = io.ReadAll(response.Body)
	wantIs(t, err, io.ErrUnexpectedEOF)
}

func TestAVanishedClientReleasesItsSnapshot(t *testing.T) {
	store, _ := openLog(t, vfs.NewMem(), "t", 8<<20, 1, 2, 3, 4) // More than the sockets hold.
	server := serve(t, clonehttp.Handler(store, token))
	stream, err := clonehttp.Source(server.Client(), server.URL, "t", token).Export(ctx, nil)
	wantIs(t, err, nil)
	if snapshots := store.Metrics().Snapshots; snapshots != 1 {
		t.Fatalf("an export in progress holds %d snapshots", snapshots)
	}
	wantIs(t, stream.Close(), nil)
	for deadline := time.Now().Add(20 * time.Second); store.Metrics().Snapshots > 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the snapshot is still held")
		}
	}
}

func TestARedirectedCloneFetchesOnlyWhatIsMissing(t *testing.T) {
	const rowBytes = 10_000
	store, _ := openLog(t, vfs.NewMem(), "t", rowBytes, 1, 2, 3)
	mux := http.NewServeMux()
	mux.Handle("/clone", clonehttp.Handler(store, token))
	mux.Handle("/301", http.RedirectHandler("/clone?log=t", http.StatusMovedPermanently))
	mux.Handle("/302", http.RedirectHandler("/307", http.StatusFound))
	mux.Handle("/307", http.RedirectHandler("/clone?log=t", http.StatusTemporaryRedirect))
	mux.Handle("/loop", http.RedirectHandler("/loop", http.StatusFound))
	server := serve(t, mux)
	clone := func(client *http.Client, path string) (binlog.CloneStats, error) {
		_, target := openLog(t, vfs.NewMem(), "t", rowBytes, 1, 3)
		return target.Clone(ctx, clonehttp.Source(client, server.URL+path, "t", token))
	}
	for _, path := range []string{"/301", "/302", "/307"} {
		if stats, err := clone(nil, path); err != nil || stats.BytesCopied/rowBytes != 1 {
			t.Errorf("through %s, the clone gave %+v and %v", path, stats, err)
		}
	}
	if _, err := clone(nil, "/loop"); err == nil || !strings.Contains(err.Error(), "10 redirects") {
		t.Errorf("a loop gave %v", err)
	}
	forbidden := errors.New("no redirects")
	_, err := clone(&http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return forbidden }}, "/301")
	wantIs(t, err, forbidden)
}
