package wal

import (
	"encoding/binary"

	"github.com/tidemark/tidemark/internal/base"
)

const (
	fileHeaderBytes   = 28
	recordHeaderBytes = 20
)

// The errors of a [Reader], for errors.Is. They are those of package lsm.
var (
	ErrCorrupt      = base.ErrCorrupt      // the file is damaged, or has another magic
	ErrIncompatible = base.ErrIncompatible // the file has a newer version
)

// Format says what a file's records hold. A reader refuses another magic, and a higher version.
type Format struct {
	Magic   [8]byte
	Version uint32
}

// Header is what a file says of itself.
type Header struct {
	Salt  uint32 // should differ from file to file
	Start uint64 // the offset of the file's first byte
}

func (f Format) appendHeader(dst []byte, h Header) []byte {
	from := len(dst)
	dst = append(dst, f.Magic[:]...)
	dst = binary.LittleEndian.AppendUint32(dst, f.Version)
	dst = binary.LittleEndian.AppendUint32(dst, h.Salt)
	dst = binary.LittleEndian.AppendUint64(dst, h.Start)
	return binary.LittleEndian.AppendUint32(dst, base.Checksum(0, dst[from:]))
}

func (f Format) parseHeader(path string, data []byte) (Header, error) {
	if [8]byte(data) != f.Magic || base.Checksum(0, data[:24]) != binary.LittleEndian.Uint32(data[24:]) {
		return Header{}, base.Corrupt(path, 0, "bad file header")
	}
	if version := binary.LittleEndian.Uint32(data[8:]); version > f.Version {
		return Header{}, base.NewerFormat(path, version, f.Version)
	}
	return Header{Salt: binary.LittleEndian.Uint32(data[12:]), Start: binary.LittleEndian.Uint64(data[16:])}, nil
}

type recordHeader struct {
	length     uint32
	synced     uint64
	payloadCRC uint32
}

func (h recordHeader) put(dst []byte, salt uint32, offset int64) {
	binary.LittleEndian.PutUint32(dst[4:], h.length)
	binary.LittleEndian.PutUint64(dst[8:], h.synced)
	binary.LittleEndian.PutUint32(dst[16:], h.payloadCRC)
	binary.LittleEndian.PutUint32(dst, base.Checksum(salt+uint32(offset), dst[4:recordHeaderBytes]))
}

func parseRecordHeader(data []byte, salt uint32, offset int64) (h recordHeader, ok bool) {
	h = recordHeader{
		length:     binary.LittleEndian.Uint32(data[4:]),
		synced:     binary.LittleEndian.Uint64(data[8:]),
		payloadCRC: binary.LittleEndian.Uint32(data[16:]),
	}
	return h, h.length > 0 && h.length <= base.MaxBatchBytes &&
		base.Checksum(salt+uint32(offset), data[4:recordHeaderBytes]) == binary.LittleEndian.Uint32(data)
}
