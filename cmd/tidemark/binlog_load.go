package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"time"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/cmd/tidemark/internal/changestream"
	"github.com/tidemark/tidemark/table"
)

func binlogLoadCommand() command {
	return command{
		name:    "binlog load",
		args:    "DB FILE",
		summary: "store a wal2json or Debezium change stream, one log per table",
		details: `FILE has one JSON event to a line: wal2json's format 2, or Debezium's with or without its
schema. - is standard input. Logs are named schema.table. Transactions that a log already
holds are skipped, so a load that was cut off can be run again.`,
		example: "tidemark binlog load changes.db wal2json.jsonl\n" +
			"tidemark binlog load --key id --key shop.lines=order,line changes.db debezium.jsonl",
		json: true,
		setup: func(flags *flag.FlagSet) action {
			keys, memory := keysFlag(flags), memoryFlag(flags)
			return func(ctx context.Context, c *console, args []string) error {
				in, err := openInput(ctx, args[1]) // First, so that a mistyped name creates no database.
				if err != nil {
					return err
				}
				defer in.close()
				return withTables(c, args[0], create.withMemory(memory), func(store *table.Store) error {
					return loadStream(ctx, c, store, in, *keys)
				})
			}
		},
	}
}

func keysFlag(flags *flag.FlagSet) *changestream.Keys {
	keys := new(changestream.Keys)
	flags.Var(keys, "key", "the key's `COLUMNS` where the stream names none: a,b or, for one table, schema.table=a,b")
	return keys
}

// loadStream stores a stream, syncs, and prints what each log took, also if the stream ends badly.
func loadStream(ctx context.Context, c *console, store *table.Store, in *input, keys changestream.Keys) error {
	progress := c.startProgress("Loading", in.size)
	stopSyncing := syncEvery(time.Second, store.Binlog())
	opts := changestream.Options{Keys: keys, Live: in.size == 0, Warn: func(message string) { c.warnf("%s", message) }}
	summaries, err := changestream.Load(ctx, store, io.TeeReader(in, progress), opts)
	stopSyncing()
	progress.stop()
	if err != nil {
		err = fmt.Errorf("%s: %w", in.name, err)
	}
	if syncErr := store.Binlog().Sync(); syncErr != nil {
		return joinNew(err, syncErr)
	}
	if err == nil && len(summaries) == 0 {
		c.warnf("%s holds no changes", in.name)
	}
	return errors.Join(err, printLoaded(c, summaries))
}

// syncEvery bounds what a power cut takes from a live stream, whose sender will not repeat it.
func syncEvery(interval time.Duration, store *binlog.Store) (stop func()) {
	stopping := make(chan struct{})
	go func() {
		for {
			select {
			case <-time.After(interval):
				_ = store.Sync() // After a failure the next append and the last sync fail too.
			case <-stopping:
				return
			}
		}
	}()
	return func() { stopping <- struct{}{} }
}

func printLoaded(c *console, summaries []changestream.Summary) error {
	if len(summaries) == 0 {
		return nil
	}
	list := c.startList([]string{"LOG", "COMMITS", "ROWS", "ALREADY HELD"}, 1, 2, 3)
	for _, s := range summaries {
		list.add(s, escape(s.Log), formatCount(s.Commits), formatCount(s.Rows), formatCount(s.Repeats))
	}
	return list.finish()
}
