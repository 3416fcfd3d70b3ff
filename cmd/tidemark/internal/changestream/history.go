package changestream

import (
	"context"
	"errors"
	"fmt"

	"github.com/tidemark/tidemark/binlog"
)

// A history tells which source transactions a log already holds.
type history struct {
	log *binlog.Log // nil until the log exists

	newest        mark                 // known even if every commit has expired
	lastFound     uint64               // the version that holdsLSN found last
	lasts, firsts map[fingerprint]bool // of every commit; read when first needed
}

func (h *history) originAt(version uint64) (origin, error) {
	stored, err := h.log.Origin(version)
	if err != nil {
		return origin{}, err
	}
	return parseOrigin(stored)
}

// holds reports whether a commit has the mark m.
func (h *history) holds(ctx context.Context, m mark) (bool, error) {
	if m.kind == lsnMark {
		return h.holdsLSN(m.lsn())
	}
	if h.lasts == nil {
		h.lasts, h.firsts = map[fingerprint]bool{}, map[fingerprint]bool{}
		if err := h.readFingerprints(ctx); err != nil {
			return false, err
		}
	}
	return h.lasts[m.value] || m == h.newest, nil
}

// remember notes the fingerprints of a commit, if they are needed.
func (h *history) remember(o origin) {
	if o.mark.kind != fingerprintMark || h.lasts == nil {
		return
	}
	if h.lasts[o.mark.value] = true; o.first != o.mark.value {
		h.firsts[o.first] = true
	}
}

func (h *history) readFingerprints(ctx context.Context) error {
	if h.log == nil {
		return nil
	}
	for _, held := range h.log.Versions() {
		for version := held.First; version <= held.Last; version++ {
			o, err := h.originAt(version)
			if err != nil && !errors.Is(err, binlog.ErrExpired) {
				return err
			}
			if err := ctx.Err(); err != nil {
				return err
			}
			h.remember(o)
		}
	}
	return nil
}

// holdsLSN refuses an old transaction that the log lacks: to skip it would lose it silently, and to
// append it would break the order of commits.
func (h *history) holdsLSN(lsn uint64) (bool, error) {
	if lsn >= h.newest.lsn() {
		return lsn == h.newest.lsn(), nil
	}
	if o, err := h.originAt(h.lastFound + 1); err == nil && o.mark.lsn() == lsn {
		h.lastFound++
		return true, nil
	}
	found, err := h.searchLSN(lsn)
	if err == nil && !found {
		err = fmt.Errorf("%w: it lacks the transaction at LSN %s but holds a later one, at %s; "+
			"load a server's files in order, and another server's into another database",
			binlog.ErrConflict, formatLSN(lsn), formatLSN(h.newest.lsn()))
	}
	return found, err
}

// searchLSN also counts as found an LSN from before the oldest version, if older ones have expired.
func (h *history) searchLSN(lsn uint64) (bool, error) {
	beforeAll := true
	for _, held := range h.log.Versions() {
		for low, high := held.First, held.Last; low <= high; {
			middle := low + (high-low)/2
			switch o, err := h.originAt(middle); {
			case errors.Is(err, binlog.ErrExpired):
				low = middle + 1
			case err != nil:
				return false, err
			case o.mark.lsn() == lsn:
				h.lastFound = middle
				return true, nil
			case o.mark.lsn() < lsn:
				low, beforeAll = middle+1, false
			default:
				high = middle - 1
			}
		}
	}
	return beforeAll && h.log.Floor() > 1, nil
}
