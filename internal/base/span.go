package base

import (
	"bytes"
	"iter"
	"slices"
	"sort"
)

// Span is the keys in [Lower, Upper). A nil Upper is unbounded, so the zero Span is every key.
// The manifest stores it under these JSON names.
type Span struct {
	Lower []byte `json:"lower"`
	Upper []byte `json:"upper"`
}

// Above reports whether key is at or past the end of s.
func (s Span) Above(key []byte) bool { return s.Upper != nil && bytes.Compare(key, s.Upper) >= 0 }

// Empty reports whether s holds no key.
func (s Span) Empty() bool { return s.Above(s.Lower) }

// Contains reports whether key is in s.
func (s Span) Contains(key []byte) bool { return bytes.Compare(key, s.Lower) >= 0 && !s.Above(key) }

// Overlaps reports whether two spans that are not empty share a key.
func (s Span) Overlaps(o Span) bool { return !s.Above(o.Lower) && !o.Above(s.Lower) }

// Encloses reports whether all of o is in s.
func (s Span) Encloses(o Span) bool {
	return bytes.Compare(s.Lower, o.Lower) <= 0 && !endsAfter(o, s)
}

// Equal reports whether both spans have the same bounds.
func (s Span) Equal(o Span) bool { return s.Encloses(o) && o.Encloses(s) }

// Union returns the smallest span that encloses both.
func (s Span) Union(o Span) Span {
	if bytes.Compare(o.Lower, s.Lower) < 0 {
		s.Lower = o.Lower
	}
	if endsAfter(o, s) {
		s.Upper = o.Upper
	}
	return s
}

// Intersect returns the keys that are in both, which may be none.
func (s Span) Intersect(o Span) Span {
	if bytes.Compare(o.Lower, s.Lower) > 0 {
		s.Lower = o.Lower
	}
	if endsAfter(s, o) {
		s.Upper = o.Upper
	}
	return s
}

// Clone returns a span that shares no memory with s.
func (s Span) Clone() Span { return Span{bytes.Clone(s.Lower), bytes.Clone(s.Upper)} }

func endsAfter(a, b Span) bool {
	return b.Upper != nil && (a.Upper == nil || bytes.Compare(a.Upper, b.Upper) > 0)
}

// Coalesce sorts spans in place and joins those that overlap or touch.
func Coalesce(spans []Span) []Span {
	slices.SortFunc(spans, func(a, b Span) int { return bytes.Compare(a.Lower, b.Lower) })
	joined := spans[:0]
	for _, s := range spans {
		last := len(joined) - 1
		if last >= 0 && (!joined[last].Above(s.Lower) || bytes.Equal(joined[last].Upper, s.Lower)) {
			joined[last] = joined[last].Union(s)
		} else {
			joined = append(joined, s)
		}
	}
	return joined
}

// SpansFrom returns those of some sorted, disjoint spans that end after key.
func SpansFrom(spans []Span, key []byte) []Span {
	return spans[sort.Search(len(spans), func(i int) bool { return !spans[i].Above(key) }):]
}

// FindSpan returns the one of some sorted, disjoint spans that contains key.
func FindSpan(spans []Span, key []byte) (Span, bool) {
	if rest := SpansFrom(spans, key); len(rest) > 0 && rest[0].Contains(key) {
		return rest[0], true
	}
	return Span{}, false
}

// SharedPrefix returns how many bytes two keys have in common at their start.
func SharedPrefix(a, b []byte) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

// Successor returns the first key after key.
func Successor(key []byte) []byte {
	next := make([]byte, len(key)+1)
	copy(next, key)
	return next
}

// KeySpan returns the span that holds key alone. It shares no memory with key.
func KeySpan(key []byte) Span {
	next := Successor(key)
	return Span{Lower: next[:len(key)], Upper: next}
}

// AppendSpans appends the spans whose bounds a sequence yields.
func AppendSpans(dst []Span, bounds iter.Seq2[[]byte, []byte]) []Span {
	for lower, upper := range bounds {
		dst = append(dst, Span{lower, upper})
	}
	return dst
}

// FirstSpan returns the first span whose bounds a sequence yields, if there is one.
func FirstSpan(bounds iter.Seq2[[]byte, []byte]) (Span, bool) {
	for lower, upper := range bounds {
		return Span{lower, upper}, true
	}
	return Span{}, false
}
