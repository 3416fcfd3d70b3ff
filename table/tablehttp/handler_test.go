package tablehttp_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/table"
	"github.com/tidemark/tidemark/table/tablehttp"
	"github.com/tidemark/tidemark/vfs"
)

func TestEachRequestGetsItsAnswer(t *testing.T) {
	store, items := openTable(t, inMemory(), "t")
	put(t, items, "a", "0")
	put(t, items, "a", `{"n": 1}`, "b\xff", "")
	put(t, items, "c", "two\nlines")
	wantIs(t, items.Log().Expire(2), nil)
	handler := tablehttp.Handler(store, token)
	for _, c := range []struct {
		request string
		status  int
		body    string
	}{
		{"PUT /cursor?table=t&cursor=c&next=0", 200, `{"next":2}`},
		{"PUT /cursor?table=t&cursor=c&next=3", 200, `{"next":3}`},
		{"PUT /cursor?table=t&cursor=c&next=1", 410, "expired"},
		{"PUT /cursor?table=t&cursor=c&next=5", 409, "past the log's next"},
		{"PUT /cursor?table=t&cursor=c", 400, "next is missing"},
		{"GET /cursor?table=t&cursor=c", 200, `{"next":3}`},
		{"GET /any/prefix/tables", 200, `{"table":"t","floor":2,"version":3,"cursors":{"c":3}}`},
		{"GET /changes?table=t&cursor=c", 200, `"op":"insert","key":"c","before":null,"after":"two\nlines"}` + "\n" + `{"end":true,"next":4}`},
		{"DELETE /cursor?table=t&cursor=c", 200, ""},
		{"GET /changes?table=t&cursor=c", 404, `cursor "c"`},

		{"GET /row?table=t&key=a", 200, `{"version":3,"key":"a","value":{"n": 1}}`},
		{"GET /row?table=t&key=b%FF", 200, `{"version":3,"key_base64":"Yv8=","value":""}`},
		{"GET /row?table=t&key=z", 404, `row "z"`},
		{"GET /row?table=u&key=a", 404, `"u"`},
		{"GET /row?table=t", 400, "key is missing"},
		{"GET /row?table=t&key=%zz", 400, "bad query"},

		{"GET /snapshot?table=t&lower=c", 200, `{"key":"c","value":"two\nlines"}` + "\n" + `{"end":true,"next":4}`},
		{"GET /snapshot?table=t&version=1&upper=b", 200, `{"key":"a","value":"0"}` + "\n" + `{"end":true,"next":2}`},
		{"GET /snapshot?table=t&version=9", 409, ""},

		{"GET /changes?table=t&from=0&limit=1", 200, `"key_base64":"Yv8=","before":null,"after":""}` + "\n" + `{"end":true,"next":3}`},
		{"GET /changes?table=t&from=4", 200, `{"end":true,"next":4}`},
		{"GET /changes?table=t&from=1", 410, "snapshot"},
		{"GET /changes?table=t&from=5&wait=1m", 409, "next is 4"},
		{"GET /changes?table=t", 400, "from or cursor"},
		{"GET /changes?table=t&from=-1", 400, "whole number"},
		{"GET /changes?table=t&from=2&limit=0", 400, "at least 1"},
		{"GET /changes?table=t&from=2&wait=30", 400, "30s"},

		{"GET /clone?table=t", 200, "tidemkTB"},
		{"GET /tables?log=t", 200, "tidemkEX"},
		{"POST /row?table=t&key=a", 405, "use GET"},
		{"GET /", 404, "/changes"},
	} {
		for _, authorization := range []string{"", "Bearer wrong"} {
			request, refused := newRequest(c.request), httptest.NewRecorder()
			request.Header.Set("Authorization", authorization)
			handler.ServeHTTP(refused, request)
			wantEqual(t, fmt.Sprint(c.request, refused.Code, refused.Body), fmt.Sprint(c.request, 401, " the token is wrong or missing\n"))
		}
		if got := ask(handler, c.request); got.Code != c.status || !strings.Contains(got.Body.String(), c.body) {
			t.Errorf("%s: got %d %.300q, want %d %q", c.request, got.Code, got.Body, c.status, c.body)
		}
	}
	wantEqual(t, fmt.Sprint(store.Tables()), "[t]")
	wantEqual(t, store.Binlog().Metrics().Snapshots, 0)
}

