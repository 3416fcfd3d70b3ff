package main

import (
	"context"
	"flag"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/cmd/tidemark/internal/changestream"
	"github.com/tidemark/tidemark/internal/jsonline"
	"github.com/tidemark/tidemark/table"
)

func binlogStateCommand() command {
	return command{
		name:    "binlog state",
		args:    "DB LOG",
		summary: "print the rows that a log's changes add up to",
		details: `Rows come in the order of their keys or, in a table without one, oldest first. They equal
the source's table if the log starts where the table was empty.`,
		example: "tidemark binlog state --json changes.db public.items\n" +
			"tidemark binlog state --to 20 changes.db public.items",
		json: true,
		setup: func(flags *flag.FlagSet) action {
			var version uint64
			flags.Func("to", "show the rows as of this `VERSION`, not the newest", versionSetter(&version))
			return func(ctx context.Context, c *console, args []string) error {
				return withTables(c, args[0], readOnly, func(store *table.Store) error {
					return printState(ctx, c, store, args[1], version)
				})
			}
		},
	}
}

func printState(ctx context.Context, c *console, store *table.Store, arg string, version uint64) error {
	name, err := existingName(arg, "log", store.Tables())
	if err != nil {
		return err
	}
	from, err := store.Lookup(name)
	if err != nil {
		return err
	}
	warnOfGap(c, from.Log(), binlog.Range{Last: version})
	var line []byte
	status, err := changestream.VisitRows(ctx, from, version, func(key, row []byte) error {
		line = append(appendRow(line[:0], key, row, c.json), '\n')
		_, err := c.out.Write(line)
		return err
	})
	if status.Incomplete {
		c.warnf("the log lacks its first versions, so rows that only they wrote are missing")
	}
	if status.Unmatched > 0 {
		c.warnf("%s found no row: it is older than the log, or the stream needed --key",
			plural(int64(status.Unmatched), "update or delete", "updates or deletes"))
	}
	return err
}

// appendRow shows a row from a change stream as it is, and one of other bytes with its key.
func appendRow(line, key, row []byte, asJSON bool) []byte {
	switch {
	case changestream.IsObject(row):
		return append(line, jsonline.AsSpelled(row)...)
	case asJSON:
		encoder := newEncoder()
		line = encoder.AppendMember(append(line, '{'), "key", key)
		return append(encoder.AppendMember(append(line, ','), "value", row), '}')
	default:
		return append(line, escape(key)+"\t"+escape(row)...)
	}
}
