package views

import (
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/merge"
	"github.com/tidemark/tidemark/internal/runs"
	"github.com/tidemark/tidemark/memtable"
	"github.com/tidemark/tidemark/sstable"
)

// Moment is a family as one read sees it: a view, and the writes in its memtables up to Seq.
type Moment struct {
	*View
	Seq uint64
}

// Get visits the parts of key, newest first, until visit returns false. They hold only during the visit.
func (m Moment) Get(key []byte, visit func(part []byte) bool) (sstable.Kind, error) {
	if kind := m.GetInMemory(key, visit); kind != sstable.KindMerge {
		return kind, nil
	}
	return m.Runs.Get(key, visit)
}

// GetInMemory is Get in the memtables alone. Their parts hold for as long as the moment.
func (m Moment) GetInMemory(key []byte, visit func(part []byte) bool) sstable.Kind {
	kind := sstable.KindMerge
	if m.Active.Memtable != nil {
		kind = m.Active.Get(m.Seq, key, visit)
	}
	if m.Frozen.Memtable != nil && kind == sstable.KindMerge {
		kind = m.Frozen.Get(m.Seq, key, visit)
	}
	return kind
}

// AppendSources appends cursors over the memtables and the sstables that overlap span, newest first.
func (m Moment) AppendSources(sources []merge.Source, span base.Span, reading runs.Reading) []merge.Source {
	for _, layer := range [...]Layer{m.Active, m.Frozen} {
		if layer.Memtable != nil {
			sources = append(sources, SourceOf(layer.View, m.Seq))
		}
	}
	return m.Runs.AppendSources(sources, span, reading)
}

// AppendMemoryCovers appends the memtables' deleted ranges alone, newest first.
func (m Moment) AppendMemoryCovers(sources []merge.Source) []merge.Source {
	return append(sources, merge.Source{Cover: coverOf(m.Active.View)}, merge.Source{Cover: coverOf(m.Frozen.View)})
}

// SourceOf returns a cursor over a memtable's writes up to seq.
func SourceOf(v memtable.View, seq uint64) merge.Source {
	return merge.Source{Cursor: memtableCursor{v.NewIter(seq)}, Cover: coverOf(v)}
}

// coverOf returns nil for a view with no deleted range.
func coverOf(v memtable.View) func(key []byte) (base.Span, bool, error) {
	if _, some := base.FirstSpan(v.DeletedRanges(nil)); !some {
		return nil
	}
	return func(key []byte) (base.Span, bool, error) {
		span, some := base.FirstSpan(v.DeletedRanges(key))
		return span, some && span.Contains(key), nil
	}
}

type memtableCursor struct{ *memtable.Iter }

func (memtableCursor) Err() error { return nil }

func (memtableCursor) Close() {}
