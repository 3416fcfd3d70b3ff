package sstable

import (
	"encoding/binary"
	"io"
	"iter"
	"sync/atomic"

	"github.com/golang/snappy"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/cache"
	"github.com/tidemark/tidemark/internal/offheap"
)

// maxSnappyRatio is above what snappy can reach, so a larger claimed length is damage.
const maxSnappyRatio = 32

// usualKeysBytes is about how much of a block's start a search looks at.
const usualKeysBytes = 384

// Reader reads one sstable. It holds the deleted ranges and about a ten-thousandth of the rest in memory.
type Reader struct {
	guide      guide
	pageSlots  []cache.Slot[filterPage]
	pieceSlots []cache.Slot[piece]
	head

	file                io.ReaderAt
	name                string
	cache               *Cache // May be nil.
	metaOffset, metaEnd int64
	foundInARow         atomic.Int32
}

// Properties returns what the sstable says of itself. The caller must not change its slices.
func (r *Reader) Properties() Properties { return r.props }

// Format1Bytes returns the size of the sstable without its guide. Cut to that size, it is a whole sstable
// of format 1, which an older release can read.
func (r *Reader) Format1Bytes() int64 { return r.metaEnd + footerBytes }

// DeletedRanges yields the bounds of the deleted ranges that end after from, in order. A nil upper bound
// is none. The caller must not change them.
func (r *Reader) DeletedRanges(from []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(lower, upper []byte) bool) {
		for _, span := range base.SpansFrom(r.deletedRanges, from) {
			if !yield(span.Lower, span.Upper) {
				return
			}
		}
	}
}

// block returns block i of a piece through the cache, pinned.
func (r *Reader) block(p *piece, i int) (*cache.Entry[block], error) {
	p.blocks[i].Prefetch(0, usualKeysBytes)
	if e := p.blocks[i].Pin(); e != nil {
		r.cache.hits.Add(1)
		return e, nil
	}
	e, err := r.readBlock(p.extent(i))
	if err == nil && r.cache != nil {
		r.cache.misses.Add(1)
		p.blocks[i].Put(r.cache.blocks, e, blockHeapBytes)
	}
	return e, err
}

// readBlock reads straight into the memory that the cache will keep, unless the block is compressed or small.
func (r *Reader) readBlock(start, end int64) (*cache.Entry[block], error) {
	// A small block is read into a whole page too, which costs the collector nothing.
	stored := offheap.Alloc(max(int(end-start), targetBlockBytes))[:end-start]
	if err := base.ReadAt(r.file, r.name, stored, start); err != nil {
		offheap.Free(stored)
		return nil, err
	}
	contents, expandedBytes, err := r.checkBlock(stored, start)
	if err != nil {
		offheap.Free(stored)
		return nil, err
	}
	e := cache.NewEntry[block](stored)
	switch {
	case expandedBytes > 0:
		e.Memory = offheap.Alloc(expandedBytes)
		contents, err = snappy.Decode(e.Memory, contents)
		offheap.Free(stored)
	case !offheap.Holds(len(contents)):
		e.Memory = offheap.Alloc(len(contents))
		copy(e.Memory, contents)
		contents = e.Memory
		offheap.Free(stored)
	}
	if err != nil || !e.Value.parse(contents) {
		e.Unpin()
		return nil, r.badBlock(start)
	}
	return e, nil
}

// checkBlock checks a stored block's trailer, and returns what is before it. If that is compressed,
// expandedBytes is the size that it claims to expand to.
func (r *Reader) checkBlock(stored []byte, offset int64) (payload []byte, expandedBytes int, err error) {
	checked, sum := stored[:len(stored)-4], stored[len(stored)-4:]
	if base.Checksum(uint32(offset), checked) != binary.LittleEndian.Uint32(sum) {
		return nil, 0, base.Corrupt(r.name, offset, "a block fails its checksum")
	}
	payload, codec := checked[:len(checked)-1], checked[len(checked)-1]
	if codec == codecNone {
		return payload, 0, nil
	}
	expandedBytes, err = snappy.DecodedLen(payload)
	if codec != codecSnappy || err != nil || expandedBytes == 0 || expandedBytes > maxBlockBytes || expandedBytes/maxSnappyRatio > len(payload) {
		return nil, 0, r.badBlock(offset)
	}
	return payload, expandedBytes, nil
}

func (r *Reader) badBlock(offset int64) error {
	return base.Corrupt(r.name, offset, "a block is malformed")
}
