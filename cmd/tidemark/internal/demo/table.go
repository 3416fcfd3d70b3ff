package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"time"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/table"
)

const (
	tableKeys        = 20_000
	tableCommits     = 1000
	upsertsPerCommit = 100
	keptVersions     = 10
)

// A TableReport is what [Table] measured.
type TableReport struct {
	Upserts      Rate   `json:"upserts"`
	Rows         int64  `json:"rows"`
	Updates      int64  `json:"updates"` // in the log, each with its true before image
	KeptVersions uint64 `json:"kept_versions"`
	Cloned       Rate   `json:"cloned"` // rows
}

// Table upserts rows in a table in dir, expires most of its log, and clones it to a new replica.
func Table(ctx context.Context, dir string) (report TableReport, err error) {
	err = withTable(filepath.Join(dir, "table"), func(source *table.Table) error {
		started := time.Now()
		if err := upsert(ctx, source); err != nil {
			return err
		}
		report.Upserts = rateSince(started, tableCommits*upsertsPerCommit)
		rows, updates, err := replay(source.Log())
		if err != nil {
			return err
		}
		report.Rows, report.Updates = int64(len(rows)), updates
		if err := source.Log().SetRetention(binlog.Retention{MaxVersions: keptVersions}); err != nil {
			return err
		}
		report.KeptVersions = source.Log().Next() - source.Log().Floor()
		return withTable(filepath.Join(dir, "late"), func(replica *table.Table) error {
			started := time.Now()
			if _, err := replica.Clone(ctx, source); err != nil {
				return err
			}
			report.Cloned = rateSince(started, report.Rows)
			return cmp.Or(checkRows(source, rows), checkRows(replica, rows))
		})
	})
	return report, err
}

func withTable(dir string, use func(*table.Table) error) error {
	store, err := table.Open(dir, nil)
	if err != nil {
		return err
	}
	t, err := store.Table("shop.stock")
	if err == nil {
		err = use(t)
	}
	return errors.Join(err, store.Close())
}

func upsert(ctx context.Context, t *table.Table) error {
	random := rand.New(rand.NewPCG(3, 4))
	writes := make([]table.Write, upsertsPerCommit)
	for range tableCommits {
		for i := range writes {
			id := random.IntN(tableKeys)
			writes[i].Key = fmt.Appendf(writes[i].Key[:0], "%d", id)
			writes[i].Value = fmt.Appendf(writes[i].Value[:0], `{"id":%d,"count":%d}`, id, random.Uint32())
		}
		_, err := t.Write(writes)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// replay adds a log up, and checks each before image on the way.
func replay(log *binlog.Log) (rows map[string]string, updates int64, err error) {
	rows = map[string]string{}
	for change, err := range log.Read(binlog.Range{}, binlog.Detail) {
		if err != nil {
			return nil, 0, err
		}
		if old := rows[string(change.Key)]; old != string(change.Before) {
			return nil, 0, fmt.Errorf("version %d has the before image %q for the row %q", change.Version, change.Before, old)
		}
		if change.Op == binlog.Update {
			updates++
		}
		rows[string(change.Key)] = string(change.After)
	}
	return rows, updates, nil
}

func checkRows(t *table.Table, want map[string]string) error {
	snapshot, err := t.Snapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close()
	got := map[string]string{}
	for row, err := range snapshot.Rows(nil, nil) {
		if err != nil {
			return err
		}
		got[string(row.Key)] = string(row.Value)
	}
	if !maps.Equal(got, want) {
		return fmt.Errorf("the table's %d rows differ from the %d that its log adds up to", len(got), len(want))
	}
	return nil
}
