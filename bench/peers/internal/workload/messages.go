package workload

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/bench/internal/dataset"
	"github.com/tidemark/tidemark/bench/peers/internal/engine"
)

const messageQueues = 1000

var perByteOfBodies = Unit{"B/B", dataset.BodyBytes, false}

var messageWorkload = Workload{
	Name: "mq", Title: "Message queue",
	Describe: func(size int) string {
		return fmt.Sprintf("%s messages of 1 KiB that do not compress, in batches of %d, each to a random one of %s queues. "+
			"JetStream's figures include its client.", Count(size), dataset.BatchMessages, Count(queuesFor(messageQueues, size)))
	},
	Engines:  []string{engine.Tidemark, engine.RocksDB, engine.Pebble, engine.PebbleBlob, engine.JetStream},
	FullSize: 1_500_000, IsHeadline: true,
	Rows: slices.Concat(
		[]Row{{"publish and settle", loadingAndSettling.rate(), thousandsPerSecond, times(2)}},
		loading.rows("publish", Target{}),
		pullingAnywhere.rows("read 32 at a random offset", times(1.3)),
		[]Row{
			{"written per byte published", writtenBytes, perByteOfBodies, atMost(2.2 * dataset.BodyBytes)},
			{"on disk per byte published", diskBytes, perByteOfBodies, Target{}},
		}),
	memory: logMemory,
	run: func(t *trial) error {
		return with(engine.OpenMessages, t.config, func(store engine.Messages) error { return runMessages(t, store) })
	},
}

func runMessages(t *trial, store engine.Messages) error {
	broker := dataset.NewBroker(queuesFor(messageQueues, t.Size))
	var random dataset.Random
	var batch [dataset.BatchMessages]engine.Message
	err := t.load(store, len(batch), func(int) error {
		for i := range batch {
			queue := random.Below(len(broker.Next))
			offset := broker.Next[queue]
			batch[i] = engine.Message{Queue: broker.Queue(queue), Offset: offset, Body: dataset.Body(queue, offset)}
			broker.Next[queue]++
		}
		return store.Publish(batch[:])
	})
	if err != nil {
		return err
	}
	for queue, next := range broker.Next {
		if err := readMessages(store, broker, queue, 0, next); err != nil {
			return err
		}
	}
	return t.read(pullingAnywhere, func() error {
		queue := random.Below(len(broker.Next))
		next := broker.Next[queue]
		from := int64(random.Below(int(max(next-dataset.ReadMessages, 0)) + 1))
		return readMessages(store, broker, queue, from, min(from+dataset.ReadMessages, next))
	})
}

// readMessages checks every byte of the messages in [from, end).
func readMessages(store engine.Messages, broker *dataset.Broker, queue int, from, end int64) error {
	if from == end {
		return nil
	}
	offset := from
	err := store.Read(broker.Queue(queue), from, int(end-from), func(body []byte) error {
		if !bytes.Equal(body, dataset.Body(queue, offset)) {
			return fmt.Errorf("message %d of %v is not what was published", offset, broker.Queue(queue))
		}
		offset++
		return nil
	})
	if err == nil && offset != end {
		return fmt.Errorf("a read of %v at %d gave %d messages, want %d", broker.Queue(queue), from, offset-from, end-from)
	}
	return err
}
