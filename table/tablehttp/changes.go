package tablehttp

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/httpguard"
	"github.com/tidemark/tidemark/internal/jsonline"
)

func (h *handler) getChanges(r *request) error {
	t, err := h.tableOf(r)
	if err != nil {
		return err
	}
	log := t.Log()
	from, fromErr := firstWanted(r, log)
	limit, limitErr := r.limit()
	wait, waitErr := r.wait()
	if err := cmp.Or(fromErr, limitErr, waitErr); err != nil {
		return err
	}
	if err := h.polls.take(); err != nil {
		return err
	}
	defer h.polls.release()

	if from == log.Next() {
		arrived, err := await(r.Context(), log, from, wait)
		if err != nil {
			return err
		}
		if !arrived {
			r.out.appendEnd(from)
			return nil
		}
	}
	versions, err := h.durableFrom(log, from)
	if err != nil {
		return err
	}
	return writePage(r, log, versions, limit)
}

// firstWanted returns the version that a request for changes starts at.
func firstWanted(r *request, log *binlog.Log) (uint64, error) {
	if r.query.Has("from") == r.query.Has("cursor") {
		return 0, base.Invalid("give either from or cursor")
	}
	if r.query.Has("cursor") {
		return cursorOf(r, log)
	}
	from, err := r.number("from")
	if err != nil || from != 0 {
		return from, err
	}
	if held := log.Versions(); len(held) > 0 {
		return held[0].First, nil
	}
	return log.Next(), nil
}

// await reports whether a version arrived in time.
func await(ctx context.Context, log *binlog.Log, version uint64, wait time.Duration) (bool, error) {
	waiting, cancel := httpguard.LongPoll(ctx, wait)
	defer cancel()
	err := log.Wait(waiting, version)
	if err != nil && waiting.Err() != nil {
		return false, ctx.Err()
	}
	return err == nil, err
}

// durableFrom returns the durable versions that follow from without a gap. It syncs only if there are
// none yet, so a consumer that is catching up costs the writer nothing.
func (h *handler) durableFrom(log *binlog.Log, from uint64) (binlog.Range, error) {
	if versions, found := stretchFrom(log.DurableVersions(), from); found {
		return versions, nil
	}
	versions, found := stretchFrom(log.Versions(), from)
	switch floor := log.Floor(); {
	case found:
		return versions, h.sync()
	case from < floor:
		return versions, fmt.Errorf("%w: version %d is below the floor, %d; start again from a snapshot", binlog.ErrExpired, from, floor)
	}
	return versions, fmt.Errorf("%w: version %d is not in the log, whose next is %d", binlog.ErrMissingVersion, from, log.Next())
}

func stretchFrom(held []binlog.Range, from uint64) (_ binlog.Range, found bool) {
	for _, r := range held {
		if r.First <= from && from <= r.Last {
			return binlog.Range{First: from, Last: r.Last}, true
		}
	}
	return binlog.Range{}, false
}

// writePage writes the changes of whole versions, until the page is full.
func writePage(r *request, log *binlog.Log, versions binlog.Range, limit uint64) error {
	var written, version uint64
	for change, err := range log.Read(versions, binlog.Detail) {
		if err := cmp.Or(err, r.Context().Err()); err != nil {
			return err
		}
		if change.Version != version && (written >= limit || r.out.size() >= maxPageBytes) {
			r.out.appendEnd(change.Version)
			return nil
		}
		version = change.Version
		written++
		r.out.pending = r.out.AppendChange(r.out.pending, jsonline.Change{
			Version: change.Version, Index: change.Index, Time: change.Time, Op: change.Op.String(),
			Key: change.Key, Before: change.Before, After: change.After,
		})
		if err := r.out.flushIfFull(); err != nil {
			return err
		}
	}
	r.out.appendEnd(versions.Last + 1)
	return nil
}
