package binlog

import (
	"fmt"
	"iter"

	"github.com/tidemark/tidemark/internal/base"
)

// Mode chooses what a read gives.
type Mode int

// The read modes.
const (
	Detail     Mode = iota // every row, in order
	MinDelta               // one net change per key, at the position of the key's last change
	AppendOnly             // the inserts
)

// String returns "detail", "min-delta" or "append-only".
func (m Mode) String() string {
	if m < Detail || m > AppendOnly {
		return fmt.Sprintf("Mode(%d)", int(m))
	}
	return [...]string{"detail", "min-delta", "append-only"}[m]
}

// Read yields the changes of a range, from a snapshot taken when the loop starts. A Change's bytes
// hold until the next step. An error is the last thing yielded.
//
// First 0 means the oldest version held, and Last 0 as far as the log goes without a gap. A range
// that reaches below the floor gives [ErrExpired], and one that includes a version not held gives
// [ErrMissingVersion], before any row. An inverted range is empty, and so is one that starts at the
// next version to be appended and has Last 0.
//
// MinDelta folds each key's first and last change:
//
//	insert … delete   nothing
//	insert … other    an insert of the last After
//	other  … delete   a delete with the first Before
//	other  … other    an update from the first Before to the last After; nothing if they are equal
//
// Rows without a key pass through. A Truncate discards what came before it, and is given first.
// MinDelta reads the range twice, and keeps each key and its first Before in memory.
func (l *Log) Read(r Range, m Mode) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		more := true
		err := l.read(r, m, func(c *Change) bool {
			more = yield(*c, nil)
			return more
		})
		if err != nil && more {
			l.annotate(&err)
			yield(Change{}, err)
		}
	}
}

func (l *Log) read(r Range, m Mode, yield func(*Change) bool) error {
	if m < Detail || m > AppendOnly {
		return base.Invalid("unknown read mode %d", int(m))
	}
	v, err := l.viewOf(func(held rangeSet, floor uint64) (_ Range, err error) {
		r, err = resolve(r, held, floor)
		return r, err
	})
	if err != nil {
		return err
	}
	defer v.close()
	if r.First > r.Last {
		return nil
	}
	switch m {
	case MinDelta:
		return v.minDelta(r, yield)
	case AppendOnly:
		return v.scan(r, func(c *Change) bool { return c.Op != Insert || yield(c) })
	default:
		return v.scan(r, yield)
	}
}

// resolve fills in a range's open ends, and checks that it may be read. It may return an inverted range.
func resolve(r Range, held rangeSet, floor uint64) (Range, error) {
	next := nextVersion(held, floor)
	if r.First == 0 {
		r.First = next
		if len(held) > 0 {
			r.First = max(held[0].First, floor)
		}
		if r.Last != 0 {
			r.First = min(r.First, r.Last)
		}
	}
	if r.Last == 0 && r.First != next {
		stretch, _ := held.stretch(r.First)
		r.Last = max(stretch.Last, r.First)
	}
	if r.First > r.Last {
		return r, nil
	}
	return r, requireHeld(held, floor, r)
}
