package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pglogrepl"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/table"
)

// copyCommitBytes is about how much of a copy goes into one commit.
const copyCommitBytes = 2 << 20

// copyStale copies the tables that need it, and empties those that are gone. The store must be at the
// snapshot's position.
func (f *follower) copyStale(ctx context.Context, snap snapshot) error {
	tables, err := snap.readCatalog(ctx, f.state.source.Name, allTables)
	if err != nil {
		return err
	}
	for _, name := range f.goneFrom(tables) {
		if err := f.empty(name, snap.position); err != nil {
			return err
		}
	}
	if err := snap.exec(ctx, lockTimeout(firstSnapshotWait), "SAVEPOINT unlocked"); err != nil {
		return err
	}
	for _, t := range tables {
		if !f.needsCopy(t) {
			continue
		}
		if err := f.copyIfUnchanged(ctx, snap, t); err != nil {
			return fmt.Errorf("copying %q: %w", t.storedName(), err)
		}
		if err := snap.exec(ctx, "ROLLBACK TO unlocked"); err != nil {
			return err
		}
	}
	return nil
}

// empty truncates a table that the source has dropped or renamed. Its log stays for its consumers.
func (f *follower) empty(name string, at pglogrepl.LSN) error {
	w, err := f.newCopyWriter(name, at)
	if err != nil {
		return err
	}
	defer w.close()
	if err := w.write(binlog.Row{Op: binlog.Truncate}); err != nil {
		return err
	}
	f.state.forgetTable(&w.own, name)
	f.opts.Logger.Info("emptying a table that the source dropped or renamed", "table", name)
	return w.commit()
}

// copyIfUnchanged leaves a table for the next snapshot if it is busy, or was altered or truncated since
// this one: an older snapshot may see such a table as empty.
func (f *follower) copyIfUnchanged(ctx context.Context, snap snapshot, t sourceTable) error {
	err := snap.exec(ctx, "LOCK TABLE "+t.ownRows()+" IN ACCESS SHARE MODE")
	if isBusyOrGone(err) {
		f.warnOnce(t.storedName(), "a table is not copied yet", err.Error())
		return nil
	}
	if err != nil {
		return err
	}
	now, err := f.control.readCatalog(ctx, f.state.source.Name, t.OID)
	if err != nil || len(now) == 0 || now[0].relation != t.relation || now[0].Definition != t.Definition || now[0].File != t.File {
		return err
	}
	w, err := f.newCopyWriter(t.storedName(), snap.position)
	if err != nil {
		return err
	}
	defer w.close()
	return w.copy(ctx, snap, t)
}

// A copyWriter makes a stored table equal to a snapshot's, in commits of bounded size.
type copyWriter struct {
	*follower
	table    *table.Table
	origin   []byte
	progress Progress

	txn     *table.Txn // nil until the next commit has a change
	own     lsm.Batch
	pending int  // bytes since the last commit
	atomic  bool // all goes into one commit
}

func (f *follower) newCopyWriter(name string, at pglogrepl.LSN) (*copyWriter, error) {
	t, err := f.openTable(name)
	return &copyWriter{follower: f, table: t, origin: fmt.Appendf(nil, `{"lsn":"%s","copy":true}`, at)}, err
}

func (w *copyWriter) copy(ctx context.Context, snap snapshot, t sourceTable) error {
	name := t.storedName()
	w.progress = Progress{Table: name, Estimate: t.Estimate}
	w.state.setTable(&w.own, name, tableState{})
	w.forgetSeen()
	if err := w.commit(); err != nil {
		return err
	}
	held, err := w.table.Snapshot()
	if err != nil {
		return err
	}
	defer held.Close()
	switch {
	case isEmpty(held):
		err = w.readRows(ctx, snap, t, w.insert)
	case hasKey(t.Columns):
		err = w.compare(ctx, snap, t, held)
	default:
		err = w.replace(ctx, snap, t)
	}
	if err != nil {
		return err
	}
	w.state.setTable(&w.own, name, tableState{OID: t.OID, Partitions: t.Partitions, Columns: t.Columns, Definition: t.Definition})
	w.forgetSeen()
	w.progress.Done = true
	return w.commit()
}

