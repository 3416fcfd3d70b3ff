package workload

import (
	"cmp"
	"fmt"

	"github.com/tidemark/tidemark/bench/internal/dataset"
	"github.com/tidemark/tidemark/bench/peers/internal/engine"
	"github.com/tidemark/tidemark/bench/peers/internal/measure"
)

const (
	peakDiskBytes Figure = "disk/peak" // per live entry

	steadyWindows = 3 // The first fills the store, and the others are measured.
	slideEntries  = 250_000
)

type steadyTargets struct{ append, writtenBytes, diskBytes float64 }

func steadyWorkload(name string, queues int, targets steadyTargets) Workload {
	return Workload{
		Name: name, Title: "Consume queue in steady service, " + Count(queues) + " queues",
		Describe: func(size int) string {
			return fmt.Sprintf("%s entries go to %s queues. The newest third is kept, and the last two thirds are measured.",
				Count(size), Count(queuesFor(queues, size)))
		},
		Engines:  withFullPeers,
		FullSize: 60_000_000, PeerShare: 0.1,
		Rows: append(loading.rows("append entries", times(targets.append)),
			Row{"written per entry", writtenBytes, bytesUnit, atMost(targets.writtenBytes)},
			Row{"peak on disk per live entry", peakDiskBytes, bytesUnit, atMost(targets.diskBytes)}),
		memory: defaultMemory,
		run: func(t *trial) error {
			return with(engine.OpenSlidingQueues, t.config, func(store engine.SlidingQueues) error {
				return runSteady(t, store, queuesFor(queues, t.Size))
			})
		},
	}
}

// window is a broker that keeps its newest batches.
type window struct {
	store       engine.SlidingQueues
	keep, slide int // in batches

	broker  *dataset.Broker
	ends    []int64 // the physical offset after each batch
	expired int     // batches
	// behind makes the expired batches again, when an engine or the check asks where each queue now starts.
	behind *dataset.Broker
}

func (w *window) append(int) error {
	if err := w.store.Append(w.broker.Batch()); err != nil {
		return err
	}
	w.ends = append(w.ends, w.broker.PhyOffset)
	if len(w.ends)-w.expired < w.keep+w.slide {
		return nil
	}
	w.expired += w.slide
	return w.store.Slide(w.ends[w.expired-1], w.cuts)
}

func (w *window) cuts() []engine.Cut {
	for w.behind.Entries < int64(w.expired)*dataset.BatchEntries {
		w.behind.Batch()
	}
	return cutsAt(w.broker, w.behind.Next)
}

func runSteady(t *trial, store engine.SlidingQueues, queues int) error {
	keep := max(cmp.Or(t.Part, t.Size)/dataset.BatchEntries/steadyWindows, 1)
	w := &window{
		store: store, keep: keep, slide: min(slideEntries/dataset.BatchEntries, keep/8+1),
		broker: dataset.NewBroker(queues), behind: dataset.NewBroker(queues),
	}
	filling, err := measure.Loop{Ops: keep, Limit: t.Cap, Stride: 1, Op: w.append}.Run()
	if err == nil && filling.Ops == keep {
		err = measureSteady(t, w, measure.Loop{Ops: (steadyWindows - 1) * keep, Limit: t.Cap, Stride: 1, Op: w.append})
	}
	if err != nil {
		return err
	}
	t.Loaded = int(w.broker.Entries)
	t.Capped = t.Part > 0 || len(w.ends) < steadyWindows*keep
	cuts := w.cuts()
	if t.Engine == engine.Tidemark { // A peer still shows what it has not yet freed.
		if err := checkExpired(store, cuts); err != nil {
			return err
		}
	}
	consumer := &dataset.Consumer{Broker: w.broker, Store: store}
	return consumer.CheckAll(w.behind.Next, w.broker.Digest-w.behind.Digest)
}

func measureSteady(t *trial, w *window, loop measure.Loop) error {
	var batches int
	written := t.written()
	peak, err := measure.PeakDiskBytes(t.config.Dir, func() (err error) {
		batches, err = t.measure(loading, dataset.BatchEntries, loop)
		return err
	})
	t.Figures[writtenBytes] = float64(t.written()-written) / float64(batches*dataset.BatchEntries)
	t.Figures[peakDiskBytes] = float64(peak) / float64(w.keep*dataset.BatchEntries)
	return err
}
