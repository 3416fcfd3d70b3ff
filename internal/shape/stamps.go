package shape

import (
	"slices"

	"github.com/tidemark/tidemark/internal/base"
)

// Stamps is an sstable's oldest stamp, then the stamp at each eighth of its bytes, ending with the
// newest. It is empty if no entry has a stamp.
type Stamps []uint64

// AllBelow reports whether every value and operand is dead at mark.
func (s Stamps) AllBelow(mark uint64) bool { return len(s) > 0 && s[base.StampQuantiles] < mark }

// ShareBelow estimates the share of bytes that is dead at mark.
func (s Stamps) ShareBelow(mark uint64) float64 {
	above, _ := slices.BinarySearch(s, mark)
	switch above {
	case 0:
		return 0
	case len(s):
		return 1
	}
	within := float64(mark-s[above-1]) / (float64(s[above]-s[above-1]) + 1)
	return (float64(above-1) + within) / base.StampQuantiles
}

// Sound reports whether the other methods may be called.
func (s Stamps) Sound() bool {
	return len(s) == 0 || len(s) == base.StampQuantiles+1 && slices.IsSorted(s)
}

// Oldest returns the lowest stamp, or 0 if there is none.
func (s Stamps) Oldest() uint64 {
	if len(s) == 0 {
		return 0
	}
	return s[0]
}

// Newest returns the highest stamp, or 0 if there is none.
func (s Stamps) Newest() uint64 {
	if len(s) == 0 {
		return 0
	}
	return s[len(s)-1]
}
