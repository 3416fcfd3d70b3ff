//go:build go1.25

package tablehttp_test

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark/tidemark/table/tablehttp"
)

func TestALongPollEndsWithAChangeOrItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, items := openTable(t, inMemory(), "t")
		handler, started := tablehttp.Handler(store, token), time.Now()
		changes, next := page(t, ask(handler, "GET /changes?table=t&from=1&wait=24h"))
		wantEqual(t, fmt.Sprint(len(changes), next, time.Since(started)), "0 1 1m0s")

		time.AfterFunc(5*time.Second, func() { put(t, items, "a", "1") })
		changes, next = page(t, ask(handler, "GET /changes?table=t&from=1&wait=30s"))
		wantEqual(t, fmt.Sprint(len(changes), next, time.Since(started)), "1 2 1m5s")

		time.AfterFunc(time.Second, func() { _ = store.Close() })
		wantEqual(t, ask(handler, "GET /changes?table=t&from=2&wait=30s").Code, 503)
	})
}

func TestOnlySoManyRequestsRunAtOnce(t *testing.T) {
	for request, limit := range map[string]int{"GET /snapshot?table=t": 32, "GET /clone?table=t": 32, "GET /changes?table=t&from=2&wait=1s": 1024} {
		synctest.Test(t, func(t *testing.T) {
			store, items := openTable(t, inMemory(), "t")
			put(t, items, "a", strings.Repeat("x", 100_000))
			handler := tablehttp.Handler(store, token)
			var running sync.WaitGroup
			for range limit {
				running.Go(func() {
					handler.ServeHTTP(onWrite{httptest.NewRecorder(), func() { time.Sleep(time.Second) }}, newRequest(request))
				})
				synctest.Wait()
			}
			wantEqual(t, ask(handler, request).Code, 503)
			running.Wait()
			wantEqual(t, ask(handler, request).Code, 200)
		})
	}
}
