package runs

import (
	"cmp"
	"sort"
	"sync"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/merge"
	"github.com/tidemark/tidemark/sstable"
)

// Reading is how cursors get their blocks.
type Reading int8

// The ways to get blocks.
const (
	Cached   Reading = iota // through the cache
	Uncached                // leaving the cache alone
	Streamed                // all up to the end of the span at once, with only the index cached
)

// AppendSources appends cursors over the sstables that overlap span, newest first.
func (p *Pinned) AppendSources(sources []merge.Source, span base.Span, reading Reading) []merge.Source {
	for _, c := range p.chains {
		c.handles = c.handles[c.find(span.Lower):]
		c.handles = c.handles[:sort.Search(len(c.handles), func(i int) bool { return span.Above(c.handles[i].bounds.Lower) })]
		if len(c.handles) == 0 {
			continue
		}
		cursor := idleCursors.Get().(*chainCursor)
		cursor.chain, cursor.library, cursor.at = c, p.library, -1
		cursor.Uncached = reading == Uncached
		if reading == Streamed {
			cursor.Until = span.Upper
		}
		source := merge.Source{Cursor: cursor}
		if c.hasDeletedRanges {
			source.Cover = cursor.cover
		}
		sources = append(sources, source)
	}
	return sources
}

// chainCursor is a [merge.Cursor] that opens a chain's sstables as it comes to them.
type chainCursor struct {
	sstable.Iter
	chain
	library *Library
	at      int
	err     error

	// The sstable that cover last looked at, and its reader, which the cache may not keep.
	covering       *handle
	coveringReader *sstable.Reader
}

// idleCursors keeps cursors with their buffers, since making them is much of a short scan's time.
var idleCursors = sync.Pool{New: func() any { return new(chainCursor) }}

func (c *chainCursor) SeekGE(key []byte) bool {
	return c.enter(c.find(key)) && (c.Iter.SeekGE(key) || c.nextSSTable())
}

func (c *chainCursor) SeekLT(key []byte) bool {
	return c.enter(min(c.find(key), len(c.handles)-1)) && (c.Iter.SeekLT(key) || c.previousSSTable())
}

func (c *chainCursor) Last() bool {
	return c.enter(len(c.handles)-1) && (c.Iter.Last() || c.previousSSTable())
}

func (c *chainCursor) Next() bool { return c.Iter.Next() || c.nextSSTable() }

func (c *chainCursor) Prev() bool { return c.Iter.Prev() || c.previousSSTable() }

func (c *chainCursor) Err() error { return cmp.Or(c.err, c.Iter.Err()) }

// Close may be called only once.
func (c *chainCursor) Close() {
	c.Reset(nil)
	*c = chainCursor{Iter: c.Iter}
	idleCursors.Put(c)
}

// nextSSTable loops because an sstable may hold only deleted ranges.
func (c *chainCursor) nextSSTable() bool {
	for c.enter(c.at + 1) {
		if c.First() {
			return true
		}
	}
	return false
}

func (c *chainCursor) previousSSTable() bool {
	for c.enter(c.at - 1) {
		if c.Iter.Last() {
			return true
		}
	}
	return false
}

func (c *chainCursor) enter(i int) bool {
	if i < 0 || i >= len(c.handles) || c.Err() != nil {
		return false
	}
	if i == c.at {
		return true
	}
	r, err := c.library.reader(c.handles[i])
	if err != nil {
		c.err = err
		return false
	}
	c.Reset(r)
	c.at = i
	return true
}

func (c *chainCursor) cover(key []byte) (base.Span, bool, error) {
	h := c.holder(key)
	if h == nil || h.DeletedRanges == 0 {
		return base.Span{}, false, nil
	}
	if h != c.covering {
		r, err := c.library.reader(h)
		if err != nil {
			return base.Span{}, false, err
		}
		c.covering, c.coveringReader = h, r
	}
	span, some := base.FirstSpan(c.coveringReader.DeletedRanges(key))
	return span, some && span.Contains(key), nil
}
