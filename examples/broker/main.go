// Broker is an order pipeline on package mq. A worker turns orders into invoices, exactly once, and tries a failed
// order again after a delay. The program stops the worker half way, reopens the store, and lets a new worker finish.
//
//	go run ./examples/broker
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/tidemark/tidemark/mq"
)

const group, orderCount = "billing", 1000

var orders, invoices = mq.Queue{Topic: "orders"}, mq.Queue{Topic: "invoices"}

func main() {
	dir, err := os.MkdirTemp("", "broker")
	if err == nil {
		err = errors.Join(run(os.Stdout, dir), os.RemoveAll(dir))
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer, dir string) error {
	for _, step := range []func(*mq.Store) error{
		placeOrders,
		func(s *mq.Store) error { return bill(context.Background(), s, orderCount/2) },
		func(s *mq.Store) error { return bill(context.Background(), s, orderCount) },
	} {
		s, err := mq.Open(dir, &mq.Options{MaxAge: 7 * 24 * time.Hour})
		if err != nil {
			return err
		}
		if err := errors.Join(step(s), report(out, s), s.Close()); err != nil {
			return err
		}
	}
	return nil
}

func placeOrders(s *mq.Store) error {
	batch := make([]mq.Message, orderCount)
	for i := range batch {
		batch[i] = mq.Message{Queue: orders, Body: fmt.Appendf(nil, "order %d", i)}
	}
	if err := s.Publish(batch); err != nil {
		return err
	}
	return s.Sync()
}

// bill goes on from the group's position, until there are goal invoices.
func bill(ctx context.Context, s *mq.Store, goal int64) error {
	next, err := s.Committed(group, orders)
	if err != nil {
		return err
	}
	for {
		if err := s.Wait(ctx, orders, next); err != nil {
			return err
		}
		_, end, err := s.Bounds(orders)
		if err != nil {
			return err
		}
		for order, err := range s.Read(orders, next) {
			if err != nil {
				return err
			}
			// The result and the position are one write, so no crash can skip an order or bill it twice.
			next = order.Offset + 1
			result := []mq.Message{handle(order)}
			if err := s.Publish(result, mq.Position{Group: group, Queue: orders, Next: next}); err != nil {
				return err
			}
			if result[0].Queue == invoices && result[0].Offset+1 >= goal {
				return nil
			}
		}
		next = max(next, end) // Read passes over a message that was lost to damage.
	}
}

// handle returns an order's invoice. Every hundredth order fails at first, and goes back to its queue for later.
func handle(order mq.Message) mq.Message {
	if order.Offset%100 == 99 && order.Tag != "retry" {
		return mq.Message{Queue: orders, Tag: "retry", Body: order.Body, DeliverAt: time.Now().Add(50 * time.Millisecond)}
	}
	return mq.Message{Queue: invoices, Body: fmt.Appendf(nil, "invoice for %s", order.Body)}
}

func report(out io.Writer, s *mq.Store) error {
	position, err := s.Committed(group, orders)
	if err != nil {
		return err
	}
	_, count, err := s.Bounds(invoices)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "%d orders and retries handled, %d invoices\n", position, count)
	return err
}
