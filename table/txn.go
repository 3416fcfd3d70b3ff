package table

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/lsm"
)

// Txn is one atomic commit across tables. A store has one open at a time, and it keeps other writers off
// each table that it has touched, until [Txn.Commit] or [Txn.Close]. Readers do not wait. After a write has
// failed, every call gives that error.
//
// A Txn may be larger than memory. Past [Options.SpillBytes] it goes to disk, and is then stored as several
// versions of each table, of which the last has the origin. A crash still leaves all of them or none.
type Txn struct {
	store    *Store
	parts    []*txnPart
	byTable  map[*Table]*txnPart
	bytes    int    // in memory, of all parts
	spool    *spool // nil until the first spill
	err      error
	finished bool
}

// txnPart is what a Txn does to one table.
type txnPart struct {
	*draft
	written   bool // the table gets a version
	committed uint64
}

// Commit is what a [Txn] stores besides its changes.
type Commit struct {
	Time   time.Time  // zero means now
	Origin []byte     // as [binlog.Commit.Origin], for each table that has none from [Txn.SetOrigin]
	Own    *lsm.Batch // writes to the caller's own families; may be nil
}

// Begin starts a Txn, once the one before it has ended.
func (s *Store) Begin() (*Txn, error) {
	if s.readOnly() {
		return nil, lsm.ErrReadOnly
	}
	if err := cmp.Or(s.life.Err(), s.Err()); err != nil {
		return nil, err
	}
	if err := s.txnLock.Acquire(s.life.Context()); err != nil {
		return nil, err
	}
	return &Txn{store: s, byTable: map[*Table]*txnPart{}}, nil
}

// Write adds writes, as [Table.Write] takes them. Even with none, the table gets a version.
func (x *Txn) Write(t *Table, writes ...Write) error {
	for _, w := range writes {
		w.Key = bytes.Clone(w.Key)
		w.Value = bytes.Clone(w.Value)
		err := x.change(t, func(d *draft) error {
			held, err := d.rows.current(d.rows.keyed(w.Key))
			if err != nil {
				return err
			}
			return d.write(&w, held)
		})
		if err != nil {
			return err
		}
	}
	return x.change(t, nil)
}

// Apply adds a change that a source database has made, and reports whether it met a row. An insert or an
// update stores After, whatever [TableOptions.Sequence] would say.
//
// If the table has the row, that is the before image in the log. If not, an update or a delete is logged
// all the same, with the Before given. A change with no key is to a row without one: any that equals Before,
// or else the first that [TableOptions.Match] accepts.
func (x *Txn) Apply(t *Table, change binlog.Row) (found bool, err error) {
	change.Key = bytes.Clone(change.Key)
	change.Before = bytes.Clone(change.Before)
	change.After = bytes.Clone(change.After)
	err = x.change(t, func(d *draft) (err error) {
		found, err = d.apply(change, t.opts.Match)
		return err
	})
	return found, err
}

// SetOrigin gives a table a version, with an origin of its own.
func (x *Txn) SetOrigin(t *Table, origin []byte) error {
	if err := x.change(t, nil); err != nil {
		return err
	}
	x.byTable[t].origin = append([]byte{}, origin...)
	return nil
}

// Get is [Table.Get], with the Txn's own writes.
func (x *Txn) Get(t *Table, key []byte) ([]byte, error) {
	part, err := x.partOf(t)
	if err != nil {
		return nil, err
	}
	return getRow(part.rows, key)
}

func (x *Txn) partOf(t *Table) (part *txnPart, err error) {
	part = x.byTable[t]
	switch {
	case x.err != nil:
		return nil, x.err
	case part != nil:
		return part, nil
	case t == nil || t.store != x.store:
		return nil, base.Invalid("the table is not of this store")
	}
	defer t.annotate(&err)
	d, err := t.begin(0)
	if err != nil {
		return nil, err
	}
	part = &txnPart{draft: d}
	x.parts = append(x.parts, part)
	x.byTable[t] = part
	return part, nil
}

// change gives a table a version, and lets edit, which may be nil, add to it.
func (x *Txn) change(t *Table, edit func(*draft) error) (err error) {
	defer func() { x.err = err }()
	part, err := x.partOf(t)
	if err != nil {
		return err
	}
	part.written = true
	if edit == nil {
		return nil
	}
	defer t.annotate(&err)
	if x.bytes >= x.store.opts.SpillBytes {
		if err := x.spill(); err != nil {
			return err
		}
	}
	before := part.changeBytes
	err = edit(part.draft)
	x.bytes += part.changeBytes - before
	return err
}

// spill moves each table's changes to the spool, as one version, and its edits to a scratch family.
func (x *Txn) spill() (err error) {
	if x.spool == nil {
		x.spool, err = x.store.newSpool()
	}
	for _, part := range x.parts {
		if err != nil || len(part.changes) == 0 {
			continue
		}
		err = x.spool.add(part.draft, nil)
		if err == nil {
			err = part.rows.spill(x.store)
		}
		*part.draft = draft{table: part.table, rows: part.rows, origin: part.origin}
	}
	x.bytes = 0
	return err
}

// Commit stores the Txn, whole or not at all, and ends it.
func (x *Txn) Commit(c Commit) error {
	s := x.store
	defer x.Close()
	if x.err != nil {
		return x.err
	}
	if err := s.life.Enter(); err != nil {
		return err
	}
	defer s.life.Leave()
	parts := slices.DeleteFunc(slices.Clone(x.parts), func(part *txnPart) bool { return !part.written })
	drafts := make([]*draft, len(parts))
	for i, part := range parts {
		drafts[i] = part.draft
		if part.origin == nil {
			part.origin = c.Origin
		}
	}
	if c.Time.IsZero() {
		c.Time = time.Now()
	}
	commit := s.commit
	if x.spool != nil {
		commit = x.spool.commit
	}
	if err := commit(drafts, c.Time, c.Own); err != nil {
		return err
	}
	for _, part := range parts {
		part.committed = part.table.state.version
	}
	_ = x.Close()
	return s.syncIfAsked()
}

// Version returns the last version that Commit gave a table, or 0 if it gave none.
func (x *Txn) Version(t *Table) uint64 {
	if part := x.byTable[t]; part != nil {
		return part.committed
	}
	return 0
}

// Close discards a Txn that is not committed. It is harmless after Commit, and always returns nil.
func (x *Txn) Close() error {
	if x.finished {
		return nil
	}
	x.finished = true
	x.err = lsm.ErrClosed
	if x.spool != nil {
		x.spool.drop()
	}
	for _, part := range x.parts {
		part.rows.close()
		part.table.writer.Release()
		part.draft = nil
	}
	x.store.txnLock.Release()
	return nil
}
