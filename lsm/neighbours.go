package lsm

import (
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/shape"
	"github.com/tidemark/tidemark/internal/views"
	"github.com/tidemark/tidemark/sstable"
)

// neighbours is what lies over and under some of a family's runs.
type neighbours struct {
	moment       views.Moment
	older, newer []shape.Run
}

// newerHides reports whether a memtable or a newer run ends key's history, and the size of the parts there.
// A memtable's write may be relied on, since the WAL is synced before a job's edit. A shortcut is not in
// the WAL, and stands for the deletes under it. So only a live entry may be left out for being hidden.
func (n *neighbours) newerHides(key []byte) (hidden bool, bytes int, err error) {
	add := func(part []byte) bool {
		bytes += len(part)
		return true
	}
	kind := n.moment.GetInMemory(key, add)
	if kind == sstable.KindMerge {
		kind, err = n.moment.Runs.GetAmong(n.newer, key, add)
	}
	return kind != sstable.KindMerge, bytes, err
}

// olderHolds reports whether a delete of key has anything to hide.
func (n *neighbours) olderHolds(key []byte) (held bool, err error) {
	_, err = n.moment.Runs.GetAmong(n.older, key, func([]byte) bool {
		held = true
		return false
	})
	return held, err
}

// olderHoldsIn reports whether a deleted range has anything to hide.
func (n *neighbours) olderHoldsIn(span base.Span) (bool, error) {
	var it sstable.Iter
	defer it.Reset(nil)
	for _, run := range n.older {
		from, to := run.Within(span)
		for _, t := range run.SSTables[from:to] {
			r, err := n.moment.Runs.Reader(t)
			if err != nil {
				return false, err
			}
			it.Reset(r)
			found := it.SeekGE(span.Lower)
			if it.Err() != nil || found && !span.Above(it.Key()) {
				return found, it.Err()
			}
		}
	}
	return false, nil
}

// neededRanges returns the deleted ranges that have anything to hide.
func (n *neighbours) neededRanges(deleted []base.Span) (needed []base.Span, err error) {
	for _, span := range deleted {
		held, err := n.olderHoldsIn(span)
		if err != nil {
			return nil, err
		}
		if held {
			needed = append(needed, span)
		}
	}
	return needed, nil
}
