//go:build go1.25

package httpguard_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark/tidemark/internal/httpguard"
)

// A pipeListener connects in memory, so that the tests can run on a fake clock.
type pipeListener struct {
	accepted chan net.Conn
	closed   chan struct{}
	once     sync.Once
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.accepted:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *pipeListener) Addr() net.Addr { return &net.UnixAddr{} }

func (l *pipeListener) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	l.accepted <- server
	return client, nil
}

// serve runs a handler until stop is called, or the test ends.
func serve(t *testing.T, handler http.HandlerFunc) (listener *pipeListener, stop func()) {
	listener = &pipeListener{accepted: make(chan net.Conn), closed: make(chan struct{})}
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- httpguard.Serve(ctx, listener, handler, "token", nil) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return listener, stop
}

func (l *pipeListener) client() httpguard.Client {
	return httpguard.Client{HTTP: &http.Client{Transport: &http.Transport{DialContext: l.dial}}, BaseURL: "http://localhost", Token: "token"}
}

func TestAClientThatStallsInItsRequestIsDropped(t *testing.T) {
	const head = "POST / HTTP/1.1\r\nHost: localhost\r\n"
	for request, answer := range map[string]string{
		head: "",
		head + "Authorization: Bearer token\r\nContent-Length: 9\r\n\r\n1-":             "408",
		head + "Authorization: Bearer token\r\nTransfer-Encoding: chunked\r\n\r\n9\r\n": "408",
		head + "Content-Length: 9\r\n\r\n1-":                                            "401",
	} {
		synctest.Test(t, func(t *testing.T) {
			listener, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
				if httpguard.Admit(w, r, "token") {
					httpguard.ReadBody(w, r)
				}
			})
			conn, _ := listener.dial(t.Context(), "", "")
			defer conn.Close()
			_ = conn.SetDeadline(time.Now().Add(2 * time.Minute))
			_, _ = io.WriteString(conn, request)
			if got, err := io.ReadAll(conn); err != nil || !strings.Contains(string(got), answer) {
				t.Errorf("%q got %q and %v, want %s and the end", request, got, err, answer)
			}
		})
	}
}

func TestOnlyASilentServerIsGivenUpOn(t *testing.T) {
	const slow, frozen = httpguard.DefaultPatience - time.Second, time.Hour
	for _, c := range []struct {
		pauses []time.Duration // before each byte
		want   error
	}{
		{[]time.Duration{slow, slow, slow, slow, slow, slow}, nil},
		{[]time.Duration{frozen}, os.ErrDeadlineExceeded},
		{[]time.Duration{0, frozen}, os.ErrDeadlineExceeded},
	} {
		synctest.Test(t, func(t *testing.T) {
			listener, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
				httpguard.Admit(w, r, "token")
				httpguard.ReadBody(w, r)
				for _, pause := range c.pauses {
					select {
					case <-time.After(pause):
					case <-r.Context().Done():
						httpguard.Abort(r)
					}
					fmt.Fprint(httpguard.NewResponse(w, func() {}), "x")
					w.(http.Flusher).Flush()
				}
			})
			body, err := listener.client().Do(t.Context(), httpguard.Call{Method: http.MethodPost, Body: []byte("1-2")})
			if err == nil {
				defer body.Close()
				time.Sleep(httpguard.DefaultPatience + time.Second) // A busy reader is not the server's fault.
				_, err = io.ReadAll(body)
			}
			if !errors.Is(err, c.want) || httpguard.IsOutage(err) != (c.want != nil) {
				t.Errorf("pauses of %v gave %v, want %v", c.pauses, err, c.want)
			}
		})
	}
}

func TestServeReturnsOnlyOnceNoRequestRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		finished := make(chan struct{}, 1)
		listener, stop := serve(t, func(_ http.ResponseWriter, r *http.Request) {
			<-r.Context().Done()
			time.Sleep(time.Second)
			finished <- struct{}{}
		})
		go func() { _, _ = listener.client().Do(t.Context(), httpguard.Call{Method: http.MethodGet}) }()
		synctest.Wait()
		stop()
		if len(finished) == 0 {
			t.Error("a request outlived Serve")
			<-finished
		}
	})
}
