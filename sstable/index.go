package sstable

import (
	"bytes"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/cache"
)

// What the parts of an sstable hold on Go's heap while they are cached.
const (
	pieceHeapBytesPerBlock = 36
	entryHeapBytes         = 96
	blockHeapBytes         = entryHeapBytes + 96
)

// indexWorth keeps pieces and filter pages cached ahead of blocks, since each serves the reads of a hundred of those.
const indexWorth = 4

// piece is a part of the index. A block's separator is at or before its first key, and after every key
// of the block before.
type piece struct {
	separators
	offsets []int64 // Where each block starts, and where the last one ends.
	blocks  []cache.Slot[block]
}

// extent returns where block i of the piece lies in the sstable.
func (p *piece) extent(i int) (start, end int64) { return p.offsets[i], p.offsets[i+1] }

// piece returns piece i of the index, through the cache if keep is set.
func (r *Reader) piece(i int, keep bool) (*piece, error) {
	if p := r.pieceSlots[i].Get(); p != nil {
		return p, nil
	}
	e := cache.NewEntry[piece](nil)
	e.Worth = indexWorth
	if err := r.readPiece(&e.Value, i); err != nil {
		return nil, err
	}
	if keep && r.cache != nil {
		heapBytes := entryHeapBytes + len(e.Value.stored) + pieceHeapBytesPerBlock*len(e.Value.blocks)
		r.pieceSlots[i].Put(r.cache.indexes, e, int64(heapBytes))
	}
	return &e.Value, nil
}

func (r *Reader) readPiece(p *piece, i int) error {
	start, end := r.guide.start(i), r.guide.pieces[i]
	stored := make([]byte, end.indexEnd-start.indexEnd)
	at := r.metaOffset + int64(r.guide.headBytes+start.indexEnd)
	if err := r.readChecked(stored, at, end.crc); err != nil {
		return err
	}
	count := end.blockEnd - start.blockEnd
	p.blocks = make([]cache.Slot[block], count)
	p.places = make([]int32, 0, count)
	p.offsets = append(make([]int64, 0, count+1), start.dataEnd)
	d := base.Decoder{Rest: stored}
	for block := range count {
		p.read(&d, stored)
		size := int64(d.UvarintUpTo(maxBlockBytes))
		d.Require(size > trailerBytes)
		p.offsets = append(p.offsets, p.offsets[block]+size)
	}
	isLast := i+1 == len(r.guide.pieces)
	if !d.Done() || p.offsets[count] != end.dataEnd || !bytes.Equal(p.at(0), r.guide.firsts.at(i)) ||
		!isLast && bytes.Compare(p.at(count-1), r.guide.firsts.at(i+1)) >= 0 {
		return r.badMeta(at)
	}
	p.finish()
	return nil
}
