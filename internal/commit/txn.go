package commit

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/views"
)

// ErrConflict means that something that a transaction read has changed since it began.
var ErrConflict = errors.New("transaction conflict")

var (
	errEnded  = fmt.Errorf("the transaction is %w", base.ErrClosed)
	errTooOld = fmt.Errorf("%w: the transaction was left open while others wrote over %d MiB of keys",
		base.ErrTooLarge, MaxHistoryBytes>>20)
)

// Txn is a transaction as the committer knows it: a moment, and what was read at it. One goroutine at a
// time uses it, but a writer or Close may end it at any time. It must not be copied.
type Txn struct {
	pin    views.Pin
	first  Reads // Most transactions read one family, and so need no map.
	others map[uint32]*Reads

	// checked is the last entry of the history that is known not to conflict. It is nil once ended.
	checked atomic.Pointer[entry]
	cause   error // Why it ended. It is set before checked is cleared.

	// Guarded by history.mu.
	bytesAtBegin int64
	older, newer *Txn
}

// Begin opens a zero Txn at this moment. It waits for no write. End must follow.
func (c *Committer) Begin(t *Txn) { c.history.begin(t) }

// End releases what a transaction holds. It may be called again.
func (c *Committer) End(t *Txn) { c.history.end(t) }

// OpenTxns returns how many transactions have begun and not ended.
func (c *Committer) OpenTxns() int { return int(c.history.open.Load()) }

// Err returns why the transaction has ended, or nil.
func (t *Txn) Err() error {
	if t.checked.Load() == nil {
		return t.cause
	}
	return nil
}

// MomentOf returns a family as the transaction sees it, for the caller to release.
func (c *Committer) MomentOf(t *Txn, target *Target) (views.Moment, error) {
	m, exists := c.views.At(&t.pin, target.Slot)
	if exists {
		return m, nil
	}
	if err := t.Err(); err != nil {
		return m, err
	}
	return m, base.Dropped(target.Name)
}

// Validate checks a transaction that has made all its reads against the writes so far. It must come before
// a Commit of its batch, which then has only later writes to check while other writers wait.
func (t *Txn) Validate() error {
	for r := range t.allReads {
		r.coalesce()
	}
	return t.checkHistory()
}

func (t *Txn) checkHistory() error {
	from := t.checked.Load()
	if from == nil {
		return t.cause
	}
	for r := range t.allReads {
		if err := r.checkFamily(); err != nil {
			return err
		}
	}
	last := from
	for e := from.next.Load(); e != nil; e = e.next.Load() {
		if e.seq > t.pin.Seq {
			if err := t.checkWrites(e.writes); err != nil {
				return err
			}
		}
		last = e
	}
	// A transaction that has been ended meanwhile may have missed writes.
	if !t.checked.CompareAndSwap(from, last) {
		return t.cause
	}
	return nil
}

// checkTxn decides whether a transaction may commit after the earlier members of its group. It needs c.mu.
func (c *Committer) checkTxn(t *Txn, earlier []*pending) error {
	if err := t.checkHistory(); err != nil {
		return err
	}
	for _, w := range earlier {
		if w.err != nil {
			continue
		}
		if err := t.checkWrites(w.batch.Data); err != nil {
			return err
		}
	}
	for _, edit := range c.bypassing {
		if err := t.checkEdit(edit); err != nil {
			return err
		}
	}
	return nil
}
