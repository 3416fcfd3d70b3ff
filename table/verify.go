package table

import (
	"bytes"
	"context"
	"errors"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/lsm"
)

// Verify checks what [binlog.Store.Verify] does, and that each table agrees with its log. Every key that the
// log still has a change for must hold that change's row. If the log has its start, or a truncate, there
// must be no other row, and the before images must be the rows that they replaced.
func (s *Store) Verify(ctx context.Context) error {
	task, done, err := s.life.Task(ctx)
	if err != nil {
		return err
	}
	defer done()
	if err := s.logs.Verify(ctx); err != nil {
		return err
	}
	var failures []error
	for _, name := range s.Tables() {
		t := s.loaded(name)
		if t == nil || t.rows.Load().family == nil {
			continue // Its rows are not stored.
		}
		err := t.verify(task)
		for errors.Is(err, binlog.ErrExpired) { // Retention has just moved the floor.
			err = t.verify(task)
		}
		if task.Err() != nil {
			return context.Cause(task)
		}
		if !errors.Is(err, lsm.ErrClosed) { // Else it was dropped meanwhile.
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

func (t *Table) verify(ctx context.Context) (err error) {
	defer t.annotate(&err)
	s, err := t.snapshotStored()
	if err != nil {
		return err
	}
	defer s.Close()
	if s.state.phase != steady {
		return nil // A clone is at work on the log.
	}
	if err := s.compareWithLog(ctx); !s.generation.outdated.Load() {
		return err
	}
	return nil
}

func (s *Snapshot) compareWithLog(ctx context.Context) error {
	t, version := s.table, s.state.version
	held, found := stretchOf(t.log, version)
	if !found && version >= t.log.Floor() {
		return base.Corruptf("the rows are at version %d, which the log lacks", version)
	} else if !found {
		return nil
	}
	r := replay{table: t, log: t.log, rows: newOverlay(stored{}), state: state{version: held.First - 1}}
	defer r.rows.close()
	if err := r.upTo(ctx, version); err != nil {
		return err
	}
	whole := held.First == s.state.emptyAt+1 || r.rows.truncated
	if whole && r.state.exactFrom > s.state.exactFrom {
		return base.Corruptf("a before image in version %d is not the row that it replaced", r.state.exactFrom)
	}
	// Rows without a key can be compared only if each change found its row. Match may not be the one that wrote them.
	lower, upper := []byte{keyedTag}, []byte{keyedTag + 1}
	if whole && r.state.unmatched == 0 && s.state.unmatched == 0 {
		lower, upper = nil, nil
	}
	expected := r.rows.scanEdits(lower, upper)
	if whole {
		// The stored rows show through only where the log has no change for their key.
		expected = merge(expected, mapped(s.rows.scan(lower, upper), func(row Row) Row { return Row{Key: row.Key} }))
	}
	for want, err := range expected {
		if err != nil || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
		got, err := s.rows.get(want.Key)
		if err != nil {
			return err
		}
		if (got == nil) != (want.Value == nil) || !bytes.Equal(got, want.Value) {
			return base.Corruptf("the row %.100q is not what the log adds up to at version %d", want.Key[1:], version)
		}
	}
	return nil
}
