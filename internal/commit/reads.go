package commit

import (
	"fmt"
	"math"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/batch"
)

// minCoalesceSpans is how many spans are gathered before repeats are first taken out.
const minCoalesceSpans = 64

// Reads is what a transaction has read of one family.
type Reads struct {
	target      *Target
	spans       []base.Span
	coalesced   int    // How many spans were left when they were last sorted and joined.
	lowestStamp uint64 // A tide mark above it expires something that was read.
	firstSpans  [2]base.Span
}

// ReadsOf returns the record of the transaction's reads of a family.
func (t *Txn) ReadsOf(target *Target) *Reads {
	r := t.readsByID(target.ID)
	if r != nil {
		return r
	}
	r = &t.first
	if r.target != nil {
		r = new(Reads)
		if t.others == nil {
			t.others = map[uint32]*Reads{}
		}
		t.others[target.ID] = r
	}
	r.target, r.lowestStamp = target, math.MaxUint64
	r.spans = r.firstSpans[:0]
	return r
}

func (t *Txn) readsByID(id uint32) *Reads {
	if t.first.target != nil && t.first.target.ID == id {
		return &t.first
	}
	return t.others[id]
}

// allReads yields the reads of each family.
func (t *Txn) allReads(yield func(*Reads) bool) {
	if t.first.target == nil || !yield(&t.first) {
		return
	}
	for _, r := range t.others {
		if !yield(r) {
			return
		}
	}
}

// AddKey notes that a key was read, or found absent.
func (r *Reads) AddKey(key []byte) {
	r.AddSpan(base.KeySpan(key))
}

// AddSpan notes that every key in a span was read, or found absent. It keeps the bounds.
func (r *Reads) AddSpan(span base.Span) {
	if span.Empty() {
		return
	}
	r.spans = append(r.spans, span)
	if len(r.spans) >= max(2*r.coalesced, minCoalesceSpans) {
		r.coalesce()
	}
}

// AddStamp notes the newest stamp of a live value or operand that was read.
func (r *Reads) AddStamp(stamp uint64) { r.lowestStamp = min(r.lowestStamp, stamp) }

func (r *Reads) coalesce() {
	r.spans = base.Coalesce(r.spans)
	r.coalesced = len(r.spans)
}

// The checks below need the spans coalesced.

// checkWrites returns a conflict if one of some writes, in the format of package batch, is to what was read.
func (t *Txn) checkWrites(writes []byte) error {
	var op batch.Op
	for len(writes) > 0 {
		writes, _ = op.Decode(writes) // They were encoded here.
		r := t.readsByID(op.Family)
		if r == nil {
			continue
		}
		if op.Kind == batch.KindDeleteRange {
			if err := r.checkSpan(op.Span()); err != nil {
				return err
			}
		} else if _, read := base.FindSpan(r.spans, op.Key); read {
			return r.conflict(fmt.Sprintf("key %.64q was written", op.Key))
		}
	}
	return nil
}

func (r *Reads) checkSpan(written base.Span) error {
	if rest := base.SpansFrom(r.spans, written.Lower); len(rest) > 0 && rest[0].Overlaps(written) {
		return r.conflict(fmt.Sprintf("a range from key %.64q was written", written.Lower))
	}
	return nil
}

func (r *Reads) checkTideMark(mark uint64) error {
	if mark > r.lowestStamp {
		return r.conflict(fmt.Sprintf("the tide mark rose to %d, past an entry that was read", mark))
	}
	return nil
}

// checkFamily looks for the changes that the family's slot shows.
func (r *Reads) checkFamily() error {
	if len(r.spans) > 0 && r.target.Slot.IsRemoved() {
		return r.conflict("it was dropped")
	}
	return r.checkTideMark(r.target.Slot.TideMark())
}

func (r *Reads) conflict(cause string) error {
	return fmt.Errorf("%w in family %q: %s", ErrConflict, r.target.Name, cause)
}
