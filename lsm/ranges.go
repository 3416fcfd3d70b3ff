package lsm

import (
	"bytes"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/runs"
	"github.com/tidemark/tidemark/internal/shape"
	"github.com/tidemark/tidemark/sstable"
)

// PrefixBounds returns the range of the keys that start with prefix, as in f.NewIter(PrefixBounds(prefix)).
// upper is nil if no key comes after them.
func PrefixBounds(prefix []byte) (lower, upper []byte) {
	for i := len(prefix) - 1; i >= 0; i-- {
		if prefix[i] != 0xff {
			upper = bytes.Clone(prefix[:i+1])
			upper[i]++
			break
		}
	}
	return bytes.Clone(prefix), upper
}

// EstimateBytes returns about how many bytes of sstables lie in [lower, upper). nil is unbounded. It counts
// what is dead and not yet compacted away, and leaves out the memtables. It reads two blocks of a run at most.
func (f *Family) EstimateBytes(lower, upper []byte) (int64, error) {
	m, err := f.now()
	if err != nil {
		return 0, err
	}
	defer m.Release()
	span := base.Span{Lower: lower, Upper: upper}
	if span.Empty() {
		return 0, nil
	}
	var total int64
	for _, run := range m.Runs.Runs {
		from, to := run.Within(span)
		for _, t := range run.SSTables[from:to] {
			start, err := bytesBefore(m.Runs, t, lower)
			if err != nil {
				return 0, err
			}
			end := t.Bytes
			if upper != nil {
				if end, err = bytesBefore(m.Runs, t, upper); err != nil {
					return 0, err
				}
			}
			total += end - start
		}
	}
	return total, nil
}

func bytesBefore(pinned *runs.Pinned, t *shape.SSTable, key []byte) (int64, error) {
	switch {
	case bytes.Compare(key, t.Bounds.Lower) <= 0:
		return 0, nil
	case t.Bounds.Above(key):
		return t.Bytes, nil
	}
	r, err := pinned.Reader(t)
	if err != nil {
		return 0, err
	}
	var it sstable.Iter
	it.Reset(r)
	defer it.Reset(nil)
	if !it.SeekGE(key) {
		return t.Bytes, it.Err()
	}
	return it.Offset(), nil
}
