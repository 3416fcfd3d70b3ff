package changestream

import (
	"context"
	"slices"

	"github.com/tidemark/tidemark/binlog"
)

// consultOldRow takes from the row that c replaces what the stream left out: unchanged large
// values, and the old key. If the row is older than the log, c stays as it is.
func (t *target) consultOldRow(ctx context.Context, c *change, a *arena) error {
	if t.table == nil {
		if err := t.replay(ctx); err != nil {
			return err
		}
	}
	var old []byte
	if c.Op == binlog.Insert {
		old = t.table.justDeleted // Debezium sends a changed key as a delete and a create.
	} else if row := t.table.find(c.oldKey, c.Before); row != nil {
		old = row.image
	}
	oldRow := image(nil).parse(old)
	if c.keyNames != nil {
		if key, missing := oldRow.project(nil, parseNames(c.keyNames)); missing == nil {
			c.oldKey = a.object(key)
		}
	}
	if c.partial {
		columns := parseNames(t.columns)
		oldRow = slices.DeleteFunc(oldRow, func(old column) bool { return columns.find(old.name, 0) < 0 })
		c.After = a.object(t.decoder.complete(t.scratch.parse(c.After), oldRow))
	}
	return nil
}

// replay builds the table from the log and the open transaction.
func (t *target) replay(ctx context.Context) error {
	t.table = new(Table)
	if t.history.log != nil {
		for _, held := range t.history.log.Versions() {
			if err := t.table.Replay(ctx, t.history.log, held); err != nil {
				return err
			}
		}
	}
	for _, row := range t.rows {
		t.table.apply(row)
	}
	return nil
}
