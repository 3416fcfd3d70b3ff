package postgres

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pglogrepl"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/table"
)

// An applier turns pgoutput's messages into commits. What it cannot apply with certainty it leaves to a copy.
type applier struct {
	*follower
	names     map[uint32]string  // of the mirrored tables, by OID
	targets   map[uint32]*target // those that the stream has described
	described uint32             // another relation that was described just now: a partition, or a table not yet copied

	begin *pglogrepl.BeginMessage // nil between transactions
	txn   *table.Txn
	own   lsm.Batch
	row   []byte
}

// A target is a mirrored table, in the shape that the stream has for it now.
type target struct {
	name     string
	table    *table.Table
	columns  []column
	copied   []column // as of the last copy
	reshaped bool     // the two differ
	keyed    bool
	// identified says that changes still name a row as the stored ones are named.
	identified bool
}

func newApplier(f *follower) *applier {
	a := &applier{follower: f, names: map[uint32]string{}, targets: map[uint32]*target{}}
	for name, t := range f.state.tables {
		a.names[t.OID] = name
	}
	return a
}

func (a *applier) inTransaction() bool { return a.begin != nil }

// discard forgets the open transaction, if there is one.
func (a *applier) discard() {
	if a.txn != nil {
		_ = a.txn.Close() // It only frees what was never stored.
	}
	a.txn = nil
	a.begin = nil
	a.own.Reset()
}

func (a *applier) apply(message pglogrepl.Message) (err error) {
	if _, begins := message.(*pglogrepl.BeginMessage); begins == a.inTransaction() {
		return fmt.Errorf("the server sent a message out of place: %v", message.Type())
	}
	switch m := message.(type) {
	case *pglogrepl.BeginMessage:
		a.begin = m
		a.txn, err = a.store.Begin()
	case *pglogrepl.CommitMessage:
		err = a.commit(m)
	case *pglogrepl.RelationMessage:
		err = a.describe(m)
	case *pglogrepl.InsertMessage:
		err = a.change(m.RelationID, binlog.Insert, nil, m.Tuple)
	case *pglogrepl.UpdateMessage:
		err = a.change(m.RelationID, binlog.Update, m.OldTuple, m.NewTuple)
	case *pglogrepl.DeleteMessage:
		err = a.change(m.RelationID, binlog.Delete, m.OldTuple, nil)
	case *pglogrepl.TruncateMessage:
		for _, oid := range m.RelationIDs {
			err = errors.Join(err, a.change(oid, binlog.Truncate, nil, nil))
		}
	}
	return err
}

func (a *applier) commit(m *pglogrepl.CommitMessage) error {
	defer a.discard()
	a.state.setPosition(&a.own, m.TransactionEndLSN)
	origin := fmt.Appendf(nil, `{"lsn":"%s","xid":%d}`, m.CommitLSN, a.begin.Xid)
	return a.txn.Commit(table.Commit{Time: m.CommitTime, Origin: origin, Own: &a.own})
}

// describe takes in a relation's shape, which comes before its first change and after it was altered.
func (a *applier) describe(m *pglogrepl.RelationMessage) error {
	name, mirrored := a.names[m.RelationID]
	if !mirrored {
		a.described = m.RelationID
		return nil
	}
	stored, err := a.store.Table(name)
	if err != nil {
		return err
	}
	t := &target{name: name, table: stored, copied: a.state.tables[name].Columns}
	t.keyed = hasKey(t.copied)
	for _, c := range m.Columns {
		const partOfIdentity = 1
		sent := column{Name: c.Name, Type: c.DataType, Key: c.Flags&partOfIdentity != 0}
		if m.ReplicaIdentity == 'f' { // Every column is flagged, and the key stays what it was.
			sent.Key = slices.Contains(t.copied, sent)
		}
		t.columns = append(t.columns, sent)
	}
	t.reshaped = !slices.Equal(t.columns, t.copied)
	t.identified = slices.Equal(keyColumns(t.columns), keyColumns(t.copied)) && (t.keyed || m.ReplicaIdentity == 'f')
	a.targets[m.RelationID] = t
	if t.reshaped || !t.identified {
		a.leaveToCopy(t, "its columns or its replica identity changed")
	}
	return nil
}

// leaveToCopy records, with the open transaction, that a table needs a copy.
func (a *applier) leaveToCopy(t *target, cause string) {
	st := a.state.tables[t.name]
	if st.Definition != "" {
		a.opts.Logger.Info("a table will be copied again", "table", t.name, "cause", cause)
		st.Definition = ""
		a.state.setTable(&a.own, t.name, st)
	}
}

