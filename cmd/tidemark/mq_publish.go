package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/tidemark/tidemark/cmd/tidemark/internal/messages"
	"github.com/tidemark/tidemark/mq"
)

func mqPublishCommand() command {
	return command{
		name:    "mq publish",
		args:    "DB TOPIC [FILE]",
		summary: "publish each line of a file, or of standard input, as a message",
		details: "DB is made if absent. Lines are stored and synced as they arrive, without their line breaks.",
		example: "tidemark mq publish --tag created messages.db orders orders.jsonl",
		json:    true,
		setup: func(flags *flag.FlagSet) action {
			id, memory := queueFlag(flags), memoryFlag(flags)
			tag := flags.String("tag", "", "give each message this `TAG`")
			var delay durationFlag
			flags.Var(&delay, "delay", "deliver each message after `DURATION`")
			return func(ctx context.Context, c *console, args []string) error {
				topic, err := unescape(args[1])
				if err != nil {
					return err
				}
				if len(topic) == 0 || len(topic) > mq.MaxNameBytes {
					return fmt.Errorf("the topic has %d bytes, and must have 1 to %d", len(topic), mq.MaxNameBytes)
				}
				in, err := openInput(ctx, append(args, "-")[2]) // First, so that a mistyped name creates no database.
				if err != nil {
					return err
				}
				defer in.close()
				like := mq.Message{Queue: mq.Queue{Topic: string(topic), ID: *id}, Tag: *tag}
				return withMessages(c, args[0], create.withMemory(memory), func(store *mq.Store) error {
					return publishLines(c, store, in, like, time.Duration(delay))
				})
			}
		},
	}
}

func queueFlag(flags *flag.FlagSet) *int32 {
	id := new(int32)
	flags.Func("queue", "use the topic's queue `N`, not 0", func(text string) error {
		n, err := strconv.ParseInt(text, 10, 32)
		if err != nil {
			return errors.New("want a queue's number")
		}
		*id = int32(n)
		return nil
	})
	return id
}

// publishLines prints how many lines were stored, also if the input ends badly.
func publishLines(c *console, store *mq.Store, in *input, like mq.Message, delay time.Duration) error {
	progress := c.startProgress("publishing", in.size)
	count, err := messages.PublishLines(store, io.TeeReader(in, progress), like, delay)
	progress.stop()
	if err != nil {
		err = fmt.Errorf("%s: %w", in.name, err)
	}
	result := struct {
		queueJSON
		Messages int64 `json:"messages"`
	}{describeQueue(like.Queue), count}
	return errors.Join(err, c.result(result, "Published %s to queue %d of topic \"%s\".\n",
		plural(count, "message", "messages"), like.Queue.ID, escape(like.Queue.Topic)))
}
