package lsm

import (
	"bytes"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/commit"
)

// trail is the span that a transaction's iterator has moved over since its last seek. Other iterators
// have a nil one, on which start and close do nothing.
type trail struct {
	txn     *Txn
	reads   *commit.Reads
	covered base.Span
	started bool
	// overOwnWrites is set if the iterator shows writes that are not committed.
	overOwnWrites bool
}

// start begins a new span, with no key in it yet, for a seek from just before key.
func (t *trail) start(key []byte) {
	if t != nil {
		t.save()
		t.covered, t.started = base.Span{Lower: copyOf(key), Upper: copyOf(key)}, true
	}
}

// startAtEnd is start for a seek from after every key.
func (t *trail) startAtEnd() {
	if t != nil {
		t.save()
	}
}

// reach extends the span to the key that a move found.
func (t *trail) reach(key []byte) {
	if !t.started {
		t.covered, t.started = base.Span{Lower: copyOf(key)}, true
	}
	if bytes.Compare(key, t.covered.Lower) < 0 {
		t.covered.Lower = append(t.covered.Lower[:0], key...)
	}
	if t.covered.Above(key) {
		t.covered.Upper = append(append(t.covered.Upper[:0], key...), 0)
	}
}

// runOff extends the span to one end of the iterator's bounds.
func (t *trail) runOff(end place, bounds base.Span) {
	if end == afterLast {
		t.covered.Upper = bytes.Clone(bounds.Upper)
	} else {
		t.covered.Lower = bytes.Clone(bounds.Lower)
	}
	t.started = true
}

// save hands the span to the transaction.
func (t *trail) save() {
	if t.started && t.txn.state.Err() == nil {
		t.reads.AddSpan(t.covered)
	}
	t.covered, t.started = base.Span{}, false
}

func (t *trail) close() {
	if t != nil {
		t.save()
		delete(t.txn.trails, t)
	}
}
