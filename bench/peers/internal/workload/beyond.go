package workload

import (
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/bench/internal/dataset"
	"github.com/tidemark/tidemark/bench/peers/internal/engine"
	"github.com/tidemark/tidemark/bench/peers/internal/measure"
)

const (
	readingWarm    phase = "warm"
	readingCold    phase = "cold"
	readingStarved phase = "starved" // the cache cannot hold the indexes and filters

	// Every engine gets the same cache, so it follows from the files of the one that stores an item in least.
	dataPerCache       = 20
	leastBytesPerKey   = 65
	leastBytesPerEntry = 6

	// A Bloom filter takes 1.25 bytes a key, and an index of 4 KiB blocks over half a byte.
	indexBytesPerKey = 1.8
	indexesPerCache  = 3

	beyondQueues = 1000
)

func cacheFor(items int, bytesPerItem float64) int64 {
	const leastBytes = 256 << 10
	return max(int64(float64(items)*bytesPerItem), leastBytes)
}

func plainCache(keys int) int64    { return cacheFor(keys, 1.0*leastBytesPerKey/dataPerCache) }
func starvedCache(keys int) int64  { return cacheFor(keys, indexBytesPerKey/indexesPerCache) }
func queueCache(entries int) int64 { return cacheFor(entries, 1.0*leastBytesPerEntry/dataPerCache) }

func describeCache(bytes int64) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20)) }

func beyondRows(label string) []Row {
	return slices.Concat(
		readingWarm.rows(label+", warm", times(1.3)),
		[]Row{{label + ", warm, bytes read", readingWarm.readBytes(), kibibytes, Target{}}},
		readingCold.rows(label+", cold", times(1.3))[:2],
		[]Row{{label + ", cold, bytes from the disk", readingCold.fetchedBytes(), kibibytes, Target{}}})
}

var beyondPlainWorkload = Workload{
	Name: "beyond-plain", Title: "Plain keys beyond the cache",
	Describe: func(size int) string {
		return fmt.Sprintf("%s keys are written in random order, and read through a cache of %s. "+
			"The tiny cache, %s, is a third of their indexes and filters.",
			Count(size), describeCache(plainCache(size)), describeCache(starvedCache(size)))
	},
	Engines:  withFullPeers,
	FullSize: plainKeys,
	Rows: append(beyondRows("read a key"),
		Row{"read a key, tiny cache", readingStarved.rate(), thousandsPerSecond, Target{}},
		Row{"read a key, tiny cache, bytes read", readingStarved.readBytes(), kibibytes, atMost(16 << 10)}),
	memory: memory{defaultMemory.memtableBytes, plainCache(plainKeys)},
	run:    runBeyondPlain,
}

func runBeyondPlain(t *trial) error {
	t.config.BeyondCache = true
	var pick func() int
	err := with(engine.OpenKV, t.config, func(store engine.KV) (err error) {
		pick, err = fill{keysPerWrite: batchKeys, order: dataset.Shuffle}.load(t, store)
		return err
	})
	if err != nil {
		return err
	}
	err = with(engine.OpenKV, t.readConfig(starvedCache(t.Size)), func(store engine.KV) error {
		r := newPlainReader(store, pick)
		return inOrder(
			func() error { return r.scanAll(t.Loaded, engine.Unlimited) },
			func() error { return t.read(readingStarved, r.getPresent) })
	})
	if err != nil {
		return err
	}
	return with(engine.OpenKV, t.readConfig(plainCache(t.Size)), func(store engine.KV) error {
		return t.readWarmAndCold(newPlainReader(store, pick).getPresent)
	})
}

var beyondQueuesWorkload = Workload{
	Name: "beyond-cq", Title: "Consume queue beyond the cache",
	Describe: func(size int) string {
		return fmt.Sprintf("%s entries go to %s queues, and are pulled at random offsets through a cache of %s.",
			Count(size), Count(queuesFor(beyondQueues, size)), describeCache(queueCache(size)))
	},
	Engines:  withFullPeers,
	FullSize: queueEntries,
	Rows:     beyondRows("pull 32"),
	memory:   memory{defaultMemory.memtableBytes, queueCache(queueEntries)},
	run:      runBeyondQueues,
}

func runBeyondQueues(t *trial) error {
	t.config.BeyondCache = true
	broker := dataset.NewBroker(queuesFor(beyondQueues, t.Size))
	err := with(engine.OpenQueues, t.config, func(store engine.Queues) error {
		return t.load(store, dataset.BatchEntries, func(int) error { return store.Append(broker.Batch()) })
	})
	if err != nil {
		return err
	}
	return with(engine.OpenQueues, t.readConfig(queueCache(t.Size)), func(store engine.Queues) error {
		consumer := &dataset.Consumer{Broker: broker, Store: store}
		return inOrder(
			func() error { return consumer.CheckAll(make([]int64, len(broker.Next)), broker.Digest) },
			func() error { return t.readWarmAndCold(consumer.PullAnywhere) })
	})
}

func (t *trial) readConfig(cacheBytes int64) engine.Config {
	c := t.config
	c.CacheBytes, c.ReadsOnly = cacheBytes, true
	return c
}

// readWarmAndCold times a read with the files in the page cache, and then with them on the disk alone.
func (t *trial) readWarmAndCold(op func() error) error {
	if err := t.read(readingWarm, op); err != nil {
		return err
	}
	// Reads bring the files back into the page cache, so they are dropped from it again after every few.
	burst := measure.Loop{Ops: 100, Limit: t.Phase, Stride: 1, Op: func(int) error { return op() }}
	var cold measure.Timing
	fetched := t.usage().FetchedBytes
	for cold.Elapsed < t.Phase {
		if err := measure.Evict(t.config.Dir); err != nil {
			return err
		}
		timing, err := burst.Run()
		if err != nil {
			return err
		}
		cold = cold.Then(timing)
		if t.usage().FetchedBytes == fetched { // The engine's cache holds it all, or the files are on no disk.
			break
		}
	}
	t.record(readingCold, cold, 1)
	t.Figures[readingCold.fetchedBytes()] = float64(t.usage().FetchedBytes-fetched) / float64(cold.Ops)
	return nil
}
