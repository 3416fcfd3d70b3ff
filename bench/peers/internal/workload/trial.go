package workload

import (
	"cmp"
	"context"
	"errors"
	"math"
	"runtime/pprof"
	"time"

	"github.com/tidemark/tidemark/bench/internal/scenario"
	"github.com/tidemark/tidemark/bench/peers/internal/engine"
	"github.com/tidemark/tidemark/bench/peers/internal/measure"
)

// sampleStride is for calls so short that timing each would slow them. It is prime, so as not to fall in step
// with an engine's own periods.
const sampleStride = 17

// trial is a job under way.
type trial struct {
	Job
	Outcome
	config   engine.Config
	pace     float64 // if not 0, the items a second that a load is held to
	usageErr error
}

func (t *trial) usage() measure.Usage {
	usage, err := measure.ProcessUsage()
	t.usageErr = cmp.Or(t.usageErr, err)
	return usage
}

func (t *trial) written() int64 {
	if t.Engine == engine.Badger { // It writes through mappings.
		return t.usage().DirtiedBytes
	}
	return t.usage().WrittenBytes
}

// syncWrites sets up a store that is written with fsync for two phases, at no more than the given rate.
func (t *trial) syncWrites(bytesPerSecond float64) {
	t.config.Sync, t.config.WornWALBytes = true, int64(2*t.Phase.Seconds()*bytesPerSecond)
}

// readsToo reports whether reads are worth timing: they are the same after a paced load, and on a Pebble without syncs.
func (t *trial) readsToo() bool { return t.pace == 0 && t.Engine != engine.PebbleNoSync }

// labelled runs op so that a CPU profile can be narrowed to its phase.
func labelled(p phase, op func()) {
	pprof.Do(context.Background(), pprof.Labels("phase", string(p)), func(context.Context) { op() })
}

func (t *trial) record(p phase, timing measure.Timing, itemsPerOp int) {
	t.Figures[p.rate()] = float64(timing.Ops) * float64(itemsPerOp) / timing.Elapsed.Seconds()
	t.Figures[p.p99()] = timing.P99().Seconds()
	t.Figures[p.slowest()] = timing.Slowest().Seconds()
}

// measure runs loops together as one phase, and returns how many operations they did.
func (t *trial) measure(p phase, itemsPerOp int, loops ...measure.Loop) (int, error) {
	before := t.usage().CPU
	var timings []measure.Timing
	var err error
	labelled(p, func() { timings, err = measure.Together(loops...) })
	if err != nil {
		return 0, err
	}
	timing := measure.Sum(timings)
	t.Figures[p.cpu()] = (t.usage().CPU - before).Seconds() / float64(timing.Ops) / float64(itemsPerOp)
	t.record(p, timing, itemsPerOp)
	return timing.Ops, nil
}

func (t *trial) forPhase(stride int, op func(i int) error) measure.Loop {
	return measure.Loop{Ops: math.MaxInt - stride, Limit: t.Phase, Stride: stride, Op: op}
}

// read repeats a read for the length of a phase, after a quarter of that to warm up.
func (t *trial) read(p phase, op func() error) error {
	loop := t.forPhase(sampleStride, func(int) error { return op() })
	warmUp := loop
	warmUp.Limit /= 4
	if _, err := warmUp.Run(); err != nil {
		return err
	}
	before := t.usage().ReadBytes
	reads, err := t.measure(p, 1, loop)
	t.Figures[p.readBytes()] = float64(t.usage().ReadBytes-before) / float64(reads)
	return err
}

// once measures a single operation on many items.
func (t *trial) once(p phase, items int, op func() error) error {
	_, err := t.measure(p, items, measure.Loop{Ops: 1, Stride: 1, Op: func(int) error { return op() }})
	return err
}

// clock records how long op takes, and how much CPU time.
func (t *trial) clock(f Figure, op func() error) error {
	cpu, start := t.usage().CPU, time.Now()
	err := op()
	t.Figures[f] = time.Since(start).Seconds()
	t.Figures[phase(f).cpu()] = (t.usage().CPU - cpu).Seconds()
	return err
}

// load writes the job's size in items, or as many as the cap allows, and lets the store settle.
// Its CPU time and bytes written include the settling, where work that was put off gets done.
func (t *trial) load(store engine.Store, itemsPerOp int, write func(i int) error) error {
	loop := measure.Loop{Ops: t.Size / itemsPerOp, Limit: t.Cap, Stride: 1, Op: write}
	if itemsPerOp == 1 {
		loop.Stride = sampleStride
	}
	if t.pace > 0 {
		loop.Interval = time.Duration(float64(itemsPerOp) / t.pace * float64(time.Second))
	}
	cpu, written := t.usage().CPU, t.written()
	ops, err := t.measure(loading, itemsPerOp, loop)
	if err != nil {
		return err
	}
	t.Loaded, t.Capped = ops*itemsPerOp, ops < loop.Ops
	if err := t.clock(settleTime, store.Settle); err != nil {
		return err
	}
	loadSeconds := float64(t.Loaded) / t.Figures[loading.rate()]
	t.Figures[loadingAndSettling.rate()] = float64(t.Loaded) / (loadSeconds + t.Figures[settleTime])
	t.Figures[loading.cpu()] = (t.usage().CPU - cpu).Seconds() / float64(t.Loaded)
	t.Figures[writtenBytes] = float64(t.written()-written) / float64(t.Loaded)
	return t.weigh(diskBytes, float64(t.Loaded))
}

// weigh records the size of the store's files, divided by per.
func (t *trial) weigh(f Figure, per float64) error {
	size, err := scenario.DiskBytes(t.config.Dir)
	t.Figures[f] = float64(size) / per
	return err
}

// with opens a store for the length of use.
func with[S engine.Store](open func(engine.Config) (S, error), c engine.Config, use func(S) error) error {
	store, err := open(c)
	if err != nil {
		return err
	}
	return errors.Join(use(store), store.Close())
}

// inOrder runs steps until one fails.
func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