func (a *applier) change(oid uint32, op binlog.Op, before, after *pglogrepl.TupleData) error {
	partition := a.described
	a.described = 0
	t := a.targets[oid]
	if t == nil {
		return nil // Its first copy will have the change.
	}
	// A partition may have come and gone between two looks at the catalog.
	if partitions := a.state.tables[t.name].Partitions; partition != 0 && op != binlog.Truncate && !slices.Contains(partitions, partition) {
		a.leaveToCopy(t, "it has a new partition")
	}
	for _, sent := range []*pglogrepl.TupleData{before, after} {
		if sent != nil && len(sent.Columns) != len(t.columns) {
			return fmt.Errorf("the server sent %d values for the %d columns of %q", len(sent.Columns), len(t.columns), t.name)
		}
	}
	certain, err := a.changeRow(t, op, before, after)
	if err != nil {
		return fmt.Errorf("storing a change to %q that committed at %s: %w", t.name, a.begin.FinalLSN, err)
	}
	if !certain {
		a.leaveToCopy(t, "a change does not fit the stored rows")
	}
	return nil
}

// changeRow reports whether the table is sure to equal the source's afterwards.
func (a *applier) changeRow(t *target, op binlog.Op, before, after *pglogrepl.TupleData) (certain bool, err error) {
	switch {
	case op == binlog.Truncate:
		_, err := a.txn.Apply(t.table, binlog.Row{Op: op})
		return true, err
	case !t.identified:
		return false, nil
	case op == binlog.Insert:
		values := valuesOf(after)
		a.row = appendRow(a.row[:0], t.columns, values, nil)
		found, err := a.txn.Apply(t.table, binlog.Row{Op: op, Key: encodeKey(t.columns, values), After: a.row})
		return !found || !t.keyed, err
	case !t.keyed:
		return a.changeKeyless(t, op, before, after)
	case op == binlog.Delete:
		return a.txn.Apply(t.table, binlog.Row{Op: op, Key: encodeKey(t.columns, valuesOf(before))})
	default:
		return a.update(t, before, after)
	}
}

// changeKeyless finds the row by all of its old values.
func (a *applier) changeKeyless(t *target, op binlog.Op, before, after *pglogrepl.TupleData) (certain bool, err error) {
	if t.reshaped || before == nil {
		return false, nil
	}
	change := binlog.Row{Op: op, Before: appendRow(nil, t.columns, valuesOf(before), nil)}
	if op == binlog.Update {
		values := valuesOf(after)
		for _, i := range unchangedColumns(after) {
			values[i] = before.Columns[i].Data
		}
		change.After = appendRow(nil, t.columns, values, nil)
	}
	return a.txn.Apply(t.table, change)
}

// update stores the whole new row. before is nil unless the key changed or is large, or the identity is FULL.
func (a *applier) update(t *target, before, after *pglogrepl.TupleData) (certain bool, err error) {
	values := valuesOf(after)
	var missing []int
	for _, i := range unchangedColumns(after) {
		switch {
		case before != nil && before.Columns[i].Data != nil:
			values[i] = before.Columns[i].Data
		case t.columns[i].Key:
			return false, nil
		default:
			missing = append(missing, i)
		}
	}
	key := encodeKey(t.columns, values)
	oldKey := key
	if before != nil {
		oldKey = encodeKey(t.columns, valuesOf(before))
	}
	kept, err := a.storedValues(t, oldKey, missing)
	if err != nil || len(kept) < len(missing) {
		return false, err
	}
	a.row = appendRow(a.row[:0], t.columns, values, kept)
	if bytes.Equal(key, oldKey) {
		return a.txn.Apply(t.table, binlog.Row{Op: binlog.Update, Key: key, After: a.row})
	}
	deleted, err := a.txn.Apply(t.table, binlog.Row{Op: binlog.Delete, Key: oldKey})
	if err != nil {
		return false, err
	}
	replaced, err := a.txn.Apply(t.table, binlog.Row{Op: binlog.Insert, Key: key, After: a.row})
	return deleted && !replaced, err
}

// storedValues returns the JSON that a stored row has for some columns. It leaves out a column that may
// not be the one that was stored under its name.
func (a *applier) storedValues(t *target, key []byte, columns []int) (map[int][]byte, error) {
	if len(columns) == 0 {
		return nil, nil
	}
	row, err := a.txn.Get(t.table, key)
	if errors.Is(err, lsm.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal(row, &members); err != nil {
		return nil, fmt.Errorf("the stored row %.100s is no JSON object: %w", key, err)
	}
	values := map[int][]byte{}
	for _, i := range columns {
		if value, ok := members[t.columns[i].Name]; ok && i < len(t.copied) && t.copied[i] == t.columns[i] {
			values[i] = value
		}
	}
	return values, nil
}

func valuesOf(sent *pglogrepl.TupleData) tuple {
	values := make(tuple, len(sent.Columns))
	for i, c := range sent.Columns {
		values[i] = c.Data
	}
	return values
}

// unchangedColumns returns the columns whose large values the server left out.
func unchangedColumns(sent *pglogrepl.TupleData) (columns []int) {
	for i, c := range sent.Columns {
		if c.DataType == pglogrepl.TupleDataTypeToast {
			columns = append(columns, i)
		}
	}
	return columns
}
