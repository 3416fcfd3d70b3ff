package httpguard

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync"
	"time"
)

// ErrNeedsToken is about an address that other machines can reach.
var ErrNeedsToken = errors.New("any address but loopback needs a token")

// CheckAddress refuses an address that is not HOST:PORT, and any host but loopback without a token.
func CheckAddress(address, token string) error {
	host, _, err := net.SplitHostPort(address)
	switch {
	case err != nil:
		return fmt.Errorf("want HOST:PORT, such as 127.0.0.1:7420, not %q", address)
	case token == "" && !isLoopback(host):
		return fmt.Errorf("other machines could read everything at %s: %w", address, ErrNeedsToken)
	}
	return nil
}

// Serve answers requests until ctx ends, and returns once none is running. The handler checks the
// token; without one, Serve answers only requests that name a loopback host. logger may be nil.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler, token string, logger *slog.Logger) error {
	if token == "" {
		handler = loopbackOnly(handler)
	}
	var connections sync.WaitGroup
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				connections.Add(1)
			case http.StateClosed, http.StateHijacked:
				connections.Done()
			}
		},
	}
	if logger != nil {
		server.ErrorLog = slog.NewLogLogger(logger.Handler(), slog.LevelError)
	}
	// Closing fails only for a listener that is broken, which Serve reports.
	release := context.AfterFunc(ctx, func() { _ = listener.Close() })
	defer release()
	err := server.Serve(listener)
	_ = server.Close()
	connections.Wait()
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// loopbackOnly keeps a web page from reading the data through a name that it points at loopback.
func loopbackOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isLoopback((&url.URL{Host: r.Host}).Hostname()) {
			next.ServeHTTP(w, r)
		} else if Admit(w, r, "") {
			http.Error(w, "a server without a token answers only to a loopback address", http.StatusForbidden)
		}
	})
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}
