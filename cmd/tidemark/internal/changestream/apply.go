package changestream

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
)

// apply gives the kept changes to the Txn, with what the stream left out taken from the stored rows.
func (t *target) apply(ctx context.Context) error {
	p := t.pending
	var err error
	if t.table == nil {
		t.table, err = t.loader.store.Table(t.summary.Log)
		if err != nil {
			return err
		}
	}
	if _, err := t.loader.txn(); err != nil {
		return err
	}
	if err := t.prepareRows(ctx); err != nil {
		return err
	}
	moved := findMoves(p.changes)
	for i := range p.changes {
		c := &p.changes[i]
		deleted := t.lastDelete
		t.lastDelete = nil
		switch c.Op {
		case binlog.Truncate:
			_, err = t.write(c.Row)
		case binlog.Insert:
			err = t.applyInsert(c, deleted, moved)
		case binlog.Update, binlog.Delete:
			err = t.applyToOldRow(c, moved, i == len(p.changes)-1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// moves has the places of Debezium's creates that lack values. It sends a changed key as a delete and a
// create at one position, and Kafka's partitions may put other changes between the two, or swap them.
type moves map[fingerprint]*move

type move struct {
	deletes int
	delete  *change // the last at the place
	row     []byte  // what it deleted, once it has been applied
}

func findMoves(changes []change) moves {
	var found moves
	for i := range changes {
		if c := &changes[i]; c.Op == binlog.Insert && c.partial {
			if found == nil {
				found = moves{}
			}
			found[c.place] = new(move)
		}
	}
	for i := range changes {
		if m := found[changes[i].place]; m != nil && changes[i].Op == binlog.Delete {
			m.deletes++
			m.delete = &changes[i]
		}
	}
	return found
}

// movedRow returns the row that a create continues, or nil. deleted is from the change before it.
func (t *target) movedRow(c *change, deleted *deletedRow, m *move) ([]byte, error) {
	switch {
	case deleted != nil && deleted.place == c.place:
		return deleted.row, nil
	case m.deletes != 1 || !c.located:
		return nil, nil
	case m.row != nil:
		return m.row, nil
	}
	old, err := t.findOldRow(m.delete)
	if old == nil {
		return m.delete.Before, err
	}
	return old, err
}

func (t *target) applyInsert(c *change, deleted *deletedRow, moved moves) error {
	if c.partial {
		old, err := t.movedRow(c, deleted, moved[c.place])
		if err != nil {
			return err
		}
		t.complete(c, old)
	}
	replaced, err := t.write(c.Row)
	switch {
	case !replaced || len(c.Key) == 0:
	case c.late:
		t.warnOfLateChange()
	case !c.snapshot:
		t.warnOnce("an insert replaced a row with its key %.200s: the stream lacks a delete, or the key is not unique", c.Key)
	}
	return err
}

func (t *target) warnOfLateChange() {
	t.warnOnce("a change replaced a row though it is older than what earlier loads stored; load files in order")
}

func (t *target) applyToOldRow(c *change, moved moves, last bool) error {
	isMoved := moved[c.place] != nil
	keepsOld := c.Op == binlog.Delete && t.loader.decoder.namesEveryColumn() && (isMoved || last)
	var old []byte
	if c.partial || c.lookup != nil || keepsOld {
		var err error
		old, err = t.findOldRow(c)
		if err != nil {
			return err
		}
	}
	if c.partial {
		t.complete(c, old)
	}
	if old != nil {
		c.Before = old
	}
	if keepsOld {
		t.lastDelete = &deletedRow{place: c.place, row: bytes.Clone(c.Before)}
	}
	if keepsOld && isMoved {
		moved[c.place].row = t.lastDelete.row
	}
	row := c.Row
	changesKey := c.Op == binlog.Update && c.oldKey != nil && !bytes.Equal(c.oldKey, c.Key)
	if c.Op == binlog.Delete || changesKey {
		row = binlog.Row{Op: binlog.Delete, Key: c.oldKey, Before: c.Before}
	}
	found, err := t.write(row)
	switch {
	case err != nil:
		return err
	case !found:
		t.warnOnce("an update or delete found no row, so its before image is only what the stream sent: " +
			"the table has rows older than the log, or needs --key")
	case c.late:
		t.warnOfLateChange()
	}
	if !changesKey {
		return nil
	}
	return t.applyInsert(&change{Row: binlog.Row{Op: binlog.Insert, Key: c.Key, After: c.After}}, nil, nil)
}

// findOldRow returns the row that c changes, or nil, and sets c.oldKey to its key.
func (t *target) findOldRow(c *change) ([]byte, error) {
	old, err := t.get(c.oldKey)
	if old != nil || err != nil {
		return old, err
	}
	x := t.indexOn(c.lookup)
	if x == nil {
		return nil, nil
	}
	entry, found, err := x.find(c.Before)
	if !found || len(entry.key) == 0 {
		return entry.row, err
	}
	c.oldKey = entry.key
	return t.get(entry.key)
}

// get returns nil if there is no such row.
func (t *target) get(key []byte) ([]byte, error) {
	if len(key) == 0 {
		return nil, nil
	}
	row, err := t.loader.open.txn.Get(t.table, key)
	if errors.Is(err, lsm.ErrNotFound) {
		return nil, nil
	}
	return row, err
}

// complete gives c the values that the source left out as unchanged.
func (t *target) complete(c *change, old []byte) {
	columns := parseNames([]byte(t.pending.record.columns))
	known := columns.finder()
	oldRow := slices.DeleteFunc(image(nil).parse(old), func(c column) bool { return known.find(c.name) < 0 })
	after := image(nil).parse(c.After)
	whole := after
	if t.loader.decoder.namesEveryColumn() {
		whole.fillPlaceholders(oldRow)
	} else {
		whole = after.withMissing(oldRow, mayBeOutOfLine)
		if sure := after.withMissing(oldRow, isLarge); old != nil && len(sure) < len(after.withMissing(oldRow, anyValue)) {
			t.pending.record.MixedColumns = true
			t.warnOnce("an update lacks a column whose value was small, so it was probably dropped or renamed; " +
				"if it held a string, updated rows keep it until the table's next insert")
		}
	}
	if old == nil && len(whole) < len(columns) || slices.ContainsFunc(whole, column.isPlaceholder) {
		t.warnOnce("the source left out an unchanged large value of row %.200s, which is not held: "+
			"the row lacks it, or has Debezium's placeholder for it", c.Key)
	}
	if len(whole) > 0 {
		c.After = whole.appendObject(make([]byte, 0, whole.objectBytes()))
	}
}

// write applies one change to the table and its indexes, and reports whether it met a row.
func (t *target) write(row binlog.Row) (found bool, err error) {
	var old []byte
	if len(t.indexes) > 0 && row.Op != binlog.Truncate {
		old, err = t.get(row.Key)
		if err != nil {
			return false, err
		}
	}
	found, err = t.loader.open.txn.Apply(t.table, row)
	if err != nil {
		return false, err
	}
	t.pending.rows++
	if len(row.Key) == 0 && found {
		old = row.Before
	}
	for _, x := range t.indexes {
		if err := x.update(row, old); err != nil {
			return false, err
		}
	}
	return found, nil
}