// A consumer that takes a cursor, a snapshot and then pages of changes ends with the table's rows,
// although writes go on and retention keeps a single version.
func TestAConsumerOverHTTPMissesNothing(t *testing.T) {
	store, items := openTable(t, inMemory(), "t")
	wantIs(t, items.Log().SetRetention(binlog.Retention{MaxVersions: 1}), nil)
	random := rand.New(rand.NewPCG(1, 1))
	churn := func() {
		for range 5 {
			writes := make([]table.Write, random.IntN(6))
			for i := range writes {
				writes[i] = table.Write{Key: fmt.Append(nil, random.IntN(30)), Delete: true}
				if random.IntN(4) > 0 {
					writes[i] = table.Write{Key: writes[i].Key, Value: fmt.Append(nil, random.Int())}
				}
			}
			_, err := items.Write(writes)
			wantIs(t, err, nil)
		}
		wantIs(t, items.Log().Compact(ctx), nil)
	}
	handler, mirror := tablehttp.Handler(store, token), map[string]string{}
	churn()
	wantEqual(t, ask(handler, "PUT /cursor?table=t&cursor=c&next=0").Code, 200)
	rows, next := page(t, ask(handler, "GET /snapshot?table=t"))
	for _, row := range rows {
		mirror[row.Key] = row.Value
	}
	for round := range 120 { // Each gets at least one of the 100 versions.
		if round < 20 {
			churn()
		}
		wantEqual(t, ask(handler, fmt.Sprint("PUT /cursor?table=t&cursor=c&next=", next)).Code, 200)
		var changes []line
		changes, next = page(t, ask(handler, "GET /changes?table=t&cursor=c&limit=3"))
		for _, change := range changes {
			wantEqual(t, change.Before, mirror[change.Key])
			mirror[change.Key] = change.After
			if change.Op == "delete" {
				delete(mirror, change.Key)
			}
		}
	}
	wantEqual(t, next, items.Log().Next())
	wantEqual(t, fmt.Sprint(mirror), fmt.Sprint(rowsOf(t, items)))
	wantIs(t, items.Log().Compact(ctx), nil)
	wantEqual(t, items.Log().Floor(), next-1)
}

func TestWhatIsServedSurvivesAPowerCut(t *testing.T) {
	for request, want := range map[string]string{
		"GET /changes?table=t&from=1":         "2 map[old:1]",
		"GET /snapshot?table=t":               "2 map[old:1]",
		"PUT /cursor?table=t&cursor=c&next=2": "2 map[c:2 old:1]",
		"DELETE /cursor?table=t&cursor=old":   "2 map[]",
	} {
		for seed := range uint64(8) {
			disk := vfs.NewMem()
			store, items := openTable(t, lsm.Options{FS: disk}, "t")
			wantIs(t, errors.Join(items.Log().SetCursor("old", 1), store.Binlog().Sync()), nil)
			put(t, items, "a", "1")
			wantEqual(t, ask(tablehttp.Handler(store, token), request).Code, 200)
			_, survivor := openTable(t, lsm.Options{FS: disk.Crash(seed)}, "t")
			wantEqual(t, fmt.Sprint(request, survivor.Log().Next(), survivor.Log().Cursors()), request+want)
		}
	}
}

func TestAPageIsLimitedInBytes(t *testing.T) {
	store, items := openTable(t, inMemory(), "t")
	for i := range 5 {
		put(t, items, fmt.Sprint(i), strings.Repeat("x", 6<<20))
	}
	_, next := page(t, ask(tablehttp.Handler(store, token), "GET /changes?table=t&from=1"))
	wantEqual(t, next, 4)
}

func TestATableHasALimitedNumberOfCursors(t *testing.T) {
	store, items := openTable(t, inMemory(), "t")
	for i := range 1000 {
		wantIs(t, items.Log().SetCursor(fmt.Sprint(i), 0), nil)
	}
	handler := tablehttp.Handler(store, token)
	wantEqual(t, ask(handler, "PUT /cursor?table=t&cursor=new&next=0").Code, 413)
	wantEqual(t, ask(handler, "PUT /cursor?table=t&cursor=7&next=1").Code, 200)
}

