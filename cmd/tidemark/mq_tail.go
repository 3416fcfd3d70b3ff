package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"slices"
	"strconv"
	"time"

	"github.com/tidemark/tidemark/cmd/tidemark/internal/live"
	"github.com/tidemark/tidemark/cmd/tidemark/internal/messages"
	"github.com/tidemark/tidemark/cmd/tidemark/internal/stores"
	"github.com/tidemark/tidemark/mq"
)

type tailFlags struct {
	set    *flag.FlagSet
	id     *int32
	tail   messages.Tail
	follow bool
}

func mqTailCommand() command {
	return command{
		name:    "mq tail",
		args:    "DB TOPIC",
		summary: "print a queue's messages, one body to a line",
		details: "It starts at the oldest message unless a flag says otherwise, and moves no group's position.\n" +
			"Bytes that are not printable are shown as \\xNN; --json gives every field exactly.",
		example: "tidemark mq tail --last 10 --follow messages.db orders",
		json:    true,
		setup: func(flags *flag.FlagSet) action {
			f := &tailFlags{set: flags, id: queueFlag(flags)}
			flags.Func("offset", "start at offset `N`", countSetter(func(n int64) { f.tail.Start = messages.AtOffset(n) }))
			flags.Func("last", "start `N` messages before the end", countSetter(func(n int64) { f.tail.Start = messages.BeforeEnd(n) }))
			flags.Func("group", "start at the position of `GROUP`", func(arg string) error {
				group, err := unescape(arg)
				f.tail.Start = messages.AtGroup(string(group))
				return err
			})
			flags.Func("tag", "print only messages with `TAG`; may be repeated", func(tag string) error {
				f.tail.Tags = append(f.tail.Tags, tag)
				return nil
			})
			flags.Int64Var(&f.tail.Left, "limit", -1, "print at most `N` messages; negative means all")
			flags.BoolVar(&f.follow, "follow", false, "wait for more, until Ctrl-C")
			return f.run
		},
	}
}

func countSetter(set func(int64)) func(string) error {
	return func(text string) error {
		n, err := strconv.ParseUint(text, 10, 63)
		if err != nil {
			return errors.New("want a whole number")
		}
		set(int64(n))
		return nil
	}
}

func (f *tailFlags) run(ctx context.Context, c *console, args []string) error {
	starts := slices.DeleteFunc([]string{"offset", "last", "group"}, func(name string) bool { return !isSet(f.set, name) })
	if len(starts) > 1 {
		return usagef("give --%s or --%s, not both", starts[0], starts[1])
	}
	topic, err := unescape(args[1])
	if err != nil {
		return err
	}
	f.tail.Queue = mq.Queue{Topic: string(topic), ID: *f.id}
	for {
		watch := live.StartWatch(args[0])
		var opening time.Duration
		started := time.Now()
		err := withMessages(c, args[0], readOnly, func(store *mq.Store) error {
			opening = time.Since(started)
			if err := checkQueue(store, f.tail.Queue, stores.Messages); err != nil && !f.follow {
				return err
			}
			return f.tail.Advance(ctx, store, func(m mq.Message) error { return printMessage(c, m) })
		})
		err = cmp.Or(err, c.flush())
		if err == nil && f.follow && f.tail.Left != 0 {
			err = watch.Wait(ctx, opening)
		}
		if f.follow && ctx.Err() != nil {
			return nil
		} else if err != nil || !f.follow || f.tail.Left == 0 {
			return err
		}
	}
}

func printMessage(c *console, m mq.Message) error {
	if !c.json {
		return c.printf("%s\n", escapeUnprintable(string(m.Body)))
	}
	return c.printJSON(struct {
		queueJSON
		Offset     int64  `json:"offset"`
		Time       string `json:"time"`
		Tag        string `json:"tag"`
		TagBase64  []byte `json:"tag_base64,omitempty"`
		Key        string `json:"key"`
		KeyBase64  []byte `json:"key_base64,omitempty"`
		Body       string `json:"body"`
		BodyBase64 []byte `json:"body_base64,omitempty"`
	}{
		describeQueue(m.Queue), m.Offset, formatTime(m.Time), m.Tag, unlessText(m.Tag),
		string(m.Key), unlessText(m.Key), string(m.Body), unlessText(m.Body),
	})
}
