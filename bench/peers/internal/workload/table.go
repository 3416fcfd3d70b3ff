package workload

import (
	"context"
	"errors"
	"fmt"

	"github.com/tidemark/tidemark/bench/internal/dataset"
	"github.com/tidemark/tidemark/bench/peers/internal/engine"
)

const tableUpserts = 3_000_000

func tableKeys(upserts int) int { return upserts / 3 * 2 }

func describeUpserts(size int) string {
	return fmt.Sprintf("%s upserts of %d bytes over %s keys of %d, %d to a commit",
		Count(size), dataset.RowBytes, Count(tableKeys(size)), dataset.KeyBytes, dataset.CommitRows)
}

var tableWorkload = Workload{
	Name: "table", Title: "Table",
	Describe: func(size int) string {
		return describeUpserts(size) + ". Each is logged with the row that it replaces."
	},
	Engines:  []string{engine.Tidemark, engine.RocksDB, engine.Pebble, engine.PebbleBlob},
	FullSize: tableUpserts, IsHeadline: true,
	Rows: append(loading.rows("upsert rows", times(3)),
		settleRow,
		Row{"written per upsert", writtenBytes, bytesUnit, Target{}},
		Row{"on disk per upsert", diskBytes, bytesUnit, Target{}}),
	memory: logMemory,
	run: func(t *trial) error {
		return with(engine.OpenTable, t.config, func(store engine.Table) error {
			upserts := dataset.NewUpserts(tableKeys(t.Size))
			if err := loadTable(t, store, upserts); err != nil {
				return err
			}
			return checkTable(store, upserts)
		})
	},
}

var tableCloneWorkload = Workload{
	Name: "table-clone", Title: "Table, clone",
	Describe: func(size int) string {
		return "After " + describeUpserts(size) + ", the rows and the log are cloned to a new store in the same process."
	},
	Engines:  onlyTidemark,
	FullSize: tableUpserts,
	Rows:     cloneRows("table-clone"),
	memory:   logMemory, stores: 2,
	run: runTableClone,
}

func loadTable(t *trial, store engine.Table, upserts *dataset.Upserts) error {
	var commit [dataset.CommitRows]dataset.Upsert
	var rows [dataset.CommitRows]engine.Pair
	return t.load(store, len(rows), func(int) error {
		upserts.Next(&commit)
		for i := range rows {
			rows[i] = engine.Pair{Key: commit[i].Key[:], Value: commit[i].After}
		}
		return store.Upsert(rows[:])
	})
}

func checkTable(store engine.Table, upserts *dataset.Upserts) error {
	return errors.Join(upserts.CheckRows(store.Rows), upserts.CheckChanges(store.Changes))
}

func runTableClone(t *trial) error {
	upserts := dataset.NewUpserts(tableKeys(t.Size))
	return cloneSteps[*engine.TidemarkTable]{
		open: engine.OpenTidemarkTable,
		load: func(source *engine.TidemarkTable) error { return loadTable(t, source, upserts) },
		clone: func(source, replica *engine.TidemarkTable) error {
			_, err := replica.Table.Clone(context.Background(), source.Table)
			return errors.Join(err, replica.Sync())
		},
		check: func(replica *engine.TidemarkTable) error { return checkTable(replica, upserts) },
	}.run(t)
}
