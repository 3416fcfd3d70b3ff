package main

import (
	"context"
	"errors"
	"flag"
	"net"
	"net/http"

	"github.com/tidemark/tidemark/cmd/tidemark/internal/changestream"
	"github.com/tidemark/tidemark/cmd/tidemark/internal/live"
	"github.com/tidemark/tidemark/cmd/tidemark/internal/stores"
	"github.com/tidemark/tidemark/internal/httpguard"
	"github.com/tidemark/tidemark/table"
	"github.com/tidemark/tidemark/table/tablehttp"
)

type serveFlags struct {
	listen  string
	token   func() (string, error)
	cursors bool
	load    string
	keys    *changestream.Keys
	memory  *sizeFlag
}

func binlogServeCommand() command {
	return command{
		name:    "binlog serve",
		args:    "DB",
		summary: "serve rows, changes and clones over HTTP, until Ctrl-C",
		details: `An address other than loopback needs a token, from $` + tokenVariable + ` or --token-file.
The connection is not encrypted. With --load, the tables take a change stream while they are
served, as in 'binlog load'. With neither that nor --cursors the database is only read, so
another process may be writing it.`,
		example: "tidemark binlog serve changes.db\n" +
			"tidemark binlog serve --token-file token.txt --load changes.jsonl changes.db",
		json: true,
		setup: func(flags *flag.FlagSet) action {
			f := &serveFlags{token: tokenFlag(flags), keys: keysFlag(flags), memory: memoryFlag(flags)}
			flags.StringVar(&f.listen, "listen", "127.0.0.1:7420", "listen on `HOST:PORT`; port 0 picks a free one")
			flags.StringVar(&f.load, "load", "", "store the change stream in `FILE` meanwhile; - is standard input")
			flags.BoolVar(&f.cursors, "cursors", false, "open the database for writing, to keep consumers' cursors; --load does too")
			return f.run
		},
	}
}

func (f *serveFlags) run(ctx context.Context, c *console, args []string) error {
	token, err := f.token()
	if err != nil {
		return err
	}
	if err := httpguard.CheckAddress(f.listen, token); errors.Is(err, httpguard.ErrNeedsToken) {
		return usagef("%v; set $%s or --token-file", err, tokenVariable)
	} else if err != nil {
		return usagef("--listen: %v", err)
	}
	if f.load == "" && !f.cursors {
		return f.serveReadOnly(ctx, c, args[0], token)
	}
	mode := readWrite
	var stream *input
	if f.load != "" {
		mode = create
		stream, err = openInput(ctx, f.load)
		if err != nil {
			return err
		}
		defer stream.close()
	}
	return withTables(c, args[0], mode.withMemory(f.memory), func(store *table.Store) error {
		return f.serve(ctx, c, tablehttp.Handler(store, token), token, func(ctx context.Context) error {
			if stream == nil {
				return nil
			}
			return errors.Join(loadStream(ctx, c, store, stream, *f.keys), c.flush())
		})
	})
}

func (f *serveFlags) serveReadOnly(ctx context.Context, c *console, dir, token string) error {
	handler, err := live.NewHandler(dir, func() (http.Handler, func() error, error) {
		store, err := openStore(c, dir, stores.Logs, readOnly, stores.OpenTables)
		if err != nil {
			return nil, nil, err
		}
		return tablehttp.Handler(store.Tables, token), store.Close, nil
	}, c.warnf)
	if err != nil {
		return err
	}
	err = f.serve(ctx, c, handler, token, func(context.Context) error { return nil })
	return errors.Join(err, handler.Close())
}

// serve runs a server until Ctrl-C, or until the work that it does meanwhile fails.
func (f *serveFlags) serve(ctx context.Context, c *console, handler http.Handler, token string, meanwhile func(context.Context) error) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", f.listen)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	served := make(chan error, 1)
	go func() {
		served <- httpguard.Serve(ctx, listener, handler, token, c.logger())
		stop()
	}()
	address := "http://" + listener.Addr().String()
	err = errors.Join(c.result(map[string]string{"url": address}, "Serving at %s\n", address), c.flush())
	if err == nil {
		err = meanwhile(ctx)
	}
	if err == nil || errors.Is(err, context.Canceled) {
		return <-served
	}
	stop()
	return errors.Join(err, <-served)
}
