package sstable

import (
	"math/bits"
	"slices"

	"github.com/tidemark/tidemark/internal/base"
)

const maxSamples = 256

// stampSampler takes a stamp at every stride bytes, and doubles the stride when it has too many.
type stampSampler struct {
	oldest, newest uint64
	samples        []uint64
	stride, unseen int
	phase          uint64
}

func (s *stampSampler) add(oldest, newest uint64, size int) {
	oldest = min(oldest, newest)
	if s.stride == 0 {
		s.oldest, s.stride, s.unseen = oldest, 16, 16
	}
	s.oldest, s.newest = min(s.oldest, oldest), max(s.newest, newest)
	s.unseen += size
	for s.unseen >= s.stride {
		s.unseen -= s.stride
		s.phase += 0x9e3779b97f4a7c15 // Steps of the golden ratio spread evenly over an entry's stamps.
		within, _ := bits.Mul64(newest-oldest, s.phase)
		s.samples = append(s.samples, oldest+within)
		if len(s.samples) == maxSamples {
			for i := range maxSamples / 2 {
				s.samples[i] = s.samples[2*i+i%2]
			}
			s.samples = s.samples[:maxSamples/2]
			s.stride *= 2
		}
	}
}

func (s *stampSampler) quantiles() []uint64 {
	if len(s.samples) == 0 {
		return nil
	}
	slices.Sort(s.samples)
	stamps := []uint64{s.oldest}
	for i := 1; i < base.StampQuantiles; i++ {
		stamps = append(stamps, s.samples[i*len(s.samples)/base.StampQuantiles])
	}
	return append(stamps, s.newest)
}
