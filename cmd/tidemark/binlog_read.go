package main

import (
	"context"
	"errors"
	"flag"
	"slices"
	"strconv"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/cmd/tidemark/internal/changestream"
	"github.com/tidemark/tidemark/internal/jsonline"
)

type readFlags struct {
	mode     binlog.Mode
	versions binlog.Range
	since    timeFlag
}

func binlogReadCommand() command {
	return command{
		name:    "binlog read",
		args:    "DB LOG",
		summary: "print a log's changes",
		details: `The mode detail gives every change, append-only the inserts, and min-delta one net change
for each key. A range that includes an expired or missing version is an error.`,
		example: "tidemark binlog read changes.db public.items\n" +
			"tidemark binlog read --json --mode min-delta --from 10 --to 20 changes.db public.items",
		json: true,
		setup: func(flags *flag.FlagSet) action {
			f := new(readFlags)
			flags.Func("mode", "read in this `MODE`: detail (the default), min-delta or append-only", f.setMode)
			flags.Func("from", "start at this `VERSION`, not the oldest", versionSetter(&f.versions.First))
			flags.Func("to", "end with this `VERSION`, not the newest", versionSetter(&f.versions.Last))
			flags.Var(&f.since, "since", "start at the first commit at or after this `TIME`")
			return f.run
		},
	}
}

func (f *readFlags) setMode(text string) error {
	for _, mode := range []binlog.Mode{binlog.Detail, binlog.MinDelta, binlog.AppendOnly} {
		if text == mode.String() {
			f.mode = mode
			return nil
		}
	}
	return errors.New("want detail, min-delta or append-only")
}

func versionSetter(version *uint64) func(string) error {
	return func(text string) (err error) {
		*version, err = strconv.ParseUint(text, 10, 64)
		if err != nil {
			return errors.New("want a version, which is a whole number from 1")
		}
		return nil
	}
}

func (f *readFlags) run(ctx context.Context, c *console, args []string) error {
	switch {
	case f.versions.First != 0 && !f.since.IsZero():
		return usagef("give --from or --since, not both")
	case f.versions.Last != 0 && f.versions.Last < f.versions.First:
		return usagef("--to %d is below --from %d", f.versions.Last, f.versions.First)
	}
	return withLog(c, args[0], args[1], func(log *binlog.Log) (err error) {
		if !f.since.IsZero() {
			f.versions.First, err = log.VersionAt(f.since.Time)
			if err != nil {
				return err
			}
			warnOfLateStart(c, log, f.versions.First)
			if f.versions.Last != 0 && f.versions.Last < f.versions.First {
				return nil
			}
		}
		warnOfGap(c, log, f.versions)
		return printChanges(ctx, c, log, f.versions, f.mode)
	})
}

// warnOfLateStart warns if the log lacks the version before first, which may also be later than --since.
func warnOfLateStart(c *console, log *binlog.Log, first uint64) {
	before := first - 1
	if before > 0 && !slices.ContainsFunc(log.Versions(), func(r binlog.Range) bool { return r.First <= before && before <= r.Last }) {
		c.warnf("starting at version %d; the log lacks the one before, so changes since that time may be missing", first)
	}
}

// warnOfGap tells when a read with no set end stops short of the newest version.
func warnOfGap(c *console, log *binlog.Log, versions binlog.Range) {
	held := log.Versions()
	for i := 0; versions.Last == 0 && i < len(held)-1; i++ {
		if versions.First <= held[i].Last {
			c.warnf("stopping at version %d, since the log lacks %v", held[i].Last,
				binlog.Range{First: held[i].Last + 1, Last: held[i+1].First - 1})
			return
		}
	}
}

func printChanges(ctx context.Context, c *console, log *binlog.Log, versions binlog.Range, mode binlog.Mode) error {
	var line []byte
	encoder := newEncoder()
	for change, err := range log.Read(versions, mode) {
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		if c.json {
			line = encoder.AppendChange(line[:0], jsonline.Change{
				Version: change.Version, Index: change.Index, Time: change.Time, Op: change.Op.String(),
				Key: change.Key, Before: change.Before, After: change.After,
			})
		} else {
			line = appendChangeText(line[:0], change, encoder)
		}
		if _, err := c.out.Write(line); err != nil {
			return err
		}
	}
	return nil
}

func newEncoder() *jsonline.Encoder { return &jsonline.Encoder{IsObject: changestream.IsObject} }

func appendChangeText(line []byte, change binlog.Change, encoder *jsonline.Encoder) []byte {
	line = strconv.AppendUint(line, change.Version, 10)
	line = strconv.AppendUint(append(line, '.'), uint64(change.Index), 10)
	line = encoder.AppendTime(append(line, "  "...), change.Time)
	line = append(append(line, "  "...), change.Op.String()...)
	line = appendStoredText(line, "  key ", change.Key)
	line = appendStoredText(line, "  before ", change.Before)
	line = appendStoredText(line, "  after ", change.After)
	return append(line, '\n')
}

func appendStoredText(line []byte, label string, stored []byte) []byte {
	switch {
	case stored == nil:
		return line
	case changestream.IsObject(stored):
		return append(append(line, label...), jsonline.AsSpelled(stored)...)
	default:
		return append(append(line, label...), escape(stored)...)
	}
}
