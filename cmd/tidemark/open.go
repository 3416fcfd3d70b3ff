package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/cmd/tidemark/internal/stores"
	"github.com/tidemark/tidemark/cq"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/mq"
	"github.com/tidemark/tidemark/table"
	"github.com/tidemark/tidemark/vfs"
)

// An access says how a command opens a database.
type access struct {
	write, create bool
	memoryBytes   int64
	fs            vfs.FS // nil for the real one
}

var (
	readOnly  = access{}
	readWrite = access{write: true}
	create    = access{write: true, create: true}
)

func memoryFlag(flags *flag.FlagSet) *sizeFlag {
	size := new(sizeFlag)
	flags.Var(size, "memory", "keep up to `SIZE` of recent writes in memory, such as 64MiB")
	return size
}

func (a access) withMemory(size *sizeFlag) access {
	a.memoryBytes = int64(*size)
	return a
}

// until makes copying stop when ctx ends.
func (a access) until(ctx context.Context) access {
	a.fs = interruptibleFS{ctx: ctx}
	return a
}

// options makes every reader peek: it then works beside a writer, and keeps none from starting.
func (a access) options(c *console) lsm.Options {
	options := lsm.Options{MemtableBytes: a.memoryBytes, FS: a.fs, Logger: c.logger()}
	if !a.write {
		options.ReadOnly, options.Peek = true, true
		options.MaxOpenFiles = -1 // A file that is held open stays readable after the writer deletes it.
	}
	return options
}

// logger shows the engine's errors, such as a compaction that it keeps retrying on a full disk.
func (c *console) logger() *slog.Logger {
	lines := writerFunc(func(line []byte) (int, error) {
		c.warnf("%s", strings.TrimSpace(string(line)))
		return len(line), nil
	})
	withoutHeading := func(_ []string, attr slog.Attr) slog.Attr {
		if attr.Key == slog.TimeKey || attr.Key == slog.LevelKey {
			return slog.Attr{}
		}
		return attr
	}
	return slog.New(slog.NewTextHandler(lines, &slog.HandlerOptions{Level: slog.LevelError, ReplaceAttr: withoutHeading}))
}

// openStore opens the database in dir, which must be of the given kind. Every command opens its databases here.
func openStore[S stores.Database](c *console, dir string, want *stores.Kind, mode access, open stores.Opener[S]) (store S, err error) {
	folder, err := identifyAs(dir, want, mode)
	if err != nil {
		return store, err
	}
	engine, err := folder.Complete(mode.options(c))
	if err != nil {
		return store, err
	}
	store, err = open(folder, engine)
	return store, explainOpenError(dir, err)
}

// withStore opens a database for the length of use.
func withStore[S stores.Database](c *console, dir string, want *stores.Kind, mode access, open stores.Opener[S], use func(S) error) error {
	store, err := openStore(c, dir, want, mode, open)
	if err != nil {
		return err
	}
	err = use(store)
	if mode.write {
		err = joinNew(err, store.Flush()) // Without a flush, every later command would replay the WAL.
	}
	return suggestSalvage(joinNew(err, store.Close()))
}

// joinNew adds a later error unless it repeats the first, as every call does after a failed write.
func joinNew(first, later error) error {
	if first != nil && later != nil && strings.Contains(first.Error(), later.Error()) {
		return first
	}
	return errors.Join(first, later)
}

func withQueues(c *console, dir string, mode access, use func(*cq.Store) error) error {
	return withStore(c, dir, stores.Queues, mode, stores.OpenQueues, use)
}

func withMessages(c *console, dir string, mode access, use func(*mq.Store) error) error {
	return withStore(c, dir, stores.Messages, mode, stores.OpenMessages, use)
}

func withLogStore(c *console, dir string, mode access, use func(*stores.LogStore) error) error {
	return withStore(c, dir, stores.Logs, mode, stores.OpenLogs, use)
}

func withBinlog(c *console, dir string, mode access, use func(*binlog.Store) error) error {
	return withLogStore(c, dir, mode, func(s *stores.LogStore) error { return use(s.Store) })
}

func withTables(c *console, dir string, mode access, use func(*table.Store) error) error {
	return withStore(c, dir, stores.Logs, mode, stores.OpenTables, func(s *stores.LogStore) error { return use(s.Tables) })
}

func withPlain(c *console, dir string, mode access, use func(*lsm.DB) error) error {
	return withStore(c, dir, stores.Plain, mode, stores.OpenPlain, func(db stores.PlainDB) error { return use(db.DB) })
}

// withAnyKind opens a database as the kind that it is.
func withAnyKind(c *console, dir string, mode access, use func(*stores.Kind, stores.Database) error) error {
	folder, err := identify(dir)
	if err != nil {
		return err
	}
	return withStore(c, dir, folder.Kind, mode, folder.Kind.Open, func(db stores.Database) error { return use(folder.Kind, db) })
}

// withLog opens a log that exists, for reading. name is an argument, with escapes.
func withLog(c *console, dir, name string, use func(*binlog.Log) error) error {
	return withBinlog(c, dir, readOnly, func(store *binlog.Store) error {
		log, err := existingLog(store, name)
		if err != nil {
			return err
		}
		return use(log)
	})
}

func existingLog(store *binlog.Store, arg string) (*binlog.Log, error) {
	name, err := existingName(arg, "log", store.Logs())
	if err != nil {
		return nil, err
	}
	return store.Lookup(name)
}

// existingName reads an argument that must be one of names, which are of things called noun.
func existingName(arg, noun string, names []string) (string, error) {
	name, err := unescape(arg)
	if err != nil || slices.Contains(names, string(name)) {
		return string(name), err
	}
	return "", fmt.Errorf("there is no %s \"%s\"; the database has %s", noun, escape(name), listNames(names))
}

func listNames(names []string) string {
	const most = 10
	if len(names) == 0 {
		return "none"
	}
	list := escape(strings.Join(names[:min(len(names), most)], ", "))
	if len(names) > most {
		list += fmt.Sprintf(" and %d more", len(names)-most)
	}
	return list
}
