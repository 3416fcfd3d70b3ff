package binlog

import (
	"encoding/binary"
	"math"

	"github.com/tidemark/tidemark/internal/base"
)

// opening is the first part of an export: what a receiver needs to decide whether to take the rest.
type opening struct {
	floor       uint64
	lastExpired versionOrigin
	offered     rangeSet // the versions that follow
	tableBytes  int64    // about how large they are
	witnesses   []witness
}

// witnessVersions is how far back from its end each shared stretch is compared. Comparing all of
// it would make the smallest clone cost as much as reading both logs.
const witnessVersions = 64

// witness is the digest of the digests of some versions that both sides hold. It shows a fork.
type witness struct {
	Range
	digest digest
}

func (v *view) witness(r Range) (witness, error) {
	var digests []byte
	for version := r.First; version <= r.Last; version++ {
		h, err := v.header(version)
		if err != nil {
			return witness{}, err
		}
		digests = binary.BigEndian.AppendUint64(digests, uint64(h.digest))
	}
	return witness{r, digest(0).update(digests)}, nil
}

func (o *opening) encode() []byte {
	dst := binary.AppendUvarint(nil, o.floor)
	dst = binary.AppendUvarint(dst, uint64(o.tableBytes))
	dst = binary.AppendUvarint(dst, uint64(len(o.offered)))
	for _, r := range o.offered {
		dst = appendRange(dst, r)
	}
	dst = binary.AppendUvarint(dst, uint64(len(o.witnesses)))
	for _, w := range o.witnesses {
		dst = binary.BigEndian.AppendUint64(appendRange(dst, w.Range), uint64(w.digest))
	}
	return o.lastExpired.appendTo(dst)
}

func decodeOpening(data []byte) (*opening, error) {
	d := base.Decoder{Rest: data}
	o := &opening{floor: d.UvarintUpTo(maxVersion + 1), tableBytes: int64(d.UvarintUpTo(math.MaxInt64))}
	for count := d.UvarintUpTo(uint64(len(data))); count > 0 && !d.Failed; count-- {
		r := decodeRange(&d)
		d.Require(r.First >= o.floor && (len(o.offered) == 0 || r.First-1 > o.offered.last()))
		o.offered = append(o.offered, r)
	}
	var witnessed uint64
	for count := d.UvarintUpTo(uint64(len(data))); count > 0 && !d.Failed; count-- {
		w := witness{decodeRange(&d), digest(d.Uint64())}
		d.Require(w.First > witnessed && w.Last-w.First < witnessVersions)
		o.witnesses = append(o.witnesses, w)
		witnessed = w.Last
	}
	o.lastExpired = decodeVersionOrigin(&d)
	d.Require(o.lastExpired.version < o.floor)
	return o, finishDecoding(&d, "opening of the export stream")
}

func appendRange(dst []byte, r Range) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(dst, r.First), r.Last-r.First)
}

func decodeRange(d *base.Decoder) Range {
	first := d.UvarintUpTo(maxVersion)
	d.Require(first >= 1)
	return Range{first, first + d.UvarintUpTo(maxVersion-first)}
}
