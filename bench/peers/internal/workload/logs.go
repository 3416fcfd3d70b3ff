package workload

import (
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/bench/internal/dataset"
	"github.com/tidemark/tidemark/bench/peers/internal/engine"
)

const replaying phase = "replay"

const manyLogs = 1000

var (
	logMemory     = memory{64 << 20, 256 << 20}
	perByteOfRows = Unit{"B/B", dataset.RowBytes, false}
)

func describeCommits(rows int) string {
	return fmt.Sprintf("%s commits of %d rows of %d bytes",
		Count(rows/dataset.CommitRows), dataset.CommitRows, dataset.RowBytes)
}

func logRows(appendTarget, replayTarget, writtenTarget Target) []Row {
	return slices.Concat(
		loading.rows("append rows", appendTarget),
		[]Row{
			settleRow,
			{"replay rows in order", replaying.rate(), thousandsPerSecond, replayTarget},
			{"replay rows in order, CPU for each", replaying.cpu(), microseconds, Target{}},
			{"written per byte appended", writtenBytes, perByteOfRows, writtenTarget},
			{"on disk per byte appended", diskBytes, perByteOfRows, Target{}},
		})
}

var logWorkload = Workload{
	Name: "binlog", Title: "Binlog",
	Describe: func(size int) string { return describeCommits(size) + ", to one log." },
	Engines:  withNoSync,
	Once:     []string{engine.PebbleNoSync, engine.Badger},
	FullSize: 5_000_000, IsHeadline: true,
	Rows:   logRows(times(2.5), times(2.5), atMost(1.6*dataset.RowBytes)),
	memory: logMemory,
	run:    func(t *trial) error { return runLogs(t, 1) },
}

var manyLogsWorkload = Workload{
	Name: "binlog-1k", Title: "Binlog, 1,000 logs",
	Describe: func(size int) string { return describeCommits(size) + ", to " + Count(manyLogs) + " logs in turn." },
	Engines:  equallyDurable,
	Once:     equallyDurable[1:],
	Brief:    []string{engine.GoLevelDB, engine.Badger},
	FullSize: logWorkload.FullSize,
	Rows: logRows(Target{Rival: Itself, Bound: 0.75, Workload: logWorkload.Name, Figure: loading.rate(), Name: "one log"},
		Target{}, Target{}),
	memory: logMemory,
	run:    func(t *trial) error { return runLogs(t, manyLogs) },
}

var syncedLogWorkload = Workload{
	Name: "binlog-synced", Title: "Binlog, synced",
	Describe: func(int) string { return "The same commits to one log, each with an fsync, for two phases." },
	Engines:  equallyDurable,
	Rows:     loading.rows("append rows", times(1.1)),
	memory:   logMemory,
	run:      runSyncedLog,
}

func withLogs(c engine.Config, logs int, use func(engine.Logs) error) error {
	return with(func(c engine.Config) (engine.Logs, error) { return engine.OpenLogs(c, logs) }, c, use)
}

// appendInTurn returns a function that writes the i-th commit of a load.
func appendInTurn(store engine.Logs, logs int) func(i int) error {
	var commit dataset.Commit
	return func(i int) error {
		version := uint64(i/logs + 1)
		return store.Append(i%logs, version, commit.Fill(i%logs, version))
	}
}

// replayAll checks every row of the commits that appendInTurn wrote.
func replayAll(store engine.Logs, logs, commits int) error {
	for log := range min(logs, commits) {
		replay := dataset.Replay{Log: log}
		if err := store.Replay(log, replay.Visit); err != nil {
			return err
		}
		if err := replay.Finish((commits - log + logs - 1) / logs); err != nil {
			return err
		}
	}
	return nil
}

func runLogs(t *trial, logs int) error {
	return withLogs(t.config, logs, func(store engine.Logs) error {
		if err := t.load(store, dataset.CommitRows, appendInTurn(store, logs)); err != nil {
			return err
		}
		return t.once(replaying, t.Loaded, func() error { return replayAll(store, logs, t.Loaded/dataset.CommitRows) })
	})
}

func runSyncedLog(t *trial) error {
	const mostBytesPerSecond = 64 << 20
	t.syncWrites(mostBytesPerSecond)
	return withLogs(t.config, 1, func(store engine.Logs) error {
		loop := t.forPhase(1, appendInTurn(store, 1))
		loop.Limit *= 2
		commits, err := t.measure(loading, dataset.CommitRows, loop)
		if err != nil {
			return err
		}
		return replayAll(store, 1, commits)
	})
}
