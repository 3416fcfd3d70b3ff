package demo

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/tidemark/tidemark/mq"
)

const (
	messageQueues = 8
	bodyBytes     = 200
	consumerGroup = "billing"
)

// A MessageReport is what [Messages] measured.
type MessageReport struct {
	Queues    int   `json:"queues"`
	BodyBytes int   `json:"body_bytes"`
	Published Rate  `json:"published"` // until all are synced
	Consumed  Rate  `json:"consumed"`
	Lag       int64 `json:"lag"` // after the store was opened again
}

// Messages publishes to a new store in dir, lets a group consume half, and finds its lag after a restart.
func Messages(ctx context.Context, dir string, count int64) (MessageReport, error) {
	report := MessageReport{Queues: messageQueues, BodyBytes: bodyBytes}
	err := withMessages(dir, func(store *mq.Store) error {
		started := time.Now()
		if err := cmp.Or(publish(ctx, store, count), store.Sync()); err != nil {
			return err
		}
		report.Published = rateSince(started, count)
		started = time.Now()
		consumed, err := consumeHalf(ctx, store)
		report.Consumed = rateSince(started, consumed)
		return err
	})
	if err != nil {
		return report, err
	}
	err = withMessages(dir, func(store *mq.Store) error {
		lags, err := store.Lag(consumerGroup)
		for _, lag := range lags {
			report.Lag += lag.Messages
		}
		return err
	})
	if err == nil && report.Consumed.Count+report.Lag != count {
		err = fmt.Errorf("of %d messages, %d were consumed and %d are left", count, report.Consumed.Count, report.Lag)
	}
	return report, err
}

func withMessages(dir string, use func(*mq.Store) error) error {
	store, err := mq.Open(dir, nil)
	if err != nil {
		return err
	}
	return errors.Join(use(store), store.Close())
}

func queueOf(number int64) mq.Queue {
	return mq.Queue{Topic: "orders", ID: int32(number % messageQueues)}
}

// publish deals messages to the queues in turn. Each body starts with the message's number.
func publish(ctx context.Context, store *mq.Store, count int64) error {
	batch := make([]mq.Message, batchRecords)
	for i := range batch {
		batch[i].Body = make([]byte, bodyBytes)
	}
	for number := int64(0); number < count; {
		batch = batch[:min(count-number, batchRecords)]
		for i := range batch {
			batch[i].Queue = queueOf(number)
			binary.BigEndian.PutUint64(batch[i].Body, uint64(number))
			number++
		}
		if err := cmp.Or(store.Publish(batch), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func consumeHalf(ctx context.Context, store *mq.Store) (consumed int64, err error) {
	for id := range int64(messageQueues) {
		position := mq.Position{Group: consumerGroup, Queue: queueOf(id)}
		_, next, err := store.Bounds(position.Queue)
		if err != nil {
			return 0, err
		}
		for message, err := range store.Read(position.Queue, 0) {
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return 0, err
			}
			if position.Next == next/2 {
				break
			}
			if number := int64(binary.BigEndian.Uint64(message.Body)); number != position.Next*messageQueues+id {
				return 0, fmt.Errorf("offset %d of queue %d has message %d", position.Next, id, number)
			}
			position.Next++
		}
		if err := store.Commit(position); err != nil {
			return 0, err
		}
		consumed += position.Next
	}
	return consumed, nil
}
