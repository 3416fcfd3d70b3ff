package sstable

import (
	"encoding/binary"

	"github.com/tidemark/tidemark/internal/base"
)

// The errors of a [Reader], for errors.Is. They are those of package lsm.
var (
	ErrCorrupt      = base.ErrCorrupt      // the file is damaged, or is no sstable
	ErrIncompatible = base.ErrIncompatible // the file has a newer format
)

// Kind says how a key's parts end. The numbers are stored.
type Kind uint8

// The ways in which a key's parts can end.
const (
	KindMerge  Kind = 0 // all parts are merge operands, and older ones may exist
	KindSet    Kind = 1 // the last part is a whole value
	KindDelete Kind = 2 // the parts, if any, are operands with nothing under them
)

// Properties describe an sstable.
type Properties struct {
	Bytes int64
	// Checksum covers the meta section, and through it every block.
	Checksum uint32
	// Entries counts the keys, and Deletes those of them that are deleted.
	Entries, Deletes int64
	DeletedRanges    int
	// [Lower, Upper) encloses the keys and the deleted ranges. A nil Upper is unbounded.
	Lower, Upper []byte
	// Stamps is the oldest stamp, then the stamp at each eighth of the bytes. It is empty if there are none.
	Stamps []uint64
}

func (p *Properties) bounds() base.Span { return base.Span{Lower: p.Lower, Upper: p.Upper} }

const (
	versionPlain  = 1 // of the footer after the meta section
	versionGuided = 2 // of the footer after the guide

	footerBytes  = 28
	trailerBytes = 5
	// maxBlockBytes is far above the largest value that can be written, since merges add up.
	maxBlockBytes = base.MaxEntryBytes + blockHeaderBytes + slotBytes + trailerBytes
	maxMetaBytes  = 1 << 30

	codecNone   = 0
	codecSnappy = 1
)

// footer locates and checks the section before it.
type footer struct {
	sectionOffset int64
	sectionCRC    uint32
	version       uint32
}

func (f footer) append(dst []byte) []byte {
	from := len(dst)
	dst = binary.LittleEndian.AppendUint64(dst, uint64(f.sectionOffset))
	dst = binary.LittleEndian.AppendUint32(dst, f.sectionCRC)
	dst = binary.LittleEndian.AppendUint32(dst, f.version)
	dst = append(dst, base.SSTableMagic...)
	return binary.LittleEndian.AppendUint32(dst, base.Checksum(0, dst[from:]))
}

// readFooter reads and checks the footer that ends at end.
func (r *Reader) readFooter(end int64) (footer, error) {
	if end < footerBytes {
		return footer{}, base.Corrupt(r.name, 0, "too short to be an sstable")
	}
	data, offset := make([]byte, footerBytes), end-footerBytes
	if err := base.ReadAt(r.file, r.name, data, offset); err != nil {
		return footer{}, err
	}
	if string(data[16:24]) != base.SSTableMagic || base.Checksum(0, data[:24]) != binary.LittleEndian.Uint32(data[24:]) {
		return footer{}, base.Corrupt(r.name, offset, "bad sstable footer")
	}
	f := footer{int64(binary.LittleEndian.Uint64(data)), binary.LittleEndian.Uint32(data[8:]), binary.LittleEndian.Uint32(data[12:])}
	if f.version > versionGuided {
		return footer{}, base.NewerFormat(r.name, f.version, versionGuided)
	}
	if f.sectionOffset < 0 || f.sectionOffset > offset || offset-f.sectionOffset > maxMetaBytes {
		return footer{}, base.Corrupt(r.name, offset, "the footer points outside the sstable")
	}
	return f, nil
}
