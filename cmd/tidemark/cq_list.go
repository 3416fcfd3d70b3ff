package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/tidemark/tidemark/cmd/tidemark/internal/stores"
	"github.com/tidemark/tidemark/cq"
)

func cqQueuesCommand() command {
	return command{
		name:    "cq queues",
		args:    "DB [TOPIC]",
		summary: "list the queues and their bounds",
		details: "A queue's live entries have the offsets from FIRST up to, but not including, NEXT.",
		example: "tidemark cq queues index.db orders",
		json:    true,
		setup: withoutFlags(func(ctx context.Context, c *console, args []string) error {
			return withQueues(c, args[0], readOnly, func(store *cq.Store) error {
				return listQueues(ctx, c, store, stores.Queues, args[1:], "ENTRIES")
			})
		}),
	}
}

func cqDumpCommand() command {
	return command{
		name:    "cq dump",
		args:    "DB [TOPIC]",
		summary: "print every live entry, by topic, queue and offset",
		details: "Queues are sorted as the names of RocketMQ's queue folders are, so 17 comes before 2.",
		example: "tidemark cq dump --json index.db",
		json:    true,
		setup:   withoutFlags(dumpEntries),
	}
}

type queueJSON struct {
	Topic       string `json:"topic"`
	TopicBase64 []byte `json:"topic_base64,omitempty"`
	Queue       int32  `json:"queue"`
}

func describeQueue(q cq.Queue) queueJSON { return queueJSON{q.Topic, unlessText(q.Topic), q.ID} }

// boundedQueue is a queue whose live entries are [First, Next).
type boundedQueue struct {
	cq.Queue
	First, Next int64
}

// A queueIndex is a consume queue store or a message store.
type queueIndex interface {
	Topics() ([]string, error)
	Queues(topic string) ([]cq.Queue, error)
	Bounds(cq.Queue) (first, next int64, err error)
}

func listQueues(ctx context.Context, c *console, store queueIndex, kind *stores.Kind, topicArg []string, counted string) error {
	list := c.startList([]string{"QUEUE", "FIRST", "NEXT", counted, "TOPIC"}, 0, 1, 2, 3)
	err := eachQueue(ctx, store, kind, topicArg, byID, func(q boundedQueue) error {
		line := struct {
			queueJSON
			First int64 `json:"first"`
			Next  int64 `json:"next"`
		}{describeQueue(q.Queue), q.First, q.Next}
		list.add(line, fmt.Sprint(q.ID), fmt.Sprint(q.First), fmt.Sprint(q.Next), formatCount(q.Next-q.First), escape(q.Topic))
		return nil
	})
	if err != nil {
		return err
	}
	return list.finish()
}

func dumpEntries(ctx context.Context, c *console, args []string) error {
	printer := entryPrinter{console: c}
	return withQueues(c, args[0], readOnly, func(store *cq.Store) error {
		return eachQueue(ctx, store, stores.Queues, args[1:], byFolderName, func(q boundedQueue) error {
			for entry, err := range store.Entries(q.Queue, q.First) {
				if err := cmp.Or(err, ctx.Err()); err != nil {
					return err
				}
				if err := printer.print(q.Queue, entry); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func byID(a, b cq.Queue) int { return cmp.Compare(a.ID, b.ID) }

// byFolderName lets a dump be compared, line by line, with one made from RocketMQ's own queues.
func byFolderName(a, b cq.Queue) int {
	return cmp.Compare(strconv.Itoa(int(a.ID)), strconv.Itoa(int(b.ID)))
}

// eachQueue visits the queues of the topic that an optional argument names, or else of every topic.
func eachQueue(
	ctx context.Context, store queueIndex, kind *stores.Kind, topicArg []string,
	order func(a, b cq.Queue) int, visit func(boundedQueue) error,
) error {
	topics, err := selectTopics(store, topicArg)
	if err != nil {
		return err
	}
	for _, topic := range topics {
		queues, err := queuesOf(store, topic, kind)
		if err != nil {
			return err
		}
		slices.SortFunc(queues, order)
		for _, queue := range queues {
			first, next, err := store.Bounds(queue)
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
			if err := visit(boundedQueue{queue, first, next}); err != nil {
				return err
			}
		}
	}
	return nil
}

func selectTopics(store queueIndex, args []string) ([]string, error) {
	if len(args) == 0 {
		return store.Topics()
	}
	topic, err := unescape(args[0])
	return []string{string(topic)}, err
}

// queuesOf returns the queues of a topic that must exist.
func queuesOf(store queueIndex, topic string, kind *stores.Kind) ([]cq.Queue, error) {
	queues, err := store.Queues(topic)
	if err == nil && len(queues) == 0 {
		err = fmt.Errorf("there is no topic \"%s\"; 'tidemark %s' lists them", escape(topic), kind.Lister)
	}
	return queues, err
}

func checkQueue(store queueIndex, queue cq.Queue, kind *stores.Kind) error {
	queues, err := queuesOf(store, queue.Topic, kind)
	if err == nil && !slices.Contains(queues, queue) {
		err = fmt.Errorf("topic \"%s\" has no queue %d; 'tidemark %s' lists them", escape(queue.Topic), queue.ID, kind.Lister)
	}
	return err
}

// An entryPrinter has columns of fixed width, since it cannot hold a whole index to measure them.
type entryPrinter struct {
	*console
	headed bool
}

func (p *entryPrinter) print(q cq.Queue, e cq.Entry) error {
	if p.json {
		return p.printJSON(struct {
			queueJSON
			Offset    int64 `json:"offset"`
			PhyOffset int64 `json:"phy_offset"`
			Size      int32 `json:"size"`
			TagsCode  int64 `json:"tags_code"`
			StoreTime int64 `json:"store_time"`
		}{describeQueue(q), e.Offset, e.PhyOffset, e.Size, e.TagsCode, e.StoreTime})
	}
	const row = "%5v  %10v  %14v  %8v  %13v  %-24v  %v\n"
	if !p.headed {
		p.headed = true
		if err := p.printf(row, "QUEUE", "OFFSET", "PHY_OFFSET", "SIZE", "TAGS_CODE", "STORE_TIME", "TOPIC"); err != nil {
			return err
		}
	}
	return p.printf(row, q.ID, e.Offset, e.PhyOffset, e.Size, e.TagsCode, formatTime(time.UnixMilli(e.StoreTime)),
		escape(q.Topic))
}
