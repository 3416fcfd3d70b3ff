package table

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
)

// errGap means that the rows have come as far as the log goes without a gap.
var errGap = fmt.Errorf("%w: the log has a gap, which must be filled or expired", binlog.ErrMissingVersion)

// behind reports whether the log has versions that the rows lack.
func (t *Table) behind() bool { return t.log.Next()-1 > t.applied.Load() }

// refresh is catchUp for a reader. Whoever holds the writer lock keeps the rows up to date, so it does not wait.
func (t *Table) refresh() error {
	if err := t.usable(); err != nil || !t.behind() || t.store.Err() != nil {
		return err
	}
	if !t.writer.TryAcquire() {
		return nil
	}
	defer t.writer.Release()
	if err := t.catchUp(); !errors.Is(err, errGap) {
		return err
	}
	return nil
}

// catchUp finishes the table's phase, and replays what the rows lack. The caller holds t.writer.
func (t *Table) catchUp() error {
	if err := t.finishPhase(); err != nil || !t.behind() {
		return err
	}
	return t.storedReplay().toEnd(t.log.Floor())
}

// storedReplay returns a replay that goes on from the stored rows, and stores what it makes.
func (t *Table) storedReplay() *replay {
	s, rows := t.store, t.rows.Load()
	r := &replay{table: t, log: t.log, rows: newOverlay(stored{family: rows.family}), state: t.state}
	r.save = func() error {
		var batch lsm.Batch
		l := t.lineage.continuedBy(unknownAuthor, t.state.version+1)
		r.rows.writeTo(&batch, rows.family)
		s.putState(&batch, rows, r.state, l)
		if err := s.apply(&batch); err != nil {
			return err
		}
		t.publish(r.state, l)
		r.rows = newOverlay(stored{family: rows.family})
		return nil
	}
	return r
}

// stretchOf returns the versions around one that the log holds without a gap.
func stretchOf(log *binlog.Log, version uint64) (binlog.Range, bool) {
	held := log.Versions()
	if at := slices.IndexFunc(held, func(r binlog.Range) bool { return r.First <= version && version <= r.Last }); at >= 0 {
		return held[at], true
	}
	return binlog.Range{}, false
}

// replay applies a log's changes to rows.
type replay struct {
	table *Table
	log   *binlog.Log
	rows  *overlay
	state state
	// save stores the rows, which are at a whole version, and gives the replay an empty overlay. If it
	// is nil, they stay in the overlay.
	save func() error
	// keyedOnly is set while the rows may include the changes already. One without a key would count twice.
	keyedOnly bool
}

// toEnd replays up to the log's end or its first gap. The versions before start are lost.
func (r *replay) toEnd(start uint64) error {
	t := r.table
	if r.state.version+1 < start {
		t.store.warn("the log has lost its start, so the table may lack rows", t.Name(),
			fmt.Errorf("%w: %v", binlog.ErrExpired, binlog.Range{First: r.state.version + 1, Last: start - 1}))
		if r.state.version == 0 {
			r.state.emptyAt = start - 1
		}
		r.state.version = start - 1
		r.state.exactFrom = start - 1
		r.state.incomplete = true
	}
	next := t.log.Next()
	held, _ := stretchOf(t.log, r.state.version+1)
	if err := r.upTo(t.store.life.Context(), held.Last); err != nil {
		return err
	}
	if r.save != nil && r.state != t.state {
		if err := r.save(); err != nil {
			return err
		}
	}
	if r.state.version+1 < next {
		return fmt.Errorf("%w, after version %d", errGap, r.state.version)
	}
	return nil
}

func (r *replay) upTo(ctx context.Context, last uint64) error {
	if last <= r.state.version {
		return nil
	}
	s := r.table.store
	for c, err := range r.log.Read(binlog.Range{First: r.state.version + 1, Last: last}, binlog.Detail) {
		switch {
		case err != nil:
			return err
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case r.save == nil:
			r.rows.spillIfFull(r.table)
		case c.Version > r.state.version && r.rows.bytes >= min(batchBytes, s.opts.SpillBytes):
			err = r.save()
		}
		if err != nil {
			return err
		}
		r.state.version = c.Version
		if err := r.apply(c.Row, r.table.opts.Match); err != nil {
			return fmt.Errorf("version %d, row %d: %w", c.Version, c.Index, err)
		}
	}
	r.state.version = last
	return nil
}

func (r *replay) apply(change binlog.Row, match func(row, before []byte) bool) error {
	r.keyedOnly = r.keyedOnly && change.Op != binlog.Truncate
	if r.keyedOnly && len(change.Key) == 0 {
		r.state.exactFrom = r.state.version
		return nil
	}
	change.After = bytes.Clone(change.After)
	old, err := r.rows.apply(&change, match)
	r.state.observe(&change, old)
	return err
}

// replayReadOnly returns the rows as a store that could be written would have them after Open.
func (t *Table) replayReadOnly() (*view, error) {
	rows := t.rows.Load()
	r := replay{table: t, log: t.log, rows: newOverlay(stored{family: rows.family}), state: t.state}
	if t.state.phase != steady {
		return &view{generation: rows, rows: stored{family: rows.family}, state: t.state}, nil
	}
	start := t.log.Floor()
	if held := t.log.Versions(); t.state.version == 0 && len(held) > 0 {
		start = held[0].First // Nothing can fill the gap before it.
	}
	if err := r.toEnd(start); err != nil && !errors.Is(err, errGap) {
		return nil, err
	}
	sp, _, committed, err := t.store.leftSpool()
	if err == nil && committed {
		err = r.applySpooled(sp)
	}
	if r.state.version == t.state.version {
		return &view{generation: rows, rows: stored{family: rows.family}, state: r.state}, err
	}
	return &view{generation: rows, rows: r.rows, state: r.state}, err
}

func (r *replay) applySpooled(sp *spool) error {
	return sp.eachPiece(func(piece uint64, table string, _ []byte) error {
		if table != r.table.Name() {
			return nil
		}
		r.state.version++
		r.state.exactFrom = r.state.version // The log lacks the version, so it cannot be undone.
		return sp.eachChange(piece, func(change binlog.Row, void bool) error {
			if void {
				return nil
			}
			r.rows.spillIfFull(r.table)
			return r.apply(change, nil)
		})
	})
}
