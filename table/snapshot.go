package table

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
)

// view is a table's rows at one version.
type view struct {
	generation *generation
	rows       reader
	state      state
}

// Snapshot reads a table as it was at one version. It keeps that moment's files until it is closed.
type Snapshot struct {
	view
	table   *Table
	pinned  *lsm.Snapshot // nil in a read-only store, where nothing changes
	earlier *overlay      // nil but for SnapshotAt
	closed  atomic.Bool
}

// Snapshot returns the table as it is now.
func (t *Table) Snapshot() (_ *Snapshot, err error) {
	defer t.annotate(&err)
	return t.snapshot()
}

func (t *Table) snapshot() (*Snapshot, error) {
	if !t.store.readOnly() {
		if err := t.refresh(); err != nil {
			return nil, err
		}
		return t.snapshotStored()
	}
	if err := t.store.life.Enter(); err != nil {
		return nil, err
	}
	defer t.store.life.Leave()
	v, err := t.readOnlyView()
	if err != nil {
		return nil, err
	}
	return &Snapshot{view: *v, table: t}, nil
}

// snapshotStored returns the rows that are stored, whatever the log has beyond them.
func (t *Table) snapshotStored() (*Snapshot, error) {
	s := t.store
	for {
		rows := t.rows.Load()
		pinned, err := s.logs.Snapshot(s.catalog, rows.family)
		if err != nil && t.rows.Load() != rows {
			continue // A clone has just dropped that generation.
		} else if err != nil {
			return nil, err
		}
		st, err := readState(stored{s.catalog, pinned}, rows)
		if err != nil {
			_ = pinned.Close()
			return nil, err
		}
		// The engine shows a commit a moment before the log does.
		for st.version > t.applied.Load() && t.rows.Load() == rows && s.Err() == nil {
			runtime.Gosched()
		}
		return &Snapshot{view: view{rows, stored{rows.family, pinned}, st}, table: t, pinned: pinned}, nil
	}
}

// SnapshotAt returns the table as it was at a version, from the one before the log's floor to the newest.
// Others give [binlog.ErrExpired] and [binlog.ErrMissingVersion]. It undoes the later versions, so it costs
// what they changed.
//
// A truncate, a change without a key, and a before image that is not the table's own row cannot be undone.
// For a version before one of those, it replays the log from its start or from an earlier truncate, and
// gives ErrExpired if the log has neither.
func (t *Table) SnapshotAt(version uint64) (_ *Snapshot, err error) {
	defer t.annotate(&err)
	for {
		s, err := t.snapshot()
		if err != nil {
			return nil, err
		}
		staging := t.store.stagingLog(s.generation, s.state)
		err = s.goBack(cmp.Or(staging, t.log), version)
		if err == nil {
			return s, nil
		}
		_ = s.Close()
		if staging == nil || !errors.Is(err, lsm.ErrClosed) { // Else a clone has just finished, and dropped that log.
			return nil, err
		}
	}
}

// goBack makes the snapshot one of an earlier version.
func (s *Snapshot) goBack(log *binlog.Log, version uint64) (err error) {
	switch now := s.state.version; {
	case version == now:
		return nil
	case version > now:
		return fmt.Errorf("%w: %d, and the table is at %d", binlog.ErrMissingVersion, version, now)
	case version >= s.state.exactFrom:
		err = s.undo(log, version)
	default:
		err = s.rebuild(log, version)
	}
	if s.generation.outdated.Load() {
		return fmt.Errorf("%w: the table's history is being replaced", binlog.ErrExpired)
	}
	s.rows = s.earlier
	s.state.version = version
	return err
}

// undo gives each key the before image of its first change after version.
func (s *Snapshot) undo(log *binlog.Log, version uint64) error {
	rows := newOverlay(s.rows)
	s.earlier = rows
	for c, err := range log.Read(binlog.Range{First: version + 1, Last: s.state.version}, binlog.Detail) {
		if err != nil {
			return err
		}
		key := rows.keyed(c.Key)
		_, undone, err := rows.edited(key)
		if err != nil {
			return err
		}
		if c.Op == binlog.Insert {
			c.Before = nil
		}
		if !undone {
			rows.set(key, edit{value: bytes.Clone(c.Before)})
		}
		rows.spillIfFull(s.table)
	}
	return nil
}

func (s *Snapshot) rebuild(log *binlog.Log, version uint64) error {
	start := max(log.Floor(), s.state.emptyAt+1)
	if version+1 < start {
		return fmt.Errorf("%w: %d, and the log starts at %d", binlog.ErrExpired, version, start)
	}
	r := replay{table: s.table, log: log, rows: newOverlay(stored{}), state: state{version: start - 1}}
	s.earlier = r.rows
	err := r.upTo(s.table.store.life.Context(), version)
	// A table that says it is incomplete may show the rows that it had then. One that does not must be right.
	fromItsStart := start == 1 || start == s.state.emptyAt+1 && s.state.incomplete
	if err == nil && !fromItsStart && !r.rows.truncated {
		return fmt.Errorf("%w: version %d cannot be undone, and the log has lost its start", binlog.ErrExpired, s.state.exactFrom)
	}
	return err
}

// Version returns the last version that the rows include. They and the log from the next version on miss
// nothing and repeat nothing.
func (s *Snapshot) Version() uint64 { return s.state.version }

// Get returns a copy of a row's value, or [lsm.ErrNotFound].
func (s *Snapshot) Get(key []byte) ([]byte, error) {
	if err := s.usable(); err != nil {
		return nil, err
	}
	return getRow(s.rows, key)
}

// Rows yields copies of the rows with keys in [lower, upper), in order. nil is unbounded. Rows without a key
// sort as the empty key, oldest first. An error is the last thing yielded.
func (s *Snapshot) Rows(lower, upper []byte) iter.Seq2[Row, error] {
	from, to := appendKeyed(nil, lower), []byte{keyedTag + 1}
	if upper != nil {
		to = appendKeyed(nil, upper)
	}
	return func(yield func(Row, error) bool) {
		if err := s.usable(); err != nil {
			yield(Row{}, err)
			return
		}
		if bytes.Compare(from, to) >= 0 {
			return
		}
		if len(from) == 1 {
			for row, err := range keylessRows(s.rows) {
				if !yield(Row{Value: bytes.Clone(row.Value)}, err) || err != nil {
					return
				}
			}
		}
		for entry, err := range s.rows.scan(from, to) {
			if err != nil {
				yield(Row{}, err)
				return
			}
			both, keyBytes := slices.Concat(entry.Key[1:], entry.Value), len(entry.Key)-1
			if !yield(Row{both[:keyBytes:keyBytes], both[keyBytes:]}, nil) {
				return
			}
		}
	}
}

func (s *Snapshot) usable() error {
	if s.closed.Load() {
		return lsm.ErrClosed
	}
	return s.table.store.life.Err()
}

// Close releases what the snapshot holds.
func (s *Snapshot) Close() error {
	if s.closed.Swap(true) {
		return lsm.ErrClosed
	}
	if s.earlier != nil {
		s.earlier.close()
	}
	if s.pinned != nil {
		return s.pinned.Close()
	}
	return nil
}
