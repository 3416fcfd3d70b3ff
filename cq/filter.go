package cq

import (
	"encoding/binary"

	"github.com/tidemark/tidemark/lsm"
)

// NewCompactionFilterFactory returns the factory that expires consume queue entries. Each of its filters reads
// minPhyOffset once, and removes the values and merge operands whose first 8 bytes, big-endian, are below that.
// Shorter ones stay.
//
// A [Store] always uses it. It also serves a plain family that holds RocketMQ's own 28-byte values.
func NewCompactionFilterFactory(minPhyOffset func() int64) lsm.CompactionFilterFactory {
	return filterFactory(minPhyOffset)
}

type filterFactory func() int64

func (minPhyOffset filterFactory) NewCompactionFilter(lsm.CompactionContext) lsm.CompactionFilter {
	if minPhyOffset == nil {
		return nil
	}
	return markFilter(max(minPhyOffset(), 0))
}

type markFilter int64

func (mark markFilter) Filter(_, value []byte) (lsm.Decision, []byte) {
	if len(value) >= 8 && binary.BigEndian.Uint64(value) < uint64(mark) {
		return lsm.Remove, nil
	}
	return lsm.Keep, nil
}

func (mark markFilter) FilterOperand(key, operand []byte) (lsm.Decision, []byte) {
	return mark.Filter(key, operand)
}

// trimFactory adds to the public filter what only the store can do: it cuts the dead entries off a chunk that
// straddles the mark. Otherwise a slow queue would keep them until its whole chunk had expired.
type trimFactory struct{ lsm.CompactionFilterFactory }

func (f trimFactory) NewCompactionFilter(ctx lsm.CompactionContext) lsm.CompactionFilter {
	return &trimFilter{mark: f.CompactionFilterFactory.NewCompactionFilter(ctx).(markFilter)}
}

type trimFilter struct {
	mark    markFilter
	chunk   chunk
	trimmed []byte
}

func (f *trimFilter) Filter(key, value []byte) (lsm.Decision, []byte) {
	if decision, _ := f.mark.Filter(key, value); decision == lsm.Remove {
		return lsm.Remove, nil
	}
	if oldest, _ := stampChunk(key, value); oldest >= uint64(f.mark) {
		return lsm.Keep, nil
	}
	if err := f.chunk.unpack(value); err != nil {
		return lsm.Keep, nil // A malformed chunk is for Verify to report.
	}
	f.chunk.dropBelow(int64(f.mark))
	if f.chunk.from == f.chunk.to {
		return lsm.Keep, nil // Its header promised a live entry, so it is malformed too.
	}
	f.trimmed = f.chunk.appendTo(f.trimmed[:0])
	return lsm.Change, f.trimmed
}

func (f *trimFilter) FilterOperand(key, operand []byte) (lsm.Decision, []byte) {
	return f.Filter(key, operand)
}
