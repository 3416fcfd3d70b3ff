package messages

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/mq"
	"github.com/tidemark/tidemark/vfs"
)

func TestATailTellsGrowthAndExpiryFromDeletion(t *testing.T) {
	for _, refill := range []int{0, 4, 9} {
		store, err := mq.Open("db", &mq.Options{Engine: lsm.Options{FS: vfs.NewMem()}})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = store.Close() })
		tail, seen := Tail{Queue: queue, Left: -1}, 0
		publish := func(count int) error {
			time.Sleep(20 * time.Millisecond) // Some clocks are coarse.
			return store.Publish(slices.Repeat([]mq.Message{{Queue: queue}}, count))
		}
		advance := func() error {
			return tail.Advance(context.Background(), store, func(mq.Message) error {
				seen++
				return nil
			})
		}
		err = errors.Join(advance(), publish(2), advance(), publish(1), advance(), publish(1), store.Expire(0, 1), advance(), advance())
		if err := errors.Join(err, store.DeleteTopic(queue.Topic), publish(refill)); err != nil {
			t.Fatal(err)
		}
		if err := advance(); !errors.Is(err, mq.ErrTopicDeleted) || seen != 4 {
			t.Errorf("with %d new messages: saw %d in all, and got %v", refill, seen, err)
		}
	}
}
