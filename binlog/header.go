package binlog

import (
	"encoding/binary"
	"hash/crc32"
	"time"
)

const (
	headerKeyBytes = 8  // the version
	groupKeyBytes  = 12 // the version, and the index of the group's first row
)

func versionKey(version uint64) []byte { return binary.BigEndian.AppendUint64(nil, version) }

// versionOf returns the version that a key starts with.
func versionOf(key []byte) uint64 {
	var padded [headerKeyBytes]byte
	copy(padded[:], key)
	return binary.BigEndian.Uint64(padded[:])
}

// versionStamp is the stamp that the engine gives each entry of a log.
func versionStamp(key, _ []byte) (oldest, newest uint64) {
	version := versionOf(key)
	return version, version
}

// header opens each commit. No rewrite removes it, so an empty commit is not a gap.
type header struct {
	digest digest
	rows   uint32
	time   time.Time
	origin []byte
}

func (h *header) appendTo(dst []byte) []byte {
	dst = binary.BigEndian.AppendUint64(append(dst, recordFormat), uint64(h.digest))
	dst = binary.AppendUvarint(dst, uint64(h.rows))
	dst = binary.AppendVarint(dst, h.time.Unix())
	dst = binary.AppendUvarint(dst, uint64(h.time.Nanosecond()))
	return append(dst, h.origin...)
}

// decodeHeader returns a header whose origin points into value.
func decodeHeader(value []byte) (header, error) {
	d := decodeRecord(value)
	h := header{digest: digest(d.Uint64()), rows: uint32(d.UvarintUpTo(MaxCommitRows))}
	h.time = time.Unix(d.Varint(), int64(d.UvarintUpTo(uint64(time.Second-1))))
	h.origin = d.TakeRest()
	d.Require(len(h.origin) <= MaxOriginBytes)
	return h, d.finish("commit header")
}

// digest identifies a commit's encoded rows: their CRC-32C, then their CRC-32. Processors compute
// both at memory speed. It tells mistakes apart, not forgeries.
type digest uint64

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (d digest) update(data []byte) digest {
	return digest(crc32.Update(uint32(d>>32), castagnoli, data))<<32 |
		digest(crc32.Update(uint32(d), crc32.IEEETable, data))
}
