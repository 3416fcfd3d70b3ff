package table

import (
	"context"
	"errors"
	"slices"

	"github.com/tidemark/tidemark/lsm"
)

// Mend makes rows and logs agree again in a store that was salvaged, and that nothing else is using.
// damaged names the engine's families that lost keys, as Metrics shows them.
//
// Damaged rows get their log applied again, and stay [Status.Incomplete] unless it has its start or a truncate.
// Where the rows are whole and the log no longer agrees with them, the log is expired up to their version.
func (s *Store) Mend(ctx context.Context, damaged []string) error {
	for _, name := range s.Tables() {
		t, err := s.Lookup(name)
		if err != nil {
			return err
		}
		lostRows := slices.Contains(damaged, engineName(t.rows.Load().familyName))
		if err := t.mend(ctx, lostRows || slices.Contains(damaged, engineName(catalogFamily))); err != nil {
			t.annotate(&err)
			return err
		}
	}
	return s.logs.Sync()
}

func (t *Table) mend(ctx context.Context, lostRows bool) error {
	if err := t.lockToWrite(ctx); err != nil {
		return err
	}
	defer t.writer.Release()
	if lostRows {
		r := t.storedReplay()
		r.state.incomplete = true
		held, found := stretchOf(t.log, t.state.version)
		if found {
			r.state = state{version: held.First - 1, exactFrom: held.First - 1, emptyAt: min(t.state.emptyAt, held.First-1), incomplete: true}
			r.keyedOnly = true
		}
		if held.First == 1 {
			r.rows.truncate()
			r.state.incomplete = false
			r.keyedOnly = false
		}
		if err := r.upTo(ctx, held.Last); err != nil {
			return err
		}
		if err := r.save(); err != nil {
			return err
		}
	}
	if err := t.verify(ctx); !errors.Is(err, lsm.ErrCorrupt) {
		return err
	}
	return t.log.Expire(t.state.version + 1)
}
