package changestream

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tidemark/tidemark/table"
)

// VisitRows gives a table's rows as of a version, where 0 is the newest, and returns its status. Rows without
// a key come first, oldest first. The others are in the order of their keys, with numbers compared by
// value, and for that the keys are held in memory. The bytes hold until visit returns.
func VisitRows(ctx context.Context, from *table.Table, version uint64, visit func(key, row []byte) error) (table.Status, error) {
	status, err := from.Status()
	if err != nil {
		return status, err
	}
	version = cmp.Or(version, status.Version)
	replay, err := needsReplay(ctx, from, version)
	if err != nil {
		return status, err
	}
	read := func(from *table.Table) (err error) {
		status, err = from.Status()
		if err != nil {
			return err
		}
		if replay {
			version = status.Version
		}
		snapshot, err := from.SnapshotAt(version)
		if err != nil {
			return err
		}
		return errors.Join(visitInOrder(ctx, snapshot, visit), snapshot.Close())
	}
	if replay {
		err = withReplayed(ctx, from.Log(), version, read)
	} else {
		err = read(from)
	}
	return status, err
}

func visitInOrder(ctx context.Context, snapshot *table.Snapshot, visit func(key, row []byte) error) error {
	var keys []sortedKey
	for row, err := range snapshot.Rows(nil, nil) {
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		if len(row.Key) > 0 {
			keys = append(keys, newSortedKey(bytes.Clone(row.Key)))
		} else if err := visit(nil, row.Value); err != nil {
			return err
		}
	}
	slices.SortFunc(keys, sortedKey.compare)
	for _, k := range keys {
		row, err := snapshot.Get(k.key)
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		if err := visit(k.key, row); err != nil {
			return err
		}
	}
	return nil
}
