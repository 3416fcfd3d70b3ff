package lsm

import "bytes"

// PrefixBounds returns the range of the keys that start with prefix, as in f.NewIter(PrefixBounds(prefix)).
// upper is nil if no key comes after them.
func PrefixBounds(prefix []byte) (lower, upper []byte) {
	for i := len(prefix) - 1; i >= 0; i-- {
		if prefix[i] != 0xff {
			upper = bytes.Clone(prefix[:i+1])
			upper[i]++
			break
		}
	}
	return bytes.Clone(prefix), upper
}
