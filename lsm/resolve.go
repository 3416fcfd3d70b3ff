package lsm

import (
	"github.com/tidemark/tidemark/internal/commit"
	"github.com/tidemark/tidemark/internal/merge"
	"github.com/tidemark/tidemark/internal/views"
	"github.com/tidemark/tidemark/sstable"
)

func (f *Family) resolver(tideMark uint64) merge.Resolver {
	return merge.Resolver{Merger: f.opts.Merger, Stamp: f.opts.Stamp, TideMark: tideMark}
}

// get returns a copy of key's value at a moment.
func (f *Family) get(m views.Moment, key []byte) ([]byte, error) {
	return f.getUnder(make([][]byte, 0, 4), sstable.KindMerge, m, key, nil)
}

// getUnder is get below the parts that a transaction has written. reads is nil outside a transaction.
func (f *Family) getUnder(parts [][]byte, kind sstable.Kind, m views.Moment, key []byte, reads *commit.Reads) ([]byte, error) {
	if kind == sstable.KindMerge {
		kind = m.GetInMemory(key, func(part []byte) bool {
			parts = append(parts, part)
			return true
		})
	}
	inMemory := len(parts)
	if kind == sstable.KindMerge {
		var err error
		kind, err = m.Runs.Get(key, func(part []byte) bool {
			parts = append(parts, copyOf(part)) // Its block may be reused after the visit.
			return true
		})
		if err != nil {
			return nil, err
		}
	}
	if len(parts) == 0 {
		return nil, ErrNotFound
	}
	isCopy := inMemory == 0 && len(parts) == 1 && kind == sstable.KindSet
	resolver := f.resolver(m.Info.TideMark)
	value, found, err := resolve(&resolver, key, parts, kind, reads)
	switch {
	case err != nil:
		return nil, err
	case !found:
		return nil, ErrNotFound
	case isCopy:
		return value, nil
	}
	return copyOf(value), nil
}

// resolve is [merge.Resolver.Value]. For a transaction it also notes which tide mark would change the answer.
func resolve(r *merge.Resolver, key []byte, parts [][]byte, kind sstable.Kind, reads *commit.Reads) ([]byte, bool, error) {
	if reads == nil || r.Stamp == nil {
		return r.Value(key, parts, kind)
	}
	parts, kind = r.Live(key, parts, kind)
	for _, part := range parts {
		_, newest := r.Stamp(key, part)
		reads.AddStamp(newest)
	}
	value, found, err := r.Value(key, parts, kind)
	if found {
		_, newest := r.Stamp(key, value)
		reads.AddStamp(newest)
	}
	return value, found, err
}

func copyOf(data []byte) []byte {
	copied := make([]byte, len(data))
	copy(copied, data)
	return copied
}

// joinOperands lets a memtable merge the operands of a hot key, as a flush would.
func (f *Family) joinOperands(key []byte, parts [][]byte, kind sstable.Kind) ([]byte, bool) {
	resolver := f.resolver(f.TideMark())
	parts, kind = resolver.Live(key, parts, kind)
	if len(parts) == 0 {
		return nil, false
	}
	joined, err := resolver.Join(key, parts, kind)
	return joined, err == nil
}
