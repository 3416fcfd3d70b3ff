package memtable

import (
	"slices"
	"sync/atomic"

	"github.com/tidemark/tidemark/internal/base"
)

const maxRefillSpans = 16

// refills is where a deleted range has been written again, so that iterators can jump over the rest of it.
// A queue with several priorities refills it in a few places.
type refills struct {
	spans atomic.Pointer[[]base.Span] // Sorted and disjoint. Readers share them, so a change makes a copy.
}

func (r *refills) load() []base.Span {
	if spans := r.spans.Load(); spans != nil {
		return *spans
	}
	return nil
}

func (r *refills) add(key []byte) {
	old := r.load()
	later := base.SpansFrom(old, key)
	if len(later) > 0 && later[0].Contains(key) {
		return
	}
	spans := slices.Concat(old[:len(old)-len(later)], []base.Span{base.KeySpan(key)}, later)
	if len(spans) > maxRefillSpans {
		spans = joinClosest(spans)
	}
	r.spans.Store(&spans)
}

// joinClosest joins the two neighbours whose keys share the most, since few keys are likely to lie between them.
func joinClosest(spans []base.Span) []base.Span {
	closest, most := 1, -1
	for i := 1; i < len(spans); i++ {
		if shared := base.SharedPrefix(spans[i-1].Upper, spans[i].Lower); shared > most {
			closest, most = i, shared
		}
	}
	spans[closest-1].Upper = spans[closest].Upper
	return slices.Delete(spans, closest, closest+1)
}

// gapAround returns the keys around key that have not been written again, or false if key may have been.
func (r *refills) gapAround(key []byte) (gap base.Span, ok bool) {
	spans := r.load()
	later := base.SpansFrom(spans, key)
	if len(later) > 0 {
		gap.Upper = later[0].Lower
	}
	if earlier := len(spans) - len(later); earlier > 0 {
		gap.Lower = spans[earlier-1].Upper
	}
	return gap, gap.Contains(key)
}
