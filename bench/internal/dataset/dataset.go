// Package dataset makes the data of every benchmark. All of it is a pure function of a position, so each engine
// gets the same bytes and a read can be checked without keeping what was written. Nothing allocates per item.
package dataset

import "math/bits"

// hash is the finalizer of SplitMix64.
func hash(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// Random is a repeatable sequence of numbers. Its value is the seed.
type Random uint64

// Below returns the next number, in [0, n).
func (r *Random) Below(n int) int {
	*r++
	high, _ := bits.Mul64(hash(uint64(*r)), uint64(n))
	return int(high)
}

// Shuffle returns the i-th number of a fixed random permutation of [0, n).
func Shuffle(i, n int) int {
	width := bits.Len(uint(n))
	x, mask := uint64(i), uint64(1)<<width-1
	for { // Each round permutes [0, mask]; walking on until the result is below n permutes [0, n).
		for range 3 {
			x = (x*0x9e3779b97f4a7c15 + 0x632be59bd9b4e019) & mask
			x ^= x >> (width/2 + 1)
		}
		if x < uint64(n) {
			return int(x)
		}
	}
}

// poolItems is prime, and large enough that no compressor's window sees an item twice.
const poolItems = 4099

// pool holds values of one size.
type pool struct {
	bytes     []byte
	itemBytes int
}

// newPool makes values that compress to half: each is random bytes followed by a copy of them.
func newPool(itemBytes int) pool { return newPoolOf(itemBytes, itemBytes/2) }

func newPoolOf(itemBytes, randomBytes int) pool {
	p := pool{bytes: make([]byte, poolItems*itemBytes), itemBytes: itemBytes}
	var random Random
	for i := range uint64(poolItems) {
		item := p.item(i)
		for j := range randomBytes {
			item[j] = byte(random.Below(256))
		}
		copy(item[randomBytes:], item)
	}
	return p
}

func (p pool) item(i uint64) []byte {
	start := int(i%poolItems) * p.itemBytes
	return p.bytes[start : start+p.itemBytes : start+p.itemBytes]
}
