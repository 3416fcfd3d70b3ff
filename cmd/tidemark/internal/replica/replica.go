// Package replica clones a source's logs into a store, once or again and again. Where the source keeps
// rows it clones the table, so a replica is whole however much of the log has expired.
package replica

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/cmd/tidemark/internal/stores"
	"github.com/tidemark/tidemark/internal/httpguard"
	"github.com/tidemark/tidemark/lsm"
)

// A Replica is a store and its source.
type Replica struct {
	Store  *stores.LogStore
	Source Source

	// Cloned hears of each log's first clone, and of each later one that brings versions.
	Cloned func(*binlog.Log, binlog.CloneStats) error
	// Warnf hears when following is held up, and when it goes on.
	Warnf func(format string, args ...any)

	cloned map[string]bool
}

// Clone fetches what the store lacks, one log after another.
func (r *Replica) Clone(ctx context.Context) error {
	offers, err := r.Source(ctx)
	if err != nil {
		return err
	}
	if r.cloned == nil {
		r.cloned = map[string]bool{}
	}
	for _, offer := range offers {
		if err := r.cloneOne(ctx, offer); err != nil {
			return err
		}
	}
	return nil
}

func (r *Replica) cloneOne(ctx context.Context, offer Offer) error {
	var held []binlog.Range
	log, err := r.Store.Lookup(offer.Name)
	isNew := err != nil
	if !isNew {
		held = log.Versions()
		if r.cloned[offer.Name] && offer.Table != nil && offer.Version == log.Next()-1 {
			return nil // An idle table costs the source no export.
		}
	}
	log, stats, err := r.fetch(ctx, offer)
	if err != nil && isNew && log != nil && log.Next() == 1 {
		err = errors.Join(err, r.Store.Drop(offer.Name))
	}
	if err != nil {
		return err
	}
	if r.cloned[offer.Name] && slices.Equal(held, log.Versions()) {
		return nil
	}
	r.cloned[offer.Name] = true
	return r.Cloned(log, stats)
}

// fetch returns the log also if the clone into it fails.
func (r *Replica) fetch(ctx context.Context, offer Offer) (log *binlog.Log, stats binlog.CloneStats, err error) {
	if offer.Table == nil {
		log, err = r.Store.Log(offer.Name)
		if err == nil {
			stats, err = log.Clone(ctx, offer.Log)
		}
		return log, stats, err
	}
	if err := r.Store.KeepRows(); err != nil {
		return nil, stats, err
	}
	t, err := r.Store.Tables.Table(offer.Name)
	if err != nil {
		return nil, stats, err
	}
	stats, err = t.Clone(ctx, offer.Table)
	return t.Log(), stats, err
}

// Follow clones until ctx ends, and then returns nil. It waits out a source that is down, frozen or
// without the log, whether at the start or later.
func (r *Replica) Follow(ctx context.Context, interval time.Duration) error {
	reached, lastTrouble := false, ""
	for {
		err := r.Clone(ctx)
		trouble := ""
		switch {
		case ctx.Err() != nil:
			return nil
		case err == nil:
			reached = true
		case errors.Is(err, lsm.ErrNotFound):
			trouble = "the log is not at the source"
		case !httpguard.IsOutage(err):
			return err
		case reached:
			trouble = "lost the source"
		default:
			trouble = "cannot reach the source yet"
		}
		if trouble != lastTrouble && err != nil {
			r.Warnf("%s, and will keep trying: %v", trouble, err)
		} else if trouble != lastTrouble {
			r.Warnf("the source answers again")
		}
		lastTrouble = trouble
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(interval):
		}
	}
}
