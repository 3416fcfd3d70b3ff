package changestream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
)

// A target turns the changes of one table into commits of its log.
type target struct {
	store   *binlog.Store
	decoder decoder
	history history
	summary Summary

	// The names of the table's columns, as of the last change and as of the last commit.
	columns, storedColumns []byte
	// table holds the log's rows once a change has needed its old row, which few tables' do.
	table *Table

	// The open transaction.
	inTransaction bool
	mark          mark
	first         fingerprint // as of the first of the changes
	changes       []change
	rows          []binlog.Row // made from the changes by prepare
	bytes         int64

	scratch image
	buffer  []byte
}

// A change is a row as the stream gave it. Key is that of After.
type change struct {
	binlog.Row
	oldKey   []byte // nil if the table has no key or the stream names the old row by other columns
	keyNames []byte // set if oldKey must be looked up
	partial  bool   // After lacks values that the old row has
}

func (t *target) describe(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("table %.200s: %w", t.summary.Log, err)
}

// open finds the log and does not create it, so that a bad transaction leaves no trace.
func (t *target) open() error {
	if len(t.summary.Log) > binlog.MaxNameBytes {
		return fmt.Errorf("%w: a name may have %d bytes at most", lsm.ErrTooLarge, binlog.MaxNameBytes)
	}
	log, err := t.store.Lookup(t.summary.Log)
	if errors.Is(err, lsm.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	t.history.log = log
	newest, err := t.history.originAt(0)
	t.history.newest = newest.mark
	t.columns, t.storedColumns = newest.columns, newest.columns
	return err
}

// add checks a change and keeps it until the commit.
func (t *target) add(e *event, keys *Keys, a *arena) error {
	c := change{Row: binlog.Row{Op: e.op}}
	if e.op == binlog.Update || e.op == binlog.Delete {
		c.Before = a.object(e.before)
	}
	if e.op == binlog.Update || e.op == binlog.Insert {
		c.After = a.object(e.after)
		c.partial = t.noteColumns(e) || slices.ContainsFunc(e.after, column.isPlaceholder)
	}
	if e.op != binlog.Truncate {
		if err := t.setKeys(&c, e, keys, a); err != nil {
			return err
		}
	}
	t.changes = append(t.changes, c)
	t.bytes += rowBytes(c.Row)
	return checkLimits(c.Row, len(t.changes), t.bytes)
}

func (t *target) setKeys(c *change, e *event, keys *Keys, a *arena) error {
	names, known := keys.columns(t.summary.Log, e)
	t.summary.KeyUnknown = !known
	var missing []byte
	if c.After != nil {
		if t.scratch, missing = e.after.project(t.scratch[:0], names); missing != nil {
			return fmt.Errorf("the row has no key column %s; give each table its key with --key TABLE=COLUMNS", missing)
		}
		c.Key = a.object(t.scratch)
	}
	switch {
	case c.Before != nil:
		if t.scratch, missing = e.before.project(t.scratch[:0], names); missing == nil {
			c.oldKey = a.object(t.scratch)
		} else {
			c.keyNames = names.appendNames(nil)
		}
	case c.Op == binlog.Delete:
		return errors.New("the delete has no old values, so its row cannot be identified; " +
			"set the table's REPLICA IDENTITY at the source")
	case c.Op == binlog.Update && len(names) == 0:
		return errors.New("the update has no old values and the table no key, so its row cannot be identified; " +
			"name the key columns with --key")
	case c.Op == binlog.Update:
		c.oldKey = c.Key
	}
	return nil
}

// noteColumns follows the table's columns, and reports whether e lacks any. An insert has them all.
func (t *target) noteColumns(e *event) (partial bool) {
	if t.buffer = e.after.appendNames(t.buffer[:0]); bytes.Equal(t.buffer, t.columns) {
		return false
	}
	if e.op == binlog.Insert {
		t.columns = bytes.Clone(t.buffer)
		return false
	}
	all := slices.Clone(e.after).withMissing(parseNames(t.columns), anyValue)
	t.columns = all.appendNames(nil)
	return len(all) > len(e.after)
}

func rowBytes(row binlog.Row) int64 {
	return int64(len(row.Key)) + int64(len(row.Before)) + int64(len(row.After))
}

// checkLimits is Append's check made early, before any log has taken its part of the transaction.
func checkLimits(row binlog.Row, rows int, commitBytes int64) error {
	switch {
	case rowBytes(row) > binlog.MaxRowBytes:
		return fmt.Errorf("%w: a row's key and images may have %d bytes at most", lsm.ErrTooLarge, binlog.MaxRowBytes)
	case rows > binlog.MaxCommitRows || commitBytes > binlog.MaxCommitBytes:
		return fmt.Errorf("%w: a transaction may have %d rows and %d bytes in one table at most",
			lsm.ErrTooLarge, binlog.MaxCommitRows, binlog.MaxCommitBytes)
	}
	return nil
}

// dropIfHeld forgets the changes so far if the log has a commit with the current mark.
func (t *target) dropIfHeld(ctx context.Context) error {
	held, err := t.history.holds(ctx, t.mark)
	if held {
		t.drop()
	}
	return err
}

func (t *target) drop() {
	t.summary.Repeats++
	t.reset()
}

func (t *target) origin() origin { return origin{t.mark, t.first, t.columns} }

// prepare makes the rows to append, which are none if the log holds the transaction.
func (t *target) prepare(ctx context.Context, a *arena) error {
	if len(t.changes) == 0 {
		return nil
	}
	if err := t.dropIfHeld(ctx); err != nil {
		return err
	}
	if len(t.changes) > 0 && t.history.firsts[t.first] {
		t.drop() // The stream was cut inside a transaction that an earlier load saw more of.
	}
	t.bytes = 0
	for _, c := range t.changes {
		if c.partial || c.keyNames != nil {
			if err := t.consultOldRow(ctx, &c, a); err != nil {
				return err
			}
		}
		if err := t.emitChange(c); err != nil {
			return err
		}
	}
	if t.buffer = t.origin().append(t.buffer[:0]); len(t.buffer) > binlog.MaxOriginBytes {
		return fmt.Errorf("%w: the column names may have about %d bytes together", lsm.ErrTooLarge, binlog.MaxOriginBytes)
	}
	return nil
}

func (t *target) emitChange(c change) error {
	switch {
	case c.Op == binlog.Delete:
		c.Key = c.oldKey
	case c.Op == binlog.Update && c.oldKey != nil && !bytes.Equal(c.oldKey, c.Key):
		if err := t.emit(binlog.Row{Op: binlog.Delete, Key: c.oldKey, Before: c.Before}); err != nil {
			return err
		}
		c.Op, c.Before = binlog.Insert, nil
	}
	return t.emit(c.Row)
}

func (t *target) emit(row binlog.Row) error {
	t.rows = append(t.rows, row)
	t.bytes += rowBytes(row)
	if t.table != nil {
		t.table.apply(row)
	}
	return checkLimits(row, len(t.rows), t.bytes)
}

func (t *target) append(at time.Time) (err error) {
	if len(t.rows) == 0 {
		return nil
	}
	if t.history.log == nil {
		if t.history.log, err = t.store.Log(t.summary.Log); err != nil {
			return err
		}
	}
	if _, err := t.history.log.Append(binlog.Commit{Time: at, Rows: t.rows, Origin: t.buffer}); err != nil {
		return err
	}
	t.history.newest = t.mark
	t.history.remember(t.origin())
	t.storedColumns = t.columns
	t.summary.Commits++
	t.summary.Rows += int64(len(t.rows))
	return nil
}

// reset forgets what has not been appended.
func (t *target) reset() {
	clear(t.changes)
	clear(t.rows)
	t.changes, t.rows, t.bytes, t.columns = t.changes[:0], t.rows[:0], 0, t.storedColumns
}
