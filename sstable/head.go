package sstable

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/tidemark/tidemark/internal/base"
)

// head is the start of the meta section: all of it that a reader keeps in memory.
type head struct {
	props         Properties
	blocksCRC     uint32
	deletedRanges []base.Span
	blocks        int
}

func (h *head) appendHead(dst []byte) []byte {
	dst = binary.AppendUvarint(dst, uint64(h.props.Entries))
	dst = binary.AppendUvarint(dst, uint64(h.props.Deletes))
	dst = base.AppendSpan(dst, h.props.bounds())
	dst = binary.AppendUvarint(dst, uint64(len(h.props.Stamps)))
	for _, stamp := range h.props.Stamps {
		dst = binary.AppendUvarint(dst, stamp)
	}
	dst = binary.AppendUvarint(dst, uint64(h.blocksCRC))
	dst = binary.AppendUvarint(dst, uint64(len(h.deletedRanges)))
	for _, span := range h.deletedRanges {
		dst = base.AppendSpan(dst, span)
	}
	return binary.AppendUvarint(dst, uint64(h.blocks))
}

// parseHead leaves the deleted ranges pointing into the decoder's bytes.
func (h *head) parseHead(d *base.Decoder) {
	p := &h.props
	p.Entries = int64(d.UvarintUpTo(1 << 62))
	p.Deletes = int64(d.UvarintUpTo(uint64(p.Entries)))
	bounds := d.Span()
	p.Lower, p.Upper = bytes.Clone(bounds.Lower), bytes.Clone(bounds.Upper)
	for range d.Count() {
		p.Stamps = append(p.Stamps, d.Uvarint())
	}
	d.Require(!bounds.Empty())
	d.Require(len(p.Stamps) == 0 || len(p.Stamps) == base.StampQuantiles+1 && slices.IsSorted(p.Stamps))
	h.blocksCRC = uint32(d.Uvarint())
	p.DeletedRanges = d.Count()
	for i := 0; i < p.DeletedRanges && !d.Failed; i++ {
		span := d.Span()
		d.Require(!span.Empty() && bounds.Encloses(span) && (i == 0 || h.deletedRanges[i-1].Above(span.Lower)))
		h.deletedRanges = append(h.deletedRanges, span)
	}
	h.blocks = int(d.UvarintUpTo(maxMetaBytes))
}
