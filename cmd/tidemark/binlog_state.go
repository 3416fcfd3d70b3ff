package main

import (
	"context"
	"errors"
	"flag"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/cmd/tidemark/internal/changestream"
)

func binlogStateCommand() command {
	return command{
		name:    "binlog state",
		args:    "DB LOG",
		summary: "print the rows that a log's changes add up to",
		details: `Rows come in the order of their keys or, in a table without one, oldest first. They equal
the source's table if the log starts where the table was empty. They are held in memory.`,
		example: "tidemark binlog state --json changes.db public.items\n" +
			"tidemark binlog state --to 20 changes.db public.items",
		json: true,
		setup: func(flags *flag.FlagSet) action {
			var versions binlog.Range
			flags.Func("to", "show the rows as of this `VERSION`, not the newest", versionSetter(&versions.Last))
			return func(ctx context.Context, c *console, args []string) error {
				return withLog(c, args[0], args[1], func(log *binlog.Log) error {
					return printState(ctx, c, log, versions)
				})
			}
		},
	}
}

func printState(ctx context.Context, c *console, log *binlog.Log, versions binlog.Range) error {
	var table changestream.Table
	progress := c.startProgress("Replaying", 0)
	err := table.Replay(ctx, log, versions)
	progress.stop()
	if err != nil {
		return err
	}
	warnOfGap(c, log, versions)
	if held := log.Versions(); log.Floor() > 1 || len(held) > 0 && held[0].First > 1 {
		c.warnf("the log lacks its first versions, so rows that only they wrote are missing")
	}
	if n := table.Unmatched(); n > 0 {
		c.warnf("%s found no row: it is older than the log, or the stream needed --key",
			plural(n, "update or delete", "updates or deletes"))
	}
	var line []byte
	for key, row := range table.Rows() {
		line = append(appendRow(line[:0], key, row, c.json), '\n')
		if _, err := c.out.Write(line); err != nil || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
	}
	return nil
}

// appendRow shows a row from a change stream as it is, and one of other bytes with its key.
func appendRow(line, key, row []byte, asJSON bool) []byte {
	switch {
	case changestream.IsObject(row):
		return append(line, asSpelled(row)...)
	case asJSON:
		line = appendStoredJSON(append(line, '{'), "key", key)
		return append(appendStoredJSON(append(line, ','), "value", row), '}')
	default:
		return append(line, escape(key)+"\t"+escape(row)...)
	}
}
