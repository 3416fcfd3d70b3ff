package base

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum returns the CRC-32C of data, continued from seed.
func Checksum(seed uint32, data []byte) uint32 { return crc32.Update(seed, castagnoli, data) }

// AppendBytes appends data after its length as a uvarint.
func AppendBytes(dst, data []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(data))), data...)
}

// AppendSpan appends both bounds. An unbounded upper one is stored empty, which no other can be.
func AppendSpan(dst []byte, s Span) []byte { return AppendBytes(AppendBytes(dst, s.Lower), s.Upper) }

// ReadAt fills dst from a file that should be long enough: its end is damage.
func ReadAt(file io.ReaderAt, path string, dst []byte, offset int64) error {
	n, err := file.ReadAt(dst, offset)
	switch {
	case n == len(dst):
		return nil
	case err == nil || errors.Is(err, io.EOF):
		return Corrupt(path, offset+int64(n), "the file is cut short")
	}
	return err
}
