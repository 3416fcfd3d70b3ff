package changestream

import (
	"bytes"
	"context"
	"iter"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/table"
)

// mixedKeys is the key of an imported table whose rows have keys of different columns.
const mixedKeys = "?"

// keyOf returns a row's key, or nil if it lacks one of the columns.
func keyOf(row []byte, names image) []byte {
	key, missing := image(nil).parse(row).project(nil, names)
	if missing != nil || len(key) == 0 {
		return nil
	}
	return key.appendObject(nil)
}

// rekeyChanges gives the kept changes the key that the table has from now on.
func (t *target) rekeyChanges(names image) {
	for i := range t.pending.changes {
		c := &t.pending.changes[i]
		c.Key = keyOf(c.After, names)
		if c.Op != binlog.Update && c.Op != binlog.Delete {
			continue
		}
		if c.Before == nil {
			c.Before = c.oldKey
		}
		c.oldKey = keyOf(c.Before, names)
		c.lookup = nil
		if c.oldKey == nil {
			c.lookup = image(nil).parse(c.Before).appendNames(nil)
		}
	}
}

// prepareRows makes the stored rows ready for the kept changes: it gives them the table's new key, and
// indexes them by the columns that changes name them by.
func (t *target) prepareRows(ctx context.Context) error {
	p := t.pending
	rekeys := p.record.Key != p.rowsKey
	p.rowsKey = p.record.Key
	if rekeys && p.rows > 0 {
		t.warnOnce("its key changed inside a large transaction, so rows from before keep the old key and may be doubled")
		rekeys = false
	}
	if rekeys {
		t.indexes = nil
	}
	added := t.addIndexes()
	if !rekeys && len(added) == 0 {
		return nil
	}
	if rekeys {
		return t.rekeyRows(storedRows(ctx, t.table))
	}
	for row, err := range storedRows(ctx, t.table) {
		if err != nil {
			return err
		}
		for _, x := range added {
			if err := x.add(row.Key, row.Value); err != nil {
				return err
			}
		}
	}
	return nil
}

// rekeyRows logs a truncate and every row again, so that a consumer gets the new keys too.
func (t *target) rekeyRows(rows iter.Seq2[table.Row, error]) error {
	names := parseNames([]byte(t.pending.record.Key))
	truncated := false
	for row, err := range rows {
		if err != nil {
			return err
		}
		if !truncated {
			truncated = true
			t.warnOnce("its key has changed, so the log has a truncate and every row again")
			if _, err := t.write(binlog.Row{Op: binlog.Truncate}); err != nil {
				return err
			}
		}
		key := keyOf(row.Value, names)
		rival, err := t.get(key)
		if err != nil {
			return err
		}
		if rival != nil || key == nil && len(names) > 0 {
			t.warnOnce("some rows lack the new key or share it; they are kept without a key, where changes do not find them")
			key = nil
		}
		if _, err := t.write(binlog.Row{Op: binlog.Insert, Key: key, After: row.Value}); err != nil {
			return err
		}
	}
	return nil
}

// storedRows gives a table's rows as of its last commit.
func storedRows(ctx context.Context, from *table.Table) iter.Seq2[table.Row, error] {
	return func(yield func(table.Row, error) bool) {
		snapshot, err := from.Snapshot()
		if err != nil {
			yield(table.Row{}, err)
			return
		}
		defer snapshot.Close()
		for row, err := range snapshot.Rows(nil, nil) {
			if err == nil {
				err = ctx.Err()
			}
			if !yield(row, err) {
				return
			}
		}
	}
}

// TableOptions are those of a store that change streams are loaded into.
func TableOptions(string) table.TableOptions { return table.TableOptions{Match: agree} }

// agree reports whether two images share a column, and have equal values in all that they share.
func agree(row, before []byte) bool {
	if differAtStart(row, before) {
		return false
	}
	columns, shared := image(nil).parse(row), false
	finder := columns.finder()
	for _, c := range image(nil).parse(before) {
		at := finder.find(c.name)
		if at >= 0 && !bytes.Equal(respell(c.value), respell(columns[at].value)) {
			return false
		}
		shared = shared || at >= 0
	}
	return shared
}

// differAtStart reports whether two images start with one column, and other values in it. That spares
// parsing most rows of a scan.
func differAtStart(a, b []byte) bool {
	first := func(object []byte) (c column) {
		s := scanner{text: object}
		if s.accept('{') && s.peek() == '"' {
			c.name = s.memberName()
			c.value = respell(s.value())
		}
		return c
	}
	x, y := first(a), first(b)
	return bytes.Equal(x.name, y.name) && !bytes.Equal(x.value, y.value)
}
