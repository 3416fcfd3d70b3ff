package table

import (
	"slices"
	"sync"
	"time"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/lsm"
)

// draft is a table's next version while it is being made. Its owner holds the table's writer lock, and
// leaves the bytes that it has given the draft unchanged.
type draft struct {
	table   *Table
	rows    *overlay
	state   state
	changes []binlog.Row
	void    []uint32 // the delete vector
	origin  []byte

	changeBytes   int
	truncatedUpTo int // the changes before this index are void
}

func (t *Table) newDraft(changes int) *draft {
	rows := &overlay{base: stored{family: t.rows.Load().family}, edits: make(map[string]edit, changes)}
	d := &draft{table: t, rows: rows, state: t.state, changes: make([]binlog.Row, 0, changes)}
	d.state.version++
	return d
}

// write settles a write against the row that it meets.
func (d *draft) write(w *Write, held edit) error {
	opts := &d.table.opts
	switch {
	case len(w.Key) == 0:
		return base.Invalid("the key is empty")
	case len(w.Key) > maxKeyBytes:
		return base.TooLarge("key", len(w.Key), maxKeyBytes)
	case w.Patch && w.Delete:
		return base.Invalid("it is both a patch and a delete")
	case w.Patch && opts.Patch == nil:
		return base.Invalid("it is a patch, and the table has no Patch function")
	}
	value, wins, err := opts.resolve(w, held.value)
	if err != nil {
		return err
	}
	change := binlog.Row{Op: binlog.Update, Key: w.Key, After: value}
	if w.Delete {
		change = binlog.Row{Op: binlog.Delete, Key: w.Key}
	} else if held.value == nil {
		change.Op = binlog.Insert
	}
	if !wins || w.Delete && held.value == nil {
		return d.logVoid(change)
	}
	return d.changeKeyed(change, held)
}

// resolve returns the value that a write brings, and whether its sequence lets it replace old.
func (opts *TableOptions) resolve(w *Write, old []byte) (value []byte, wins bool, err error) {
	value = w.Value
	if w.Patch {
		err = guard("Patch", func() (err error) {
			// Both rows go into the log, so neither may be memory that Patch writes to again.
			value, err = opts.Patch(nil, slices.Clone(old), w.Value)
			value = slices.Clone(value)
			return err
		})
	}
	wins = true
	bareDelete := w.Delete && len(value) == 0
	if err == nil && opts.Sequence != nil && !bareDelete {
		err = guard("Sequence", func() error {
			// A new row is asked too: once stored, a value that panics would fail every later write to its key.
			sequence := opts.Sequence(value)
			wins = old == nil || sequence >= opts.Sequence(old)
			return nil
		})
	}
	return notNil(value), wins, err
}

// apply takes a change that a source has made, and reports whether it met a row.
func (d *draft) apply(change binlog.Row, match func(row, before []byte) bool) (found bool, err error) {
	switch change.Op {
	case binlog.Truncate:
		for ; d.truncatedUpTo < len(d.changes); d.truncatedUpTo++ {
			d.void = append(d.void, uint32(d.truncatedUpTo))
		}
		change = binlog.Row{Op: binlog.Truncate}
	case binlog.Insert:
		change.Before = nil
		change.After = notNil(change.After)
	case binlog.Update, binlog.Delete:
		change.After = valueAfter(&change)
	default:
		return false, base.Invalid("unknown operation %d", uint8(change.Op))
	}
	if len(change.Key) > maxKeyBytes {
		return false, base.TooLarge("key", len(change.Key), maxKeyBytes)
	} else if len(change.Key) > 0 {
		held, err := d.rows.current(d.rows.keyed(change.Key))
		if err != nil {
			return false, err
		}
		return held.value != nil, d.changeKeyed(change, held)
	}
	old, err := d.rows.apply(&change, match)
	if err != nil {
		return false, err
	}
	if old != nil {
		change.Before = old
	}
	d.state.observe(&change, old)
	return old != nil, d.log(change)
}

// changeKeyed makes a change to the row held, and folds it into the key's earlier change in this version.
func (d *draft) changeKeyed(change binlog.Row, held edit) error {
	existed := held.value != nil
	if held.change > 0 {
		earlier := &d.changes[held.change-1]
		existed = earlier.Op != binlog.Insert
		change.Before = earlier.Before
		earlier.Before = nil
		d.void = append(d.void, uint32(held.change-1))
	} else if existed {
		change.Before = held.value
	}
	key := d.rows.keyed(change.Key)
	switch {
	case existed && change.Op == binlog.Insert:
		change.Op = binlog.Update
	case !existed && held.change > 0 && change.Op == binlog.Delete:
		d.rows.set(key, edit{})
		return d.logVoid(change)
	case !existed && held.change > 0:
		change.Op = binlog.Insert
	case held.change == 0 && !existed:
		d.state.observe(&change, nil) // The only case in which the before image is not the table's own.
	}
	d.rows.set(key, edit{value: change.After, change: len(d.changes) + 1})
	return d.log(change)
}

func (d *draft) log(change binlog.Row) error {
	bytes := len(change.Key) + len(change.Before) + len(change.After)
	if bytes > binlog.MaxRowBytes {
		return base.TooLarge("row with its key and its old value", bytes, binlog.MaxRowBytes)
	}
	d.changes = append(d.changes, change)
	d.changeBytes += bytes + overheadBytes
	return nil
}

// logVoid logs a change that takes no effect.
func (d *draft) logVoid(change binlog.Row) error {
	d.void = append(d.void, uint32(len(d.changes)))
	return d.log(change)
}

var batches = sync.Pool{New: func() any { return new(lsm.Batch) }}

// commit stores drafts and the caller's batch in one step.
func (s *Store) commit(drafts []*draft, at time.Time, own *lsm.Batch) error {
	batch := batches.Get().(*lsm.Batch)
	defer func() {
		if batch.Size() <= 4*batchBytes {
			batch.Reset()
			batches.Put(batch)
		}
	}()
	commits := make([]binlog.LogCommit, len(drafts))
	lineages := make([]lineage, len(drafts))
	for i, d := range drafts {
		t, rows := d.table, d.table.rows.Load()
		commits[i].Log = t.log
		commits[i].Commit = binlog.Commit{Version: d.state.version, Time: at, Rows: d.changes, Deleted: d.void, Origin: d.origin}
		lineages[i] = t.lineage.continuedBy(t.author, d.state.version)
		d.rows.writeTo(batch, rows.family)
		s.putState(batch, rows, d.state, lineages[i])
	}
	batch.Append(own)
	if _, err := s.logs.AppendUnsynced(commits, batch); err != nil {
		return err
	}
	for i, d := range drafts {
		d.table.publish(d.state, lineages[i])
	}
	return nil
}
