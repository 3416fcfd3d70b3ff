package changestream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/table"
)

// A target turns the changes of one source table into commits.
type target struct {
	loader    *loader
	table     *table.Table // nil until it exists
	shortName string       // without the database
	summary   Summary
	warned    map[string]bool

	history history
	record  record   // as of the last commit
	pending *pending // nil if the open transaction has not touched the table
	indexes []*index

	loadedUntil int64        // the source's time of the newest change that earlier loads stored
	unsureLSN   uint64       // of a skipped transaction, until a known one shows that the server is the same
	skipping    importedRest // the imported commit that the stream is repeating
	lastDelete  *deletedRow  // set if the last change was a delete of Debezium's

	projected image
	buffer    []byte
}

// pending is a table's part of the open transaction.
type pending struct {
	record  record
	rowsKey string   // the key that the rows in the Txn have
	changes []change // not yet handed over
	rows    int64    // handed over
	repeats bool     // the table holds some or all of it
	judged  bool     // a framed transaction has been looked up

	marks   map[historyKey]struct{}
	attempt []byte // names the marks that were stored early, if any were
	origin  origin
	content uint32 // a checksum of the changes
	witness []byte // of the held transaction at this LSN
}

// A change is a row as the stream gave it. Key is that of After.
type change struct {
	binlog.Row
	oldKey   []byte      // nil if the table has no key or the stream names the old row by other columns
	lookup   []byte      // the names of the columns that find the old row, if oldKey may not
	place    fingerprint // of its transaction and position
	partial  bool        // After lacks values that the old row has
	located  bool        // its position is that of one row
	snapshot bool
	late     bool // it is older than what earlier loads stored
}

func (t *target) describe(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("table %.200s: %w", t.summary.Log, err)
}

// warnOnce gives each format once.
func (t *target) warnOnce(format string, args ...any) {
	if !t.warned[format] {
		t.warned[format] = true
		t.loader.warnf("table %s: %s", t.summary.Log, fmt.Sprintf(format, args...))
	}
}

// add checks a change, and keeps it unless the table holds it.
func (t *target) add(e *event) error {
	p, l := t.pending, t.loader
	if err := t.checkSource(e); err != nil {
		return err
	}
	names := t.keyColumns(e)
	if l.framed && l.open.time.IsZero() {
		t.buffer = e.after.appendStart(e.before.appendStart(append(t.buffer[:0], byte(e.op))))
		p.content = crc32.Update(p.content, crc32.IEEETable, t.buffer)
	}
	if !l.framed {
		held, err := t.holdsChange(e, len(names) > 0)
		if held || err != nil {
			p.repeats = true
			return err
		}
		t.noteSnapshot(e, len(names) > 0)
	}
	c := change{Row: binlog.Row{Op: e.op}, located: e.located, snapshot: e.snapshot, late: 0 < e.millis && e.millis < t.loadedUntil}
	if e.op == binlog.Truncate {
		p.changes = append(p.changes, c)
		return nil
	}
	if err := t.setImages(&c, e, names); err != nil {
		return err
	}
	if int64(len(c.Key))+int64(len(c.Before))+int64(len(c.After)) > binlog.MaxRowBytes {
		return fmt.Errorf("%w: a row's key and images may have %d bytes at most", lsm.ErrTooLarge, binlog.MaxRowBytes)
	}
	p.changes = append(p.changes, c)
	return nil
}

// keyColumns returns the key of the row in e. If nothing names one, the table keeps the key that it has.
func (t *target) keyColumns(e *event) image {
	if e.op == binlog.Insert && len(e.after) == 0 {
		return nil // The table has no columns.
	}
	names, known := t.loader.opts.Keys.columns(t.summary.Log, t.shortName, e)
	if known || e.op == binlog.Truncate {
		return names
	}
	names = parseNames([]byte(t.pending.record.Key))
	if len(names) == 0 && !t.warned["key"] {
		t.warned["key"] = true
		t.loader.warnf("the stream names no key for %s, so its rows are stored without one; see --key", t.summary.Log)
	}
	return names
}

