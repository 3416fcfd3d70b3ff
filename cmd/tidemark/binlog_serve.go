package main

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/binlog/clonehttp"
	"github.com/tidemark/tidemark/cmd/tidemark/internal/changestream"
)

type serveFlags struct {
	listen string
	token  func() (string, error)
	load   string
	keys   *changestream.Keys
	memory *sizeFlag

	stream *input // what --load names, once it is open
}

func binlogServeCommand() command {
	return command{
		name:    "binlog serve",
		args:    "DB",
		summary: "let replicas clone the logs over HTTP, until Ctrl-C",
		details: `An address other than loopback needs a token, from $` + tokenVariable + ` or --token-file.
The connection is not encrypted. With --load, the logs take a change stream while they are
served, as in 'binlog load'; without it the database is only read.`,
		example: "tidemark binlog serve changes.db\n" +
			"tidemark binlog serve --token-file token.txt --load changes.jsonl changes.db",
		json: true,
		setup: func(flags *flag.FlagSet) action {
			f := &serveFlags{token: tokenFlag(flags), keys: keysFlag(flags), memory: memoryFlag(flags)}
			flags.StringVar(&f.listen, "listen", "127.0.0.1:7420", "listen on `HOST:PORT`; port 0 picks a free one")
			flags.StringVar(&f.load, "load", "", "store the change stream in `FILE` meanwhile; - is standard input")
			return f.run
		},
	}
}

func (f *serveFlags) run(ctx context.Context, c *console, args []string) error {
	host, _, err := net.SplitHostPort(f.listen)
	if err != nil {
		return usagef("--listen wants HOST:PORT, such as 127.0.0.1:7420, not %q", f.listen)
	}
	token, err := f.token()
	if err != nil {
		return err
	}
	if token == "" && !isLoopback(host) {
		return usagef("other machines could read every log at %s; set $%s or --token-file", f.listen, tokenVariable)
	}
	if f.load == "" {
		return f.serve(ctx, c, args[0], readOnly, token)
	}
	if f.stream, err = openInput(ctx, f.load); err != nil {
		return err
	}
	defer f.stream.close()
	return f.serve(ctx, c, args[0], create.withMemory(f.memory), token)
}

func (f *serveFlags) serve(ctx context.Context, c *console, dir string, mode access, token string) error {
	return withBinlog(c, dir, mode, func(store *binlog.Store) error {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", f.listen)
		if err != nil {
			return err
		}
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		server := newCloneServer(c, store, token)
		served := make(chan error, 1)
		go func() {
			served <- server.Serve(listener)
			stop()
		}()
		if err = f.whileServing(ctx, c, store, "http://"+listener.Addr().String()); errors.Is(err, context.Canceled) {
			err = nil
		}
		err = errors.Join(err, server.Close())
		if serveErr := <-served; !errors.Is(serveErr, http.ErrServerClosed) {
			return serveErr
		}
		return err
	})
}

func (f *serveFlags) whileServing(ctx context.Context, c *console, store *binlog.Store, address string) error {
	result := struct {
		URL string `json:"url"`
	}{address}
	if err := errors.Join(c.result(result, "Serving at %s\n", address), c.flush()); err != nil {
		return err
	}
	if f.stream != nil {
		if err := errors.Join(loadStream(ctx, c, store, f.stream, *f.keys), c.flush()); err != nil {
			return err
		}
	}
	<-ctx.Done()
	return nil
}

func newCloneServer(c *console, store *binlog.Store, token string) *http.Server {
	handler := clonehttp.Handler(store, token)
	if token == "" {
		handler = loopbackOnly(handler)
	}
	return &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(c.logger().Handler(), slog.LevelError),
	}
}

// loopbackOnly keeps a web page from reading the logs through a name that it points at loopback.
func loopbackOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isLoopback((&url.URL{Host: r.Host}).Hostname()) {
			http.Error(w, "a server without a token answers only to a loopback address", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}
