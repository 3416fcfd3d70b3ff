package workload

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidemark/tidemark/bench/internal/dataset"
	"github.com/tidemark/tidemark/bench/peers/internal/engine"
	"github.com/tidemark/tidemark/bench/peers/internal/measure"
	"github.com/tidemark/tidemark/cq"
)

const (
	lightQueueEntries = 3

	openTime      Figure = "open"
	openHeapBytes Figure = "heap/open"
	usedHeapBytes Figure = "heap/used"
)

var lightWorkload = Workload{
	Name: "cq-light", Title: "Consume queue, light queues",
	Describe: func(size int) string {
		return fmt.Sprintf("%s queues of %d entries are written, and the store is opened again with an 8 MiB cache.",
			Count(size/lightQueueEntries), lightQueueEntries)
	},
	Engines:  onlyTidemark,
	Once:     onlyTidemark, // Its target is a count of bytes, which is steady.
	FullSize: 3_000_000,
	Rows: slices.Concat(loading.rows("append entries", Target{}), []Row{
		settleRow,
		{"open", openTime, seconds, Target{}},
		{"heap per queue, once open", openHeapBytes, bytesUnit, atMost(200)},
		{"heap per queue, after a pull from each", usedHeapBytes, bytesUnit, Target{}},
		{"on disk per entry", diskBytes, bytesUnit, Target{}},
	}),
	memory: memory{queueMemory.memtableBytes, 8 << 20},
	run:    runLight,
}

func runLight(t *trial) error {
	queues := t.Size / lightQueueEntries
	broker := dataset.NewBroker(queues)
	var batch [dataset.BatchEntries]cq.Record
	err := with(engine.OpenQueues, t.config, func(store engine.Queues) error {
		return t.load(store, len(batch), func(int) error {
			for i := range batch {
				broker.Dispatch(&batch[i], dataset.Shuffle(int(broker.Entries)%queues, queues))
			}
			return store.Append(batch[:])
		})
	})
	if err != nil {
		return err
	}
	heap, start := measure.HeapBytes(), time.Now()
	return with(engine.OpenQueues, t.config, func(store engine.Queues) error {
		t.Figures[openTime] = time.Since(start).Seconds()
		t.Figures[openHeapBytes] = float64(measure.HeapBytes()-heap) / float64(queues)
		err := checkLight(&dataset.Consumer{Broker: broker, Store: store})
		t.Figures[usedHeapBytes] = float64(measure.HeapBytes()-heap) / float64(len(broker.Next)) // The broker is in both.
		return err
	})
}

// checkLight reads the queues in the order they were made, in which the small cache is enough.
func checkLight(consumer *dataset.Consumer) error {
	var digest dataset.Digest
	next := consumer.Broker.Next
	for i := range next {
		queue := dataset.Shuffle(i, len(next))
		entries, err := consumer.Pull(queue, 0, next[queue], lightQueueEntries)
		if err != nil {
			return err
		}
		for j := range entries {
			digest.Add(&entries[j])
		}
	}
	if digest != consumer.Broker.Digest {
		return errors.New("the entries read are not those written")
	}
	return nil
}
