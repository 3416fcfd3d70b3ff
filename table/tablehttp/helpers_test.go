package tablehttp_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/table"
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

func wantEqual[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got  %.600s\nwant %.600s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func openTable(t testing.TB, engine lsm.Options, name string) (*table.Store, *table.Table) {
	t.Helper()
	store, err := table.Open("db", &table.Options{Binlog: binlog.Options{Engine: engine}})
	wantIs(t, err, nil)
	t.Cleanup(func() { _ = store.Close() }) // Some tests close it.
	opened, err := store.Table(name)
	wantIs(t, err, nil)
	return store, opened
}

func inMemory() lsm.Options { return lsm.Options{FS: vfs.NewMem()} }

// put writes one version of keys and values.
func put(t testing.TB, to *table.Table, pairs ...string) {
	t.Helper()
	var writes []table.Write
	for i := 0; i < len(pairs); i += 2 {
		writes = append(writes, table.Write{Key: []byte(pairs[i]), Value: []byte(pairs[i+1])})
	}
	_, err := to.Write(writes)
	wantIs(t, err, nil)
}

func rowsOf(t testing.TB, of *table.Table) map[string]string {
	t.Helper()
	snapshot, err := of.Snapshot()
	wantIs(t, err, nil)
	defer snapshot.Close()
	rows := map[string]string{}
	for row, err := range snapshot.Rows(nil, nil) {
		wantIs(t, err, nil)
		rows[string(row.Key)] = string(row.Value)
	}
	return rows
}

// ask gives a handler a request such as "GET /tables", with the token.
func ask(handler http.Handler, line string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, newRequest(line))
	return response
}

func newRequest(line string) *http.Request {
	method, target, _ := strings.Cut(line, " ")
	request := httptest.NewRequest(method, target, nil)
	request.Header.Set("Authorization", "Bearer "+token)
	return request
}

// A line is any line of a snapshot or of changes, whose keys and values are text.
type line struct {
	Op, Key, Value, Before, After string
	Version, Next                 uint64
	End                           bool
}

// page returns the lines of an answer that must succeed, and the version that its last line says is next.
func page(t testing.TB, response *httptest.ResponseRecorder) (lines []line, next uint64) {
	t.Helper()
	if response.Code != http.StatusOK {
		t.Fatalf("got %d %s", response.Code, response.Body)
	}
	for decoder := json.NewDecoder(response.Body); ; {
		var l line
		wantIs(t, decoder.Decode(&l), nil)
		if l.End {
			wantIs(t, decoder.Decode(&line{}), io.EOF)
			return lines, l.Next
		}
		lines = append(lines, l)
	}
}
