package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/tidemark/tidemark/cmd/tidemark/internal/stores"
	"github.com/tidemark/tidemark/mq"
)

func mqQueuesCommand() command {
	return command{
		name:    "mq queues",
		args:    "DB [TOPIC]",
		summary: "list the queues of a message store and their bounds",
		details: "A queue's messages have the offsets from FIRST up to, but not including, NEXT.",
		example: "tidemark mq queues messages.db",
		json:    true,
		setup: withoutFlags(func(ctx context.Context, c *console, args []string) error {
			return withMessages(c, args[0], readOnly, func(store *mq.Store) error {
				return listQueues(ctx, c, store, stores.Messages, args[1:], "MESSAGES")
			})
		}),
	}
}

func mqLagCommand() command {
	return command{
		name:    "mq lag",
		args:    "DB [GROUP]",
		summary: "show how far each consumer group is behind",
		details: "LAG counts the live messages at or after a group's position, in each queue of the topics that it reads.",
		example: "tidemark mq lag messages.db billing",
		json:    true,
		setup:   withoutFlags(showLag),
	}
}

func showLag(ctx context.Context, c *console, args []string) error {
	return withMessages(c, args[0], readOnly, func(store *mq.Store) error {
		groups, err := store.Groups()
		if err == nil && len(args) > 1 {
			var group string
			group, err = existingName(args[1], "group", groups)
			groups = []string{group}
		}
		if err != nil {
			return err
		}
		list := c.startList([]string{"GROUP", "QUEUE", "POSITION", "LAG", "TOPIC"}, 1, 2, 3)
		for _, group := range groups {
			lags, err := store.Lag(group)
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
			for _, lag := range lags {
				line := struct {
					Group       string `json:"group"`
					GroupBase64 []byte `json:"group_base64,omitempty"`
					queueJSON
					Position int64 `json:"position"`
					Lag      int64 `json:"lag"`
				}{group, unlessText(group), describeQueue(lag.Queue), lag.Next, lag.Messages}
				list.add(line, escape(group), fmt.Sprint(lag.Queue.ID), fmt.Sprint(lag.Next), formatCount(lag.Messages), escape(lag.Queue.Topic))
			}
		}
		return list.finish()
	})
}
