package changestream

import (
	"bytes"
	"context"
	"slices"

	"github.com/tidemark/tidemark/binlog"
)

// A Table is the rows that changes add up to. It holds them in memory. The zero value is empty.
type Table struct {
	rows      []*tableRow // in the order they came; deleted ones linger until they are half
	deleted   int
	byKey     map[string]*tableRow
	finder    *finder // made when a key first fails to find a row
	firstKey  []byte  // for its column names
	unmatched int64

	justDeleted []byte // the row that the last change deleted, if it did
}

type tableRow struct {
	key     string
	image   []byte
	deleted bool
}

// Replay applies the changes in a range of a log, whose bounds are as in Read.
func (t *Table) Replay(ctx context.Context, log *binlog.Log, versions binlog.Range) error {
	for c, err := range log.Read(versions, binlog.Detail) {
		if err == nil {
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
		t.apply(c.Row)
	}
	return nil
}

// Unmatched counts the updates and deletes since the last truncate that found no row. Such an
// update inserts its row.
func (t *Table) Unmatched() int64 { return t.unmatched }

func (t *Table) apply(change binlog.Row) {
	t.justDeleted = nil
	var old *tableRow
	switch change.Op {
	case binlog.Truncate:
		*t = Table{}
		return
	case binlog.Insert:
		old = t.byKey[string(change.Key)] // A snapshot may repeat a row.
	case binlog.Update, binlog.Delete:
		if old = t.find(change.Key, change.Before); old == nil {
			t.unmatched++
		}
	}
	switch {
	case change.Op == binlog.Delete && old == nil:
		t.justDeleted = bytes.Clone(change.Before)
	case change.Op == binlog.Delete:
		t.justDeleted = old.image
		t.remove(old)
	case old == nil:
		old = new(tableRow)
		t.rows = append(t.rows, old)
		t.set(old, change)
	default:
		t.finder.remove(old)
		t.set(old, change)
	}
}

// find returns the row with a key or, if there is no key, a row with the values of before.
func (t *Table) find(key, before []byte) *tableRow {
	if row := t.byKey[string(key)]; row != nil {
		return row
	}
	if len(key) > 0 && len(t.byKey) == len(t.rows)-t.deleted && !t.keyChanged(key) {
		return nil
	}
	if t.finder == nil {
		t.finder = new(finder)
		for _, row := range t.rows {
			if !row.deleted {
				t.finder.add(row)
			}
		}
	}
	if len(key) > 0 {
		return t.finder.find(t.rows, key, true) // The row may be from before the table had this key.
	}
	return t.finder.find(t.rows, before, false)
}

// keyChanged reports whether key has other columns than the table's first.
func (t *Table) keyChanged(key []byte) bool {
	names := func(object []byte) []byte { return image(nil).parse(object).appendNames(nil) }
	return !bytes.Equal(names(key), names(t.firstKey))
}

func (t *Table) set(row *tableRow, change binlog.Row) {
	if row.key != string(change.Key) {
		delete(t.byKey, row.key)
		if row.key = string(change.Key); row.key != "" {
			t.addKey(row)
		}
	}
	row.image = append(row.image[:0], change.After...)
	t.finder.add(row)
}

func (t *Table) addKey(row *tableRow) {
	if t.byKey == nil {
		t.byKey, t.firstKey = map[string]*tableRow{}, []byte(row.key)
	}
	t.byKey[row.key] = row
}

func (t *Table) remove(row *tableRow) {
	t.finder.remove(row)
	delete(t.byKey, row.key)
	*row = tableRow{deleted: true}
	if t.deleted++; t.deleted > len(t.rows)/2 {
		t.sweep()
	}
}

func (t *Table) sweep() {
	t.rows, t.deleted = slices.DeleteFunc(t.rows, func(row *tableRow) bool { return row.deleted }), 0
}
