package workload

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/bench/internal/dataset"
	"github.com/tidemark/tidemark/bench/peers/internal/engine"
	"github.com/tidemark/tidemark/cq"
)

const (
	pullingAnywhere phase = "pull"
	pullingTail     phase = "tail"

	compactedBytes Figure = "compacted"
	expiryTime     Figure = "expiry"
	expiryLeft     Figure = "expiry/left"

	queueEntries = 10_000_000
)

var queueMemory = memory{128 << 20, 1 << 30}

type queueTargets struct{ append, pull, tail, expiry, diskBytes, writtenBytes float64 }

// queuesFor gives a small run fewer queues, or they would be too short to pull from.
func queuesFor(queues, entries int) int { return max(min(queues, entries/100), 1) }

func queueWorkload(name string, queues int, targets queueTargets) Workload {
	return Workload{
		Name: name, Title: "Consume queue, " + Count(queues) + " queues",
		Describe: func(size int) string {
			return fmt.Sprintf("%s entries in batches of %d, each to a random one of %s queues.",
				Count(size), dataset.BatchEntries, Count(queuesFor(queues, size)))
		},
		Engines:  append(slices.Clone(equallyDurable), engine.PebbleLean),
		Once:     []string{engine.GoLevelDB, engine.Badger, engine.PebbleLean},
		Brief:    []string{engine.GoLevelDB, engine.Badger},
		FullSize: queueEntries, IsHeadline: true,
		Rows: slices.Concat(
			loading.rows("append entries", times(targets.append)),
			[]Row{settleRow},
			pullingAnywhere.rows("pull 32 at a random offset", times(targets.pull)),
			pullingTail.rows("pull the last 32", times(targets.tail)),
			[]Row{
				{"expire half and free most of it", expiryTime, seconds, times(targets.expiry)},
				{"expire half, CPU", phase(expiryTime).cpu(), seconds, Target{}},
				{"left on disk after that", expiryLeft, percent, atMost(engine.ExpiredShareLeft)},
				{"written per entry", writtenBytes, bytesUnit, atMost(targets.writtenBytes)},
				{"on disk per entry, settled", diskBytes, bytesUnit, Target{}},
				{"on disk per entry, compacted", compactedBytes, bytesUnit, atMost(targets.diskBytes)},
			}),
		memory: queueMemory,
		run: func(t *trial) error {
			return with(engine.OpenQueues, t.config, func(store engine.Queues) error {
				return runQueues(t, store, queuesFor(queues, t.Size))
			})
		},
	}
}

// midpoint is the state of a broker when half of a load is done.
type midpoint struct {
	next      []int64
	phyOffset int64
	digest    dataset.Digest
}

func runQueues(t *trial, store engine.Queues, queues int) error {
	broker := dataset.NewBroker(queues)
	var half midpoint
	err := t.load(store, dataset.BatchEntries, func(i int) error {
		if i == t.Size/dataset.BatchEntries/2 {
			half = midpoint{slices.Clone(broker.Next), broker.PhyOffset, broker.Digest}
		}
		return store.Append(broker.Batch())
	})
	if err != nil {
		return err
	}
	consumer := &dataset.Consumer{Broker: broker, Store: store}
	if err := consumer.CheckAll(make([]int64, queues), broker.Digest); err != nil {
		return err
	}
	if !t.readsToo() || t.Loaded/queues < 2*dataset.PullEntries { // Shorter queues would give shorter pulls.
		return nil
	}
	err = errors.Join(t.read(pullingAnywhere, consumer.PullAnywhere), t.read(pullingTail, consumer.PullTail))
	if err != nil || t.Capped { // The time to expire a smaller store says nothing.
		return err
	}
	return expireHalf(t, store, consumer, half)
}

func cutsAt(broker *dataset.Broker, firstLive []int64) []engine.Cut {
	cuts := make([]engine.Cut, len(firstLive))
	for queue, offset := range firstLive {
		cuts[queue] = engine.Cut{Queue: broker.Queue(queue), FirstLive: offset}
	}
	return cuts
}

func expireHalf(t *trial, store engine.Queues, consumer *dataset.Consumer, half midpoint) error {
	cuts := cutsAt(consumer.Broker, half.next)
	expire := func() error { return errors.Join(store.Expire(half.phyOffset, cuts), store.Settle()) }
	return inOrder(
		store.Compact,
		store.Settle,
		func() error { return t.weigh(compactedBytes, float64(t.Loaded)) },
		func() error { return t.clock(expiryTime, expire) },
		func() error { return t.weigh(expiryLeft, t.Figures[compactedBytes]*float64(t.Loaded)) },
		func() error { return checkExpired(store, cuts) },
		func() error { return consumer.CheckAll(half.next, consumer.Broker.Digest-half.digest) },
	)
}

// checkExpired looks for the newest expired entry of each queue.
func checkExpired(store engine.Queues, cuts []engine.Cut) error {
	for _, cut := range cuts {
		if cut.FirstLive == 0 {
			continue
		}
		entries, err := store.Pull(nil, cut.Queue, cut.FirstLive-1, 1)
		if err != nil && !errors.Is(err, cq.ErrExpired) {
			return err
		}
		if len(entries) > 0 {
			return fmt.Errorf("%v still holds the expired entry %+v", cut.Queue, entries[0])
		}
	}
	return nil
}
