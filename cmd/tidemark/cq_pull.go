package main

import (
	"cmp"
	"context"
	"flag"
	"strconv"

	"github.com/tidemark/tidemark/cmd/tidemark/internal/stores"
	"github.com/tidemark/tidemark/cq"
)

type pullFlags struct {
	set    *flag.FlagSet
	offset int64
	time   timeFlag
	limit  int
	tags   []int64
}

func cqPullCommand() command {
	return command{
		name:    "cq pull",
		args:    "DB TOPIC QUEUE",
		summary: "print a queue's entries from an offset or a time",
		details: "With neither --offset nor --time, it starts at the oldest live entry.",
		example: "tidemark cq pull --offset 100 --limit 5 index.db orders 0\n" +
			"tidemark cq pull --time 2026-01-31T08:00:00Z --tag TagA index.db orders 0",
		json: true,
		setup: func(flags *flag.FlagSet) action {
			f := &pullFlags{set: flags}
			flags.Int64Var(&f.offset, "offset", 0, "start at offset `N`")
			flags.Var(&f.time, "time", "start at the first entry stored at or after `TIME`")
			flags.IntVar(&f.limit, "limit", 32, "print at most `N` entries; negative means all")
			flags.Func("tag", "print only entries with the hash of `TAG`; may be repeated", func(tag string) error {
				f.tags = append(f.tags, cq.TagsCode(tag))
				return nil
			})
			return f.run
		},
	}
}

func (f *pullFlags) run(ctx context.Context, c *console, args []string) error {
	if isSet(f.set, "offset") && isSet(f.set, "time") {
		return usagef("give --offset or --time, not both")
	}
	topic, err := unescape(args[1])
	if err != nil {
		return err
	}
	id, err := strconv.ParseInt(args[2], 10, 32)
	if err != nil {
		return usagef("QUEUE must be a queue's number, not %q", args[2])
	}
	queue := cq.Queue{Topic: string(topic), ID: int32(id)}
	return withQueues(c, args[0], readOnly, func(store *cq.Store) error {
		offset, err := f.start(store, queue)
		if err != nil {
			return err
		}
		return f.pull(ctx, c, store, queue, offset)
	})
}

func (f *pullFlags) start(store *cq.Store, queue cq.Queue) (int64, error) {
	switch err := checkQueue(store, queue, stores.Queues); {
	case err != nil:
		return 0, err
	case isSet(f.set, "offset"):
		return f.offset, nil
	case isSet(f.set, "time"):
		return store.SeekTime(queue, f.time.UnixMilli(), cq.Lower)
	}
	first, _, err := store.Bounds(queue)
	return first, err
}

func (f *pullFlags) pull(ctx context.Context, c *console, store *cq.Store, queue cq.Queue, offset int64) error {
	const step = 1024
	printer := entryPrinter{console: c}
	for left := f.limit; left != 0; {
		opts := &cq.PullOptions{Tags: f.tags, Limit: step}
		if left > 0 {
			opts.Limit = min(left, step)
		}
		entries, next, err := store.PullTags(nil, queue, offset, opts)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if next == offset {
			break
		}
		for _, entry := range entries {
			if err := printer.print(queue, entry); err != nil {
				return err
			}
		}
		left -= len(entries)
		offset = next
	}
	if !printer.headed && !c.json {
		c.notef("No entries; the next offset is %d.", offset)
	}
	return nil
}
