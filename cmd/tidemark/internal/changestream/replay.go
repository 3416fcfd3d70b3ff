package changestream

import (
	"context"
	"errors"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/table"
	"github.com/tidemark/tidemark/vfs"
)

// Commits with origins of version 1 did not give old rows the new key when a table's key changed. A
// table that adds such a log up keeps rows that later changes replaced, so the log is replayed here.

// needsReplay reports whether the log up to version is such a one, and whole.
func needsReplay(ctx context.Context, from *table.Table, version uint64) (bool, error) {
	log := from.Log()
	status, err := from.Status()
	if err != nil || version == 0 || log.Floor() > 1 || status.Incomplete || status.Unmatched == 0 && version == status.Version {
		return false, err
	}
	if o, err := originAt(log, version); err != nil || !o.withoutTable {
		return false, err
	}
	keys := map[string]bool{}
	for c, err := range log.Read(binlog.Range{Last: version}, binlog.Detail) {
		if err := errors.Join(err, ctx.Err()); err != nil {
			return false, err
		}
		if names, named := keyNames(c.Row); named {
			keys[names] = true
		}
	}
	return len(keys) > 1, nil
}

// keyNames returns the key columns of a logged change. A delete has no key if its row was not found.
func keyNames(row binlog.Row) (names string, named bool) {
	return string(image(nil).parse(row.Key).appendNames(nil)), len(row.Key) > 0 || row.After != nil
}

// withReplayed calls use with a table in memory that has the log's changes up to version.
func withReplayed(ctx context.Context, log *binlog.Log, version uint64, use func(*table.Table) error) (err error) {
	opts := table.Options{Binlog: binlog.Options{Engine: lsm.Options{FS: vfs.NewMem()}}, Table: TableOptions}
	store, err := table.Open("replay", &opts)
	if err != nil {
		return err
	}
	l := &loader{store: store, scratch: &scratch{store: store.Binlog()}, decoder: new(wal2json)}
	defer func() {
		l.discard()
		err = errors.Join(err, store.Close())
	}()
	t := &target{loader: l, summary: Summary{Log: log.Name()}, warned: map[string]bool{}}
	for c, err := range log.Read(binlog.Range{Last: version}, binlog.Detail) {
		if err == nil {
			err = t.replay(ctx, c.Row)
		}
		if err != nil {
			return err
		}
	}
	return use(t.table)
}

func (t *target) replay(ctx context.Context, row binlog.Row) error {
	c := change{Row: row, oldKey: row.Key}
	if len(row.Key) == 0 && row.Before != nil {
		c.oldKey = nil
		c.lookup = image(nil).parse(row.Before).appendNames(nil)
	}
	t.pending = &pending{record: t.record, rowsKey: t.record.Key, changes: []change{c}}
	if names, named := keyNames(row); named {
		t.pending.record.Key = names
	}
	if err := errors.Join(t.apply(ctx), ctx.Err()); err != nil {
		return err
	}
	t.record = t.pending.record
	err := t.loader.open.txn.Commit(table.Commit{})
	t.loader.discard()
	return err
}

// repair gives the table the rows of its replayed log, if it needs that, in one commit.
func (t *target) repair(ctx context.Context, newest origin) error {
	log := t.table.Log()
	needed, err := needsReplay(ctx, t.table, log.Next()-1)
	if !needed {
		return err
	}
	if t.loader.open.txn != nil {
		t.warnOnce("its key changed under an earlier release, so rows from before that may be doubled")
		return nil
	}
	t.warnOnce("its key changed under an earlier release, so the log gets a truncate and every row again")
	return withReplayed(ctx, log, log.Next()-1, func(replayed *table.Table) error {
		txn, err := t.loader.store.Begin()
		if err != nil {
			return err
		}
		defer txn.Close()
		if _, err := txn.Apply(t.table, binlog.Row{Op: binlog.Truncate}); err != nil {
			return err
		}
		for row, err := range storedRows(ctx, replayed) {
			if err == nil {
				_, err = txn.Apply(t.table, binlog.Row{Op: binlog.Insert, Key: row.Key, After: row.Value})
			}
			if err != nil {
				return err
			}
		}
		return txn.Commit(table.Commit{Origin: newest.append(nil)})
	})
}
