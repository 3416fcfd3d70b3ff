package sstable

import (
	"encoding/binary"

	"github.com/tidemark/tidemark/internal/base"
)

const (
	indexPieceBytes = 2 << 10
	filterPageBytes = 4 << 10
	// A meta section up to this size is as quick to read whole, and so gets no guide.
	maxUnguidedMetaBytes = 8 << 10
)

// guide cuts the meta section into parts that can be read and checked alone.
type guide struct {
	stored      []byte
	headBytes   int
	headCRC     uint32
	pieces      []piecePlace
	firsts      separators // The first of each piece.
	filterBytes int
	pageCRCs    []uint32
}

// piecePlace says where a piece of the index lies, and which blocks it lists. Each end is the next
// piece's start.
type piecePlace struct {
	indexEnd int // In the index.
	blockEnd int
	dataEnd  int64
	crc      uint32
}

// appendGuide appends the guide to a meta section, and reports whether that is well formed.
func appendGuide(dst, meta []byte) ([]byte, bool) {
	d := base.Decoder{Rest: meta}
	var h head
	h.parseHead(&d)
	headBytes := len(meta) - len(d.Rest)
	dst = binary.AppendUvarint(dst, uint64(headBytes))
	dst = binary.AppendUvarint(dst, uint64(base.Checksum(0, meta[:headBytes])))

	var pieces []byte
	count := 0
	for left := h.blocks; left > 0 && !d.Failed; count++ {
		start, blocks, dataBytes := d.Rest, 0, uint64(0)
		for ; blocks < left && len(start)-len(d.Rest) < indexPieceBytes && !d.Failed; blocks++ {
			separator := d.Bytes()
			dataBytes += d.UvarintUpTo(maxBlockBytes)
			if blocks == 0 {
				pieces = base.AppendBytes(pieces, separator)
			}
		}
		piece := start[:len(start)-len(d.Rest)]
		for _, field := range [...]uint64{uint64(len(piece)), uint64(base.Checksum(0, piece)), uint64(blocks), dataBytes} {
			pieces = binary.AppendUvarint(pieces, field)
		}
		left -= blocks
	}
	dst = append(binary.AppendUvarint(dst, uint64(count)), pieces...)

	filter := d.Bytes()
	dst = binary.AppendUvarint(dst, uint64(len(filter)))
	dst = binary.AppendUvarint(dst, uint64(pagesOf(len(filter))))
	for at := 0; at < len(filter); at += filterPageBytes {
		dst = binary.AppendUvarint(dst, uint64(base.Checksum(0, filter[at:min(at+filterPageBytes, len(filter))])))
	}
	return dst, d.Done()
}

func pagesOf(filterBytes int) int { return (filterBytes + filterPageBytes - 1) / filterPageBytes }

// parse reports whether data is a guide to that many bytes of blocks and of meta section.
func (g *guide) parse(data []byte, dataBytes int64, metaBytes int) bool {
	g.stored = data
	d := base.Decoder{Rest: data}
	g.headBytes = int(d.UvarintUpTo(uint64(metaBytes)))
	g.headCRC = uint32(d.Uvarint())
	var place piecePlace
	for count := d.Count(); count > 0 && !d.Failed; count-- {
		g.firsts.read(&d, data)
		indexBytes := d.UvarintUpTo(uint64(metaBytes - place.indexEnd))
		place.indexEnd += int(indexBytes)
		place.crc = uint32(d.Uvarint())
		blocks := int(d.UvarintUpTo(indexBytes))
		d.Require(blocks > 0)
		place.blockEnd += blocks
		place.dataEnd += int64(d.UvarintUpTo(uint64(dataBytes - place.dataEnd)))
		g.pieces = append(g.pieces, place)
	}
	g.firsts.finish()
	g.filterBytes = int(d.UvarintUpTo(uint64(metaBytes)))
	g.pageCRCs = make([]uint32, d.Count())
	for i := range g.pageCRCs {
		g.pageCRCs[i] = uint32(d.Uvarint())
	}
	return d.Done() && place.dataEnd == dataBytes && int64(g.headBytes)+int64(place.indexEnd)+int64(g.filterBytes) < int64(metaBytes) &&
		g.filterBytes >= bloomLineBytes && len(g.pageCRCs) == pagesOf(g.filterBytes)
}

// start returns where piece i begins.
func (g *guide) start(i int) piecePlace {
	if i == 0 {
		return piecePlace{}
	}
	return g.pieces[i-1]
}