func (t *target) setImages(c *change, e *event, keyNames image) error {
	a := &t.loader.arena
	t.buffer = keyNames.appendNames(t.buffer[:0])
	if string(t.buffer) != t.pending.record.Key {
		t.pending.record.Key = string(t.buffer)
		t.rekeyChanges(keyNames)
	}
	if e.op != binlog.Insert {
		t.setBefore(c, e, keyNames)
	}
	if e.op != binlog.Delete {
		e.after.fillPlaceholders(e.before)
		c.After = a.object(e.after)
		if c.After == nil {
			c.After = []byte("{}")
		}
		lacksColumns := t.noteColumns(e)
		c.partial = lacksColumns || slices.ContainsFunc(e.after, column.isPlaceholder)
		var missing []byte
		t.projected, missing = e.after.project(t.projected[:0], keyNames)
		if missing != nil {
			return fmt.Errorf("the row has no key column %s; give each table its key with --key TABLE=COLUMNS", missing)
		}
		c.Key = a.object(t.projected)
	}
	clear(t.projected) // It would keep a long line in memory.
	if e.op == binlog.Delete || c.partial {
		c.place = e.place()
	}
	switch {
	case c.Before != nil:
	case c.Op == binlog.Delete:
		return errors.New("the delete has no old values, so its row cannot be identified; " +
			"set the table's REPLICA IDENTITY at the source")
	case c.Op == binlog.Update && len(keyNames) == 0:
		return errors.New("the update has no old values and the table no key, so its row cannot be identified; " +
			"name the key columns with --key")
	case c.Op == binlog.Update:
		c.oldKey = c.Key
	}
	return nil
}

func (t *target) setBefore(c *change, e *event, keyNames image) {
	a := &t.loader.arena
	var missing []byte
	t.projected, missing = e.before.project(t.projected[:0], keyNames)
	if missing == nil {
		c.oldKey = a.object(t.projected)
	}
	keyMayBePadding := e.padsWithNulls && slices.ContainsFunc(t.projected, column.isNull)
	before := e.before
	if e.padsWithNulls && len(keyNames) > 0 {
		// Such an image is logged if the row is unknown, and must not pass for the whole row.
		before = slices.DeleteFunc(slices.Clone(before), column.isNull)
	}
	c.Before = a.object(before)
	if c.Before == nil && len(e.before) > 0 {
		c.Before = c.oldKey
	}
	if len(before) > 0 && (c.oldKey == nil || keyMayBePadding) {
		c.lookup = before.appendNames(nil)
	}
}

// noteColumns follows the table's columns, and reports whether e lacks any.
func (t *target) noteColumns(e *event) (partial bool) {
	r := &t.pending.record
	t.buffer = e.after.appendNames(t.buffer[:0])
	if string(t.buffer) == r.columns {
		return false
	}
	known := parseNames([]byte(r.columns))
	all := e.after.withMissing(known, anyValue)
	changed := len(known) > 0 && len(all) > len(known)
	partial = len(all) > len(e.after)
	if e.op == binlog.Insert || t.loader.decoder.namesEveryColumn() {
		changed = changed || partial
		partial = false
		all = e.after
	}
	r.columns = string(all.appendNames(nil))
	if changed {
		r.MixedColumns = true
		t.warnOnce("its columns have changed, and a stream sends no rows for that: a row keeps its old columns until its next change")
	}
	return partial
}

// handOver applies the changes that have been kept, unless the table holds their transaction.
func (t *target) handOver(ctx context.Context) error {
	p := t.pending
	if t.loader.framed && !p.judged {
		var err error
		p.judged = true
		p.repeats, err = t.holdsTransaction()
		if err != nil {
			return err
		}
	}
	var err error
	if len(p.changes) > 0 && (!t.loader.framed || !p.repeats) {
		err = t.apply(ctx)
	}
	p.changes = nil
	return err
}

// seal adds to the commit what lets later loads recognise it.
func (t *target) seal(own *lsm.Batch) error {
	p, open := t.pending, &t.loader.open
	var witness []byte
	if open.lsn != 0 {
		witness = open.witness(p.content)
	}
	if len(p.witness) > 0 && p.witness[0] == witness[0] && !bytes.Equal(p.witness, witness) {
		return fmt.Errorf("%w: it holds another transaction at LSN %s; %s", binlog.ErrConflict, formatLSN(open.lsn), conflictAdvice)
	}
	if p.rows == 0 {
		return nil
	}
	p.origin.columns = []byte(p.record.columns)
	origin := p.origin.append(nil)
	if len(origin) > binlog.MaxOriginBytes {
		return fmt.Errorf("%w: the column names may have about %d bytes together", lsm.ErrTooLarge, binlog.MaxOriginBytes)
	}
	for key := range p.marks {
		t.history.add(own, &p.record, key, witness, t.table.Log())
	}
	if p.attempt != nil {
		own.Set(t.history.family, t.history.key(attemptEntry, p.attempt...), nil)
	}
	t.history.setLastDelete(own, &p.record, t.lastDelete)
	p.record.Mark = p.origin.mark.String()
	return errors.Join(t.history.setRecord(own, &p.record), open.txn.SetOrigin(t.table, origin))
}

func (t *target) noteCommit() {
	p := t.pending
	t.pending = nil
	if p.repeats {
		t.summary.Repeats++
	}
	if p.rows > 0 {
		t.record = p.record
		t.summary.Commits++
		t.summary.Rows += p.rows
	} else {
		t.record.Snapshot = p.record.Snapshot
	}
}
