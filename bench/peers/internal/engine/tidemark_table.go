package engine

import (
	"errors"

	"github.com/tidemark/tidemark/bench/internal/scenario"
	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/table"
)

// TidemarkTable is the Table of package table. Its field is open to the clone, which no peer has a counterpart for.
type TidemarkTable struct {
	Table  *table.Table
	store  *table.Store
	writes []table.Write
}

// OpenTidemarkTable opens a store with one table.
func OpenTidemarkTable(c Config) (*TidemarkTable, error) {
	store, err := table.Open(c.Dir, &table.Options{Binlog: binlog.Options{Engine: tidemarkOptions(c)}})
	if err != nil {
		return nil, err
	}
	rows, err := store.Table("rows")
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return &TidemarkTable{Table: rows, store: store}, nil
}

// Settle implements Store.
func (t *TidemarkTable) Settle() error { return scenario.Settle(t.store.Binlog()) }

// Sync makes all that the store holds durable.
func (t *TidemarkTable) Sync() error { return t.store.Binlog().Sync() }

// Close implements Store.
func (t *TidemarkTable) Close() error { return t.store.Close() }

// Upsert implements Table.
func (t *TidemarkTable) Upsert(rows []Pair) error {
	t.writes = t.writes[:0]
	for _, row := range rows {
		t.writes = append(t.writes, table.Write{Key: row.Key, Value: row.Value})
	}
	_, err := t.Table.Write(t.writes)
	return err
}

// Rows implements Table.
func (t *TidemarkTable) Rows(visit func(key, value []byte) error) error {
	snapshot, err := t.Table.Snapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close()
	for row, err := range snapshot.Rows(nil, nil) {
		if err == nil {
			err = visit(row.Key, row.Value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Changes implements Table.
func (t *TidemarkTable) Changes(visit func(version uint64, key, before, after []byte) error) error {
	for change, err := range t.Table.Log().Read(binlog.Range{}, binlog.Detail) {
		if err == nil {
			err = visit(change.Version, change.Key, change.Before, change.After)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
