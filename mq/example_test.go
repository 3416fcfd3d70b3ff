package mq_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/mq"
	"github.com/tidemark/tidemark/vfs"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func openInMemory() *mq.Store {
	store, err := mq.Open("messages", &mq.Options{Engine: lsm.Options{FS: vfs.NewMem()}})
	check(err)
	return store
}

func Example() {
	store := openInMemory()
	defer store.Close()
	orders := mq.Queue{Topic: "orders"}
	check(store.Publish([]mq.Message{{Queue: orders, Body: []byte("tea")}, {Queue: orders, Body: []byte("milk")}}))

	next, err := store.Committed("billing", orders)
	check(err)
	for m, err := range store.Read(orders, next) {
		check(err)
		fmt.Println(m.Offset, string(m.Body))
		check(store.Commit(mq.Position{Group: "billing", Queue: orders, Next: m.Offset + 1}))
	}
	// Output:
	// 0 tea
	// 1 milk
}

// A result and the position after its input are stored together, so a crash can neither lose nor repeat one.
func ExampleStore_Publish_pipeline() {
	store := openInMemory()
	defer store.Close()
	in, out := mq.Queue{Topic: "in"}, mq.Queue{Topic: "out"}
	check(store.Publish([]mq.Message{{Queue: in, Body: []byte("tea")}}))

	for m, err := range store.Read(in, 0) {
		check(err)
		result := mq.Message{Queue: out, Body: []byte(strings.ToUpper(string(m.Body)))}
		check(store.Publish([]mq.Message{result}, mq.Position{Group: "upper", Queue: in, Next: m.Offset + 1}))
	}
	for m, err := range store.Read(out, 0) {
		check(err)
		fmt.Println(string(m.Body))
	}
	// Output: TEA
}

func ExampleStore_Wait_delayed() {
	store := openInMemory()
	defer store.Close()
	retries := mq.Queue{Topic: "retries"}
	check(store.Publish([]mq.Message{{Queue: retries, Body: []byte("again"), DeliverAt: time.Now().Add(20 * time.Millisecond)}}))

	check(store.Wait(context.Background(), retries, 0))
	for m, err := range store.Read(retries, 0) {
		check(err)
		fmt.Println(string(m.Body), m.Time.Before(m.DeliverAt))
	}
	// Output: again false
}
