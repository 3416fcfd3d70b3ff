package workload

import (
	"slices"
	"strconv"

	"github.com/tidemark/tidemark/bench/internal/dataset"
	"github.com/tidemark/tidemark/bench/peers/internal/engine"
)

var (
	onlyTidemark   = []string{engine.Tidemark}
	withFullPeers  = []string{engine.Tidemark, engine.RocksDB, engine.Pebble}
	equallyDurable = []string{engine.Tidemark, engine.RocksDB, engine.Pebble, engine.GoLevelDB, engine.Badger}
	withNoSync     = []string{
		engine.Tidemark, engine.RocksDB, engine.Pebble, engine.PebbleNoSync, engine.GoLevelDB, engine.Badger,
	}
)

// defaultMemory is what Tidemark takes when no option is set.
var defaultMemory = memory{64 << 20, 64 << 20}

var (
	fewQueues = queueWorkload("cq-1k", 1000,
		queueTargets{append: 8, pull: 4, tail: 8, expiry: 100, diskBytes: 7.5, writtenBytes: 60})
	manyQueues = queueWorkload("cq-100k", 100_000,
		queueTargets{append: 5, pull: 3, tail: 3, expiry: 50, diskBytes: 11, writtenBytes: 80})
	randomFill = fill{keysPerWrite: batchKeys, order: dataset.Shuffle, thenRead: true, writtenTarget: times(1)}.
			workload("plain-random", "Plain keys, random batches", 0, timesGoPeers(1.3))
	singleFill = fill{keysPerWrite: 1, order: dataset.Shuffle}.
			workload("plain-single", "Plain keys, random single writes", plainKeys/4, timesGoPeers(1))
	ascendingFill = fill{keysPerWrite: batchKeys, order: ascending}.
			workload("plain-ascending", "Plain keys, ascending batches", 0, times(1.3))
)

// All lists the workloads in the order of the report.
var All = withMemoryRows(
	fewQueues, manyQueues, latencyWorkload, lightWorkload,
	steadyWorkload("steady-cq-1k", 1000, steadyTargets{append: 15, writtenBytes: 52, diskBytes: 9}),
	steadyWorkload("steady-cq-100k", 100_000, steadyTargets{append: 10, writtenBytes: 78, diskBytes: 14}),
	logWorkload, syncedLogWorkload, manyLogsWorkload, cloneWorkload,
	tableWorkload, tableCloneWorkload,
	messageWorkload,
	randomFill, singleFill, ascendingFill, syncedPlainWorkload,
	transactionWorkload,
	beyondPlainWorkload, beyondQueuesWorkload,
	// Each pace is about half of the rate that the slower of RocksDB and Pebble has in docs/benchmarks.csv.
	paced(fewQueues, 3_000_000, 114_000), paced(logWorkload, 2_000_000, 480_000),
	paced(randomFill, 1_200_000, 165_000), paced(ascendingFill, 3_000_000, 780_000),
	filterWorkload, quickWorkload,
	grown(fewQueues), grown(manyQueues), grown(logWorkload), grown(randomFill),
)

// withMemoryRows ends each workload's table with its peak memory. The target allows a quarter over the budgets, and a
// fixed overhead for the runtime, the program and the workload's own data.
func withMemoryRows(all ...Workload) []Workload {
	const overheadBytes = 64 << 20
	for i, w := range all {
		budgets := float64(w.memory.memtableBytes+w.memory.cacheBytes) * float64(max(w.stores, 1))
		all[i].Rows = append(slices.Clip(w.Rows), Row{"peak memory", PeakMemory, mebibytes, atMost(1.25*budgets + overheadBytes)})
	}
	return all
}

// paceKept is above 1 for an engine that fell behind.
const paceKept Figure = "pace"

// paced returns the load of a workload at a fixed number of items a second, for the latency of its calls.
func paced(base Workload, size, pace int) Workload {
	return Workload{
		Name: "paced-" + base.Name, Title: base.Title + ", paced",
		Describe: func(size int) string { return base.Describe(size) + " The pace is " + Count(pace) + " a second." },
		Engines:  withFullPeers,
		FullSize: size,
		Rows: []Row{
			{"p99 of a write", loading.p99(), microseconds, times(1)},
			{"slowest write", loading.slowest(), milliseconds, Target{}},
			{"time taken, of what the pace allows", paceKept, percent, Target{}},
		},
		memory: plainMemory, // A larger memtable might never fill.
		run: func(t *trial) error {
			t.pace = float64(pace)
			err := base.run(t)
			t.Figures[paceKept] = t.pace / t.Figures[loading.rate()]
			return err
		},
	}
}

// grown returns a workload at ten times the size, where each item may take twice as long.
func grown(base Workload) Workload {
	w := base
	w.Name, w.Title = "growth-"+base.Name, base.Title+", at ten times the size"
	w.Engines, w.IsHeadline, w.IsGrowth = onlyTidemark, false, true
	w.FullSize = 10 * base.FullSize
	w.Rows = nil
	for _, row := range base.Rows {
		row.Target = Target{}
		switch {
		case row.Unit.IsRate:
			row.Target = Target{Rival: Itself, Bound: 0.5, Workload: base.Name, Figure: row.Figure, Name: "the usual size"}
		case row.Figure == expiryTime: // It is one time for ten times the items.
			row.Target = Target{Rival: Itself, Bound: 0.05, Workload: base.Name, Figure: row.Figure, Name: "the usual size"}
		}
		w.Rows = append(w.Rows, row)
	}
	return w
}

// Count writes a number with commas.
func Count(n int) string {
	digits := strconv.Itoa(n)
	for at := len(digits) - 3; at > 0 && digits[at-1] != '-'; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}
