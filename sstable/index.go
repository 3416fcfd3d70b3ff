package sstable

import (
	"bytes"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/cache"
	"github.com/tidemark/tidemark/internal/offheap"
)

// What the parts of an sstable hold on Go's heap while they are cached.
const (
	pieceHeapBytesPerBlock = 28
	entryHeapBytes         = 96
	blockHeapBytes         = entryHeapBytes + 96
)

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

// filterPage is a page of the Bloom filter. Its bytes are its cache entry's memory.
type filterPage struct{}

// mayContain asks the Bloom filter.
func (r *Reader) mayContain(key []byte) (bool, error) {
	hash := hashKey(key)
	offset := lineOffset(hash, r.guide.filterBytes)
	page := r.pageSlots[offset/filterPageBytes].Pin()
	if page == nil {
		var err error
		if page, err = r.readFilterPage(offset / filterPageBytes); err != nil {
			return false, err
		}
	}
	may := (*bloomLine)(page.Memory[offset%filterPageBytes:]).mayContain(hash)
	page.Unpin()
	return may, nil
}

// readFilterPage returns page i, pinned.
func (r *Reader) readFilterPage(i int) (*cache.Entry[filterPage], error) {
	start := i * filterPageBytes
	page := cache.NewEntry[filterPage](offheap.Alloc(min(r.guide.filterBytes-start, filterPageBytes)))
	if err := r.readChecked(page.Memory, r.filterOffset()+int64(start), r.guide.pageCRCs[i]); err != nil {
		page.Unpin()
		return nil, err
	}
	if r.cache != nil {
		r.pageSlots[i].Put(r.cache.indexes, page, entryHeapBytes)
	}
	return page, nil
}

func (r *Reader) filterOffset() int64 { return r.metaEnd - int64(r.guide.filterBytes) }
