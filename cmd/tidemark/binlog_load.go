package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/cmd/tidemark/internal/changestream"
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
				return withBinlog(c, args[0], create.withMemory(memory), func(store *binlog.Store) error {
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
func loadStream(ctx context.Context, c *console, store *binlog.Store, in *input, keys changestream.Keys) error {
	progress := c.startProgress("Loading", in.size)
	stopSyncing := syncEvery(time.Second, store)
	summaries, err := changestream.Load(ctx, store, io.TeeReader(in, progress), keys)
	stopSyncing()
	progress.stop()
	if err != nil {
		err = fmt.Errorf("%s: %w", in.name, err)
	}
	if syncErr := store.Sync(); syncErr != nil {
		return joinNew(err, syncErr)
	}
	for _, s := range summaries {
		if s.KeyUnknown {
			c.warnf("the stream names no key for %s, so its rows are stored without one; see --key", s.Log)
		}
	}
	if slices.ContainsFunc(summaries, func(s changestream.Summary) bool { return s.Guessed }) {
		c.warnf("the stream gives no positions, so transactions were skipped because they look like ones already held; " +
			"turn on wal2json's include-lsn")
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
	rows := [][]string{{"LOG", "COMMITS", "ROWS", "ALREADY HELD"}}
	for _, s := range summaries {
		rows = append(rows, []string{escape(s.Log), formatCount(s.Commits), formatCount(s.Rows), formatCount(s.Repeats)})
		if !c.json {
			continue
		}
		err := c.printJSON(struct {
			Log         string `json:"log"`
			Commits     int64  `json:"commits"`
			Rows        int64  `json:"rows"`
			AlreadyHeld int64  `json:"already_held"`
		}{s.Log, s.Commits, s.Rows, s.Repeats})
		if err != nil {
			return err
		}
	}
	if c.json || len(summaries) == 0 {
		return nil
	}
	return c.printf("%s", alignColumns(rows, 1, 2, 3))
}