func isEmpty(held *table.Snapshot) bool {
	for range held.Rows(nil, nil) {
		return false // Also for an error, which the copy then meets again.
	}
	return true
}

func (w *copyWriter) insert(key, row []byte) error {
	return w.write(binlog.Row{Op: binlog.Insert, Key: key, After: row})
}

// replace is for rows without a key, which cannot be compared one by one.
func (w *copyWriter) replace(ctx context.Context, snap snapshot, t sourceTable) error {
	w.atomic = true
	if err := w.write(binlog.Row{Op: binlog.Truncate}); err != nil {
		return err
	}
	return w.readRows(ctx, snap, t, w.insert)
}

// compare writes the rows that are new or differ, and deletes the held rows that the source lacks.
func (w *copyWriter) compare(ctx context.Context, snap snapshot, t sourceTable, held *table.Snapshot) error {
	err := w.readRows(ctx, snap, t, func(key, row []byte) error {
		w.own.Set(w.state.family, seenKey(key), nil)
		old, err := held.Get(key)
		switch {
		case errors.Is(err, lsm.ErrNotFound):
			return w.insert(key, row)
		case err != nil || bytes.Equal(old, row):
			return err
		default:
			return w.write(binlog.Row{Op: binlog.Update, Key: key, After: row})
		}
	})
	if err != nil {
		return err
	}
	if err := w.commit(); err != nil {
		return err
	}
	return w.deleteUnseen(ctx, held)
}

func (w *copyWriter) deleteUnseen(ctx context.Context, held *table.Snapshot) error {
	for row, err := range held.Rows(nil, nil) {
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		_, err := w.state.family.Get(seenKey(row.Key))
		if errors.Is(err, lsm.ErrNotFound) {
			err = w.write(binlog.Row{Op: binlog.Delete, Key: row.Key, Before: row.Value})
			err = errors.Join(err, w.count(len(row.Key)+len(row.Value)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func seenKey(key []byte) []byte { return append([]byte(seenPrefix), key...) }

func (w *copyWriter) forgetSeen() {
	lower, upper := lsm.PrefixBounds([]byte(seenPrefix))
	w.own.DeleteRange(w.state.family, lower, upper)
}

// readRows visits the source's rows as the server sends them, so memory does not grow with the table.
func (w *copyWriter) readRows(ctx context.Context, snap snapshot, t sourceTable, visit func(key, row []byte) error) error {
	var names []string
	for _, c := range t.Columns {
		names = append(names, quoteName(c.Name))
	}
	result := snap.pg.ExecParams(ctx, "SELECT "+strings.Join(names, ", ")+" FROM "+t.ownRows(), nil, nil, nil, nil)
	var row []byte
	for result.NextRow() {
		values := result.Values()
		row = appendRow(row[:0], t.Columns, values, nil)
		if err := visit(encodeKey(t.Columns, values), row); err != nil {
			return err // The connection is closed next, which spares reading the rest.
		}
		w.progress.Rows++
		if err := w.count(len(row)); err != nil {
			return err
		}
	}
	_, err := result.Close()
	return fromServer(err)
}

func (w *copyWriter) write(change binlog.Row) (err error) {
	if w.txn == nil {
		w.txn, err = w.store.Begin()
		if err != nil {
			return err
		}
	}
	_, err = w.txn.Apply(w.table, change)
	return err
}

// count commits once enough has gathered.
func (w *copyWriter) count(rowBytes int) error {
	const rowOverhead = 64
	w.pending += rowBytes + rowOverhead
	if w.pending < copyCommitBytes {
		return nil
	}
	w.pending = 0
	if w.atomic {
		w.opts.Progress(w.progress)
		return nil
	}
	return w.commit()
}

func (w *copyWriter) commit() (err error) {
	if w.txn == nil {
		err = w.state.apply(&w.own)
	} else {
		err = w.txn.Commit(table.Commit{Origin: w.origin, Own: &w.own})
	}
	w.close()
	if err == nil && w.progress.Table != "" {
		w.opts.Progress(w.progress)
	}
	return err
}

// close discards what is not committed.
func (w *copyWriter) close() {
	if w.txn != nil {
		_ = w.txn.Close() // It only frees what was never stored.
	}
	w.txn = nil
	w.own.Reset()
}
