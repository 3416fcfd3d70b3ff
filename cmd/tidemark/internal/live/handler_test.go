package live_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidemark/tidemark/cmd/tidemark/internal/live"
	"github.com/tidemark/tidemark/internal/httpguard"
)

// fileStore stands for a database: a moment of it is the content of one file.
type fileStore struct {
	path    string
	open    atomic.Int32
	polling chan struct{}
	release chan struct{}
}

func (s *fileStore) openMoment() (http.Handler, func() error, error) {
	content, err := os.ReadFile(s.path)
	if err != nil {
		return nil, nil, err
	}
	s.open.Add(1)
	var closed atomic.Bool
	answer := func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/poll" {
			waiting, cancel := httpguard.LongPoll(r.Context(), time.Hour)
			defer cancel()
			s.polling <- struct{}{}
			<-waiting.Done()
			<-s.release
		}
		fmt.Fprint(w, string(content), " ", closed.Load())
	}
	return http.HandlerFunc(answer), func() error {
		closed.Store(true)
		s.open.Add(-1)
		return nil
	}, nil
}

func TestRequestsKeepTheirMomentWhileNewOnesGetTheNewest(t *testing.T) {
	dir := t.TempDir()
	store := &fileStore{path: filepath.Join(dir, "data"), polling: make(chan struct{}), release: make(chan struct{})}
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	must(os.WriteFile(store.path, []byte("old"), 0o666))
	warned := make(chan string, 10)
	handler, err := live.NewHandler(dir, store.openMoment, func(format string, args ...any) { warned <- fmt.Sprintf(format, args...) })
	must(err)
	ask := func(path string) string {
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, path, nil))
		return response.Body.String()
	}
	polled := make(chan string)
	go func() { polled <- ask("/poll") }()
	<-store.polling

	must(os.Remove(store.path))
	if warning := <-warned; !strings.Contains(warning, "earlier state") || ask("/") != "old false" {
		t.Errorf("a failed open warned %q, and left %q", warning, ask("/"))
	}
	must(os.WriteFile(store.path, []byte("new"), 0o666))
	for ask("/") != "new false" {
		time.Sleep(10 * time.Millisecond)
	}
	close(store.release)
	if got := <-polled; got != "old false" {
		t.Errorf("the request that was running got %q", got)
	}
	must(handler.Close())
	if open := store.open.Load(); open != 0 {
		t.Errorf("%d moments are still open", open)
	}
}
