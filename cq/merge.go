package cq

import (
	"fmt"
	"math"
	"sync"
)

// A chunk is an unpacked value or operand. Its entries are slots[from:to], without their offsets.
type chunk struct {
	codec
	slots    [chunkEntries]Entry
	from, to int
}

var chunks = sync.Pool{New: func() any { return new(chunk) }}

// unpack joins the parts of one key.
func (c *chunk) unpack(oldestFirst ...[]byte) error {
	c.from, c.to = 0, 0
	for _, data := range oldestFirst {
		p := &c.part
		if err := p.parse(data); err != nil {
			return err
		}
		if p.from < c.to {
			return fmt.Errorf("%w: slot %d is written twice", errBadChunk, p.from)
		}
		if p.from > c.to {
			c.from = p.from // The entries in the gap have expired, so all before them have too.
		}
		c.to = p.to
		if err := c.read(c.slots[p.from:p.to], p.from); err != nil {
			return err
		}
	}
	return nil
}

// dropBelow leaves out the entries that lie below mark.
func (c *chunk) dropBelow(mark int64) {
	for c.from < c.to && c.slots[c.from].PhyOffset < mark {
		c.from++
	}
}

func (c *chunk) appendTo(dst []byte) []byte {
	return c.appendPart(dst, c.from, c.slots[c.from:c.to])
}

// chunkMerger packs the appends to a chunk. Values and operands have the same form.
type chunkMerger struct{}

func (chunkMerger) Name() string { return "cq.chunks.1" }

func (chunkMerger) Merge(dst, key []byte, oldestFirst [][]byte, _ bool) ([]byte, error) {
	if len(oldestFirst) == 1 {
		return append(dst, oldestFirst[0]...), nil
	}
	c := chunks.Get().(*chunk)
	defer chunks.Put(c)
	err := c.unpack(oldestFirst...)
	c.part.data = nil // The pool must not keep the engine's memory.
	if err != nil {
		return nil, fmt.Errorf("key %x: %w", key, err)
	}
	return c.appendTo(dst), nil
}

// stampChunk gives the engine the range of a part in the commit log. A malformed part never expires.
func stampChunk(_, data []byte) (oldest, newest uint64) {
	if isSingle(data) {
		return uint64(lastPhyOffset(data)), uint64(lastPhyOffset(data))
	}
	var p part
	if p.parse(data) != nil {
		return math.MaxUint64, math.MaxUint64
	}
	return uint64(p.firstPhyOffset()), uint64(lastPhyOffset(data))
}