func TestAFailingDiskBreaksTheAnswer(t *testing.T) {
	disk := faultfs.New(vfs.NewMem())
	store, items := openTable(t, lsm.Options{FS: disk, CacheBytes: 1}, "t")
	random := rand.New(rand.NewPCG(1, 1))
	for i := range 200 {
		var value []byte
		for range 1000 {
			value = fmt.Appendf(value, "%x", random.Uint64())
		}
		put(t, items, fmt.Sprint(i), string(value))
	}
	wantIs(t, store.Binlog().Flush(), nil)
	failAtFirstWrite := func(w http.ResponseWriter, r *http.Request) {
		tablehttp.Handler(store, "").ServeHTTP(onWrite{w, func() {
			disk.FailNth(1, faultfs.Fault{Err: io.ErrNoProgress, Kinds: []faultfs.Kind{faultfs.Read}}, faultfs.ForGood)
		}}, r)
	}
	server := httptest.NewServer(http.HandlerFunc(failAtFirstWrite))
	defer server.Close()
	response, err := server.Client().Get(server.URL + "/snapshot?table=t")
	wantIs(t, err, nil)
	defer response.Body.Close()
	_, err = io.ReadAll(response.Body)
	wantIs(t, err, io.ErrUnexpectedEOF)
}

// onWrite calls a function before each write.
type onWrite struct {
	http.ResponseWriter
	call func()
}

func (w onWrite) Write(data []byte) (int, error) {
	w.call()
	return w.ResponseWriter.Write(data)
}

func TestALateReplicaGetsEveryRowOverHTTP(t *testing.T) {
	const name = "../a b&log=c%2F#\r\n\xff"
	store, source := openTable(t, inMemory(), name)
	for i := range 50 {
		put(t, source, fmt.Sprint(i), "old")
	}
	wantIs(t, source.Log().Expire(48), nil)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	wantIs(t, err, nil)
	serving, stop := context.WithCancel(ctx)
	defer stop()
	served := make(chan error, 1)
	go func() { served <- tablehttp.Serve(serving, listener, store, token, nil) }()
	url := "http://" + listener.Addr().String()

	listings, err := tablehttp.Tables(ctx, nil, url, token)
	wantIs(t, err, nil)
	wantEqual(t, fmt.Sprint(listings), fmt.Sprint([]tablehttp.Listing{{Name: name, Floor: 48, Version: 50}}))
	_, replica := openTable(t, inMemory(), "replica")
	_, err = replica.Clone(ctx, tablehttp.Source(nil, url, name, "wrong"))
	wantIs(t, err, fs.ErrPermission)
	_, err = replica.Clone(ctx, tablehttp.Source(nil, url, "other", token))
	wantIs(t, err, lsm.ErrNotFound)
	for _, value := range []string{"from a snapshot", "from the log"} {
		put(t, source, "7", value)
		var heard binlog.Progress
		stats, err := replica.Clone(binlog.WithProgress(ctx, func(p binlog.Progress) { heard = p }), tablehttp.Source(nil, url, name, token))
		wantIs(t, err, nil)
		wantEqual(t, fmt.Sprint(rowsOf(t, replica)), fmt.Sprint(rowsOf(t, source)))
		if heard.CloneStats != stats || stats.BytesCopied == 0 {
			t.Errorf("the clone gave %+v, and its last progress was %+v", stats, heard)
		}
	}
	stop()
	wantIs(t, <-served, nil)
}

// No request panics, or is taken for the server's fault.
func FuzzRequest(f *testing.F) {
	store, items := openTable(f, inMemory(), "t")
	put(f, items, "a", "1")
	handler := tablehttp.Handler(store, "")
	f.Add("GET", "changes", "table=t&from=18446744073709551615&limit=1", []byte{})
	f.Add("GET", "snapshot", "table=t&version=18446744073709551615&lower=b&upper=a", []byte{})
	f.Add("GET", "snapshot", "table=t&lower=b&upper=a", []byte{})
	f.Add("GET", "row", "table=t&key="+strings.Repeat("k", 1<<17), []byte{})
	f.Add("POST", "clone", "table=t", []byte("no request"))
	f.Add("POST", "", "log=t", []byte("1-0\n"))
	f.Add("PUT", "cursor", "table=t&cursor=c&next=2", []byte{})
	f.Add("DELETE", "cursor", "table=t&cursor=c", []byte{})
	f.Fuzz(func(t *testing.T, method, path, query string, body []byte) {
		brief, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		request, response := httptest.NewRequestWithContext(brief, http.MethodGet, "/", bytes.NewReader(body)), httptest.NewRecorder()
		request.Method = method
		request.URL = &url.URL{Path: "/" + path, RawQuery: query}
		handler.ServeHTTP(response, request)
		if response.Code == http.StatusInternalServerError && brief.Err() == nil {
			t.Errorf("got 500 %s", response.Body)
		}
	})
}
