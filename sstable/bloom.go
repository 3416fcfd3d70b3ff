package sstable

import (
	"encoding/binary"
	"math/bits"
)

// The filter is lines of 512 bits, and all of a key's bits are in one line, so a test costs one cache
// miss. The high half of the key's hash picks the line. The hash, mixed once more, gives the bits,
// nine of its own for each.
const (
	bloomLineBytes  = 64
	bloomBitsPerKey = 10
	bloomProbes     = 6
)

// hashKey returns the hash of key that filters use. It is part of the format.
func hashKey(key []byte) uint64 {
	hash := mix(uint64(len(key)))
	for ; len(key) >= 8; key = key[8:] {
		hash = mix(hash ^ binary.LittleEndian.Uint64(key))
	}
	var tail uint64
	for _, b := range key {
		tail = tail<<8 | uint64(b)
	}
	return mix(hash ^ tail)
}

func mix(x uint64) uint64 {
	const goldenRatio, rootOfTwo = 0x9e3779b97f4a7c15, 0x6a09e667f3bcc909
	high, low := bits.Mul64(x^rootOfTwo, goldenRatio)
	return high ^ low
}

type bloomLine [bloomLineBytes]byte

// appendBloom appends the filter of some hashes, after its length.
func appendBloom(dst []byte, hashes []uint64) []byte {
	size := (len(hashes)*bloomBitsPerKey/8/bloomLineBytes + 1) * bloomLineBytes
	dst = append(binary.AppendUvarint(dst, uint64(size)), make([]byte, size)...)
	filter := dst[len(dst)-size:]
	for _, hash := range hashes {
		line, probes := (*bloomLine)(filter[lineOffset(hash, size):]), mix(hash)
		for range bloomProbes {
			line[probes>>3&63] |= 1 << (probes & 7)
			probes >>= 9
		}
	}
	return dst
}

// lineOffset returns where the line of a hash is, in a filter of that size.
func lineOffset(hash uint64, filterBytes int) int {
	return int((hash>>32)*uint64(filterBytes/bloomLineBytes)>>32) * bloomLineBytes
}

func (line *bloomLine) mayContain(hash uint64) bool {
	probes, allSet := mix(hash), byte(1)
	for range bloomProbes { // Leaving at the first clear bit would cost more in wrong guesses than it saves.
		allSet &= line[probes>>3&63] >> (probes & 7)
		probes >>= 9
	}
	return allSet != 0
}
