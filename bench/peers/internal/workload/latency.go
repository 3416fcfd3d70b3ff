package workload

import (
	"fmt"
	"sync/atomic"

	"github.com/tidemark/tidemark/bench/internal/dataset"
	"github.com/tidemark/tidemark/bench/peers/internal/engine"
	"github.com/tidemark/tidemark/bench/peers/internal/measure"
)

const (
	latencyQueues = 1000
	latencyPhases = 4 // long enough to take in a flush
)

var latencyWorkload = Workload{
	Name: "cq-latency", Title: "Consume queue, pulls beside appends",
	Describe: func(int) string {
		return fmt.Sprintf("One goroutine appends to %s queues while another pulls the last %d entries of a random one, "+
			"both as fast as they can, for %d phases.", Count(latencyQueues), dataset.PullEntries, latencyPhases)
	},
	Engines: equallyDurable,
	Once:    []string{engine.RocksDB, engine.GoLevelDB, engine.Badger},
	Rows: []Row{
		{"append a batch, p99", loading.p99(), microseconds, Target{Rival: Pebble, Bound: 1}},
		{"pull, p99", pullingTail.p99(), microseconds, Target{Rival: Pebble, Bound: 1}},
		{"append entries", loading.rate(), thousandsPerSecond, Target{}},
		{"pull", pullingTail.rate(), thousandsPerSecond, Target{}},
	},
	memory: queueMemory,
	run: func(t *trial) error {
		return with(engine.OpenQueues, t.config, func(store engine.Queues) error { return runLatency(t, store) })
	},
}

func runLatency(t *trial, store engine.Queues) error {
	broker := dataset.NewBroker(latencyQueues)
	readable := make([]atomic.Int64, latencyQueues)
	appends := t.forPhase(1, func(int) error {
		err := store.Append(broker.Batch())
		for _, queue := range &broker.Picked {
			readable[queue].Store(broker.Next[queue])
		}
		return err
	})
	for broker.Entries < 2*dataset.PullEntries*latencyQueues {
		if err := appends.Op(0); err != nil {
			return err
		}
	}
	consumer := &dataset.Consumer{Broker: broker, Store: store}
	pulls := t.forPhase(sampleStride, func(int) error {
		queue := consumer.Random.Below(latencyQueues)
		next := readable[queue].Load()
		_, err := consumer.Pull(queue, max(next-dataset.PullEntries, 0), next, dataset.PullEntries)
		return err
	})
	appends.Limit *= latencyPhases
	pulls.Limit *= latencyPhases
	timings, err := measure.Together(appends, pulls)
	if err != nil {
		return err
	}
	t.record(loading, timings[0], dataset.BatchEntries)
	t.record(pullingTail, timings[1], 1)
	return nil
}
