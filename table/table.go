package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/internal/lifetime"
	"github.com/tidemark/tidemark/lsm"
)

// maxKeyBytes leaves room for a key's tag.
const maxKeyBytes = lsm.MaxKeyBytes - 1

// ErrCallback means that a function of [TableOptions] failed or panicked. Nothing of that commit was stored.
var ErrCallback = errors.New("callback failed")

// TableOptions configure one table. The functions must not keep or change their arguments, though Patch
// may change old.
type TableOptions struct {
	// Sequence returns a row's place in its source's order. A write below the row that it meets loses, and
	// a tie goes to the later. A delete with no value always wins. A deleted key remembers no sequence.
	Sequence func(value []byte) uint64
	// Patch appends to dst the row that a partial update makes. old is nil if the row is absent.
	Patch func(dst, old, patch []byte) ([]byte, error)
	// Match reports whether a row without a key is the one that a before image describes. It is asked, for
	// one row after another, only if none is equal to the image.
	Match func(row, before []byte) bool
}

// Write is an upsert, or else a delete or a partial update.
type Write struct {
	Key, Value    []byte // the key is not empty, and is shorter than [lsm.MaxKeyBytes]
	Delete, Patch bool
}

// Row is a row of a table. Key is nil for one that has none.
type Row struct{ Key, Value []byte }

// Status describes a table's rows.
type Status struct {
	// Version is the last that the rows include. It is below the log's last only if the log has a gap.
	Version uint64
	// Incomplete is set if the log had lost versions before the table saw them, so that rows may be
	// missing or stale. A truncate clears it.
	Incomplete bool
	// Unmatched counts the logged updates and deletes, since the last truncate, that found no row.
	Unmatched uint64
	// Family names the rows' family among the binlog store's own, or is empty if they are not stored.
	Family string
}

// Table is a sorted map of rows, and the log of its changes.
type Table struct {
	store   *Store
	name    string
	log     *binlog.Log
	opts    TableOptions
	rows    atomic.Pointer[generation]
	applied atomic.Uint64 // state.version, for those who do not hold writer
	dropped atomic.Bool
	// resetting is set while the table itself resets its log, which nobody else may.
	resetting atomic.Bool

	cloning lifetime.Lock // one clone at a time; taken before writer
	writer  lifetime.Lock // orders changes, and guards the three fields below. Reads never wait for it.
	state   state
	lineage lineage
	author  uint64

	readOnlyView func() (*view, error) // replays the log, once, in a store that cannot be written
}

func (s *Store) add(name string, log *binlog.Log, rows *generation, st state) *Table {
	t := &Table{store: s, name: name, log: log, cloning: lifetime.NewLock(), writer: lifetime.NewLock(), author: newAuthor()}
	if s.opts.Table != nil {
		t.opts = s.opts.Table(name)
	}
	t.readOnlyView = sync.OnceValues(t.replayReadOnly)
	t.rows.Store(rows)
	t.publish(st, nil)
	s.tables.Store(name, t)
	return t
}

// Name returns the table's name, which is also its log's.
func (t *Table) Name() string { return t.name }

// Log returns the table's changes. The table replays what is appended or cloned into it. Marking a row of a
// version that the log already holds gives [binlog.ErrConflict], since the row has taken effect.
func (t *Table) Log() *binlog.Log { return t.log }

// Write makes one new version, also if it changes nothing. The writes take effect in order, all or none.
//
// The log shows at most one change for each key: an insert, or an update or delete whose Before is the whole
// row as it was before this version. Writes that lost, were overwritten or deleted nothing are logged too,
// in the delete vector.
func (t *Table) Write(writes []Write) (version uint64, err error) {
	defer t.annotate(&err)
	s := t.store
	if err := s.life.Enter(); err != nil {
		return 0, err
	}
	defer s.life.Leave()
	version, err = t.commitWrites(writes)
	if err == nil {
		err = s.syncIfAsked()
	}
	if err != nil {
		return 0, err
	}
	return version, nil
}

func (t *Table) commitWrites(writes []Write) (version uint64, err error) {
	d, err := t.begin(len(writes))
	if err != nil {
		return 0, err
	}
	defer t.writer.Release()
	stored, err := lookUp(t.rows.Load().family, writes)
	if err != nil {
		return 0, err
	}
	for i := range writes {
		held, edited := d.rows.edits[string(d.rows.keyed(writes[i].Key))]
		if !edited {
			held.value = stored[i]
		}
		if err := d.write(&writes[i], held); err != nil {
			return 0, fmt.Errorf("write %d: %w", i, err)
		}
	}
	return d.state.version, t.store.commit([]*draft{d}, time.Time{}, nil)
}

// begin takes the writer lock, unless it fails, and starts the next version.
func (t *Table) begin(changes int) (*draft, error) {
	if err := t.lockToWrite(t.store.life.Context()); err != nil {
		return nil, err
	}
	if err := t.catchUp(); err != nil {
		t.writer.Release()
		return nil, err
	}
	return t.newDraft(changes), nil
}

// lockToWrite takes the writer lock, unless the table can no longer be changed.
func (t *Table) lockToWrite(ctx context.Context) error {
	if t.store.readOnly() {
		return cmp.Or(t.usable(), lsm.ErrReadOnly)
	}
	if err := t.writer.Acquire(ctx); err != nil {
		return err
	}
	err := cmp.Or(t.usable(), t.store.Err())
	if err != nil {
		t.writer.Release()
	}
	return err
}

func (t *Table) usable() error {
	if t.dropped.Load() {
		return lsm.ErrClosed
	}
	return t.store.life.Err()
}

// publish takes on a state that has been stored, and a lineage unless it is nil. The caller holds t.writer.
func (t *Table) publish(st state, l lineage) {
	t.state = st
	t.applied.Store(st.version)
	if l != nil {
		t.lineage = l
	}
}

// enterPhase stores a phase, durably. The caller holds t.writer.
func (t *Table) enterPhase(p phase) error {
	st := t.state
	st.phase = p
	if err := t.store.saveState(t.rows.Load(), st, nil); err != nil {
		return err
	}
	t.publish(st, nil)
	return t.store.logs.Sync()
}

// Get returns a copy of a row's value, or [lsm.ErrNotFound].
func (t *Table) Get(key []byte) ([]byte, error) {
	if t.store.readOnly() {
		snapshot, err := t.Snapshot()
		if err != nil {
			return nil, err
		}
		defer snapshot.Close()
		return snapshot.Get(key)
	}
	if err := t.refresh(); err != nil {
		t.annotate(&err)
		return nil, err
	}
	for {
		rows := t.rows.Load()
		value, err := getRow(stored{family: rows.family}, key)
		if err == nil || t.rows.Load() == rows { // Else a clone has just dropped that generation.
			return value, err
		}
	}
}

// Status describes the table's rows as they are now.
func (t *Table) Status() (Status, error) {
	snapshot, err := t.Snapshot()
	if err != nil {
		return Status{}, err
	}
	defer snapshot.Close()
	st := snapshot.state
	return Status{Version: st.version, Incomplete: st.incomplete, Unmatched: st.unmatched, Family: snapshot.generation.familyName}, nil
}

// annotate adds the table's name to an error on its way out.
func (t *Table) annotate(err *error) {
	if *err != nil {
		*err = fmt.Errorf("table %q: %w", t.Name(), *err)
	}
}

// guard turns the failure or the panic of a caller's function into ErrCallback.
func guard(name string, call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %s panicked: %v", ErrCallback, name, cause)
		}
	}()
	if err := call(); err != nil {
		return fmt.Errorf("%w: %s: %w", ErrCallback, name, err)
	}
	return nil
}
