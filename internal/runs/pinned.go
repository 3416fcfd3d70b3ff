package runs

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"sort"
	"sync/atomic"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/shape"
	"github.com/tidemark/tidemark/sstable"
)

// Pinned is some runs at one moment, with their files kept from deletion.
type Pinned struct {
	Runs []shape.Run // Oldest first.

	library *Library
	chains  []chain // Newest first.
	refs    atomic.Int32
}

// chain is sstables in key order that read as one: a run, or neighbours in age that follow each other
// in keys too. Data that arrives in order is one chain however many runs it is in.
type chain struct {
	handles          []*handle
	hasDeletedRanges bool
}

// find returns the index of the first sstable that does not end at or before key.
func (c chain) find(key []byte) int {
	low, high := 0, len(c.handles)
	for low < high {
		if middle := (low + high) / 2; c.handles[middle].bounds.Above(key) {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}

// holder returns the sstable whose bounds contain key, or nil.
func (c chain) holder(key []byte) *handle {
	if i := c.find(key); i < len(c.handles) && bytes.Compare(key, c.handles[i].bounds.Lower) >= 0 {
		return c.handles[i]
	}
	return nil
}

// Pin returns runs with one reference. A file that leaves its last Pinned is deleted, so a family's
// current runs are released only after a synced manifest has replaced them.
func (l *Library) Pin(runs []shape.Run) *Pinned {
	p := &Pinned{Runs: runs, library: l}
	p.refs.Store(1)
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, run := range runs {
		if i == 0 || !runs[i-1].Bounds().Above(run.Bounds().Lower) {
			p.chains = append(p.chains, chain{})
		}
		c := &p.chains[len(p.chains)-1]
		for _, t := range run.SSTables {
			c.handles = append(c.handles, l.pin(t))
			c.hasDeletedRanges = c.hasDeletedRanges || t.DeletedRanges > 0
		}
	}
	slices.Reverse(p.chains)
	return p
}

func (l *Library) pin(t *shape.SSTable) *handle {
	h := l.handles[t.Place]
	if h == nil {
		h = &handle{bounds: t.Bounds, SSTable: t, file: l.Dir.Ref(t.File)}
		l.handles[t.Place] = h
		l.pinnedBytes += t.Bytes
	}
	h.pins++
	return h
}

// Ref adds a reference. The caller must know that another is held meanwhile.
func (p *Pinned) Ref() { p.refs.Add(1) }

// Unref gives a reference back.
func (p *Pinned) Unref() {
	if p.refs.Add(-1) > 0 {
		return
	}
	l := p.library
	var unused []*handle
	l.mu.Lock()
	for h := range p.handles {
		h.pins--
		if h.pins == 0 {
			delete(l.handles, h.Place)
			l.pinnedBytes -= h.Bytes
			unused = append(unused, h)
		}
	}
	l.mu.Unlock()
	for _, h := range unused {
		h.file.Unref()
	}
}

func (p *Pinned) handles(yield func(*handle) bool) {
	for _, c := range p.chains {
		for _, h := range c.handles {
			if !yield(h) {
				return
			}
		}
	}
}

// handle returns that of an sstable which p holds.
func (p *Pinned) handle(t *shape.SSTable) *handle {
	p.library.mu.Lock()
	defer p.library.mu.Unlock()
	return p.library.handles[t.Place]
}

// Reader returns a reader of one of the sstables.
func (p *Pinned) Reader(t *shape.SSTable) (*sstable.Reader, error) {
	return p.library.reader(p.handle(t))
}

// File returns the file that one of the sstables is in.
func (p *Pinned) File(t *shape.SSTable) io.ReaderAt { return p.handle(t).file }

// ReadAmplification returns the most sstables that a point read may have to look at.
func (p *Pinned) ReadAmplification() int { return len(p.chains) }

// Get visits the parts of key, newest first, until visit returns false. They hold only during the visit.
func (p *Pinned) Get(key []byte, visit func(part []byte) bool) (sstable.Kind, error) {
	for _, c := range p.chains {
		h := c.holder(key)
		if h == nil {
			continue
		}
		r, err := p.library.reader(h)
		if err != nil {
			return 0, err
		}
		if kind, err := r.Get(key, visit); err != nil || kind != sstable.KindMerge {
			return kind, err
		}
	}
	return sstable.KindMerge, nil
}

// GetMany is Get for each of some keys in rising order, within the chain of that age, where 0 is the newest.
// It sets the kinds of the keys that an sstable's bounds contain, and leaves the others alone.
func (p *Pinned) GetMany(age int, keys [][]byte, kinds []sstable.Kind, visit func(i int, part []byte) bool) error {
	c := p.chains[age]
	for from := 0; from < len(keys); {
		h := c.holder(keys[from])
		if h == nil {
			from++
			continue
		}
		to := from + sort.Search(len(keys)-from, func(i int) bool { return h.bounds.Above(keys[from+i]) })
		r, err := p.library.reader(h)
		if err != nil {
			return err
		}
		err = r.GetMany(keys[from:to], kinds[from:to], func(i int, part []byte) bool { return visit(from+i, part) })
		if err != nil {
			return err
		}
		from = to
	}
	return nil
}

// GetAmong is Get in some of the runs alone.
func (p *Pinned) GetAmong(runs []shape.Run, key []byte, visit func(part []byte) bool) (sstable.Kind, error) {
	for _, run := range slices.Backward(runs) {
		t := run.Holder(key)
		if t == nil {
			continue
		}
		r, err := p.Reader(t)
		if err != nil {
			return 0, err
		}
		if kind, err := r.Get(key, visit); err != nil || kind != sstable.KindMerge {
			return kind, err
		}
	}
	return sstable.KindMerge, nil
}

// DeletedRanges returns those of every sstable.
func (p *Pinned) DeletedRanges() (spans []base.Span, err error) {
	for h := range p.handles {
		if h.DeletedRanges == 0 {
			continue
		}
		r, err := p.library.reader(h)
		if err != nil {
			return nil, err
		}
		spans = base.AppendSpans(spans, r.DeletedRanges(nil))
	}
	return spans, nil
}

// Verify reads every sstable from disk, and returns all that is wrong with them.
func (p *Pinned) Verify(ctx context.Context) (damage error) {
	wrongSize := map[uint64]error{}
	for h := range p.handles {
		if ctx.Err() != nil {
			return errors.Join(damage, context.Cause(ctx))
		}
		if _, checked := wrongSize[h.File]; !checked {
			wrongSize[h.File] = p.library.CheckSize(h.File, h.FileBytes)
			damage = errors.Join(damage, wrongSize[h.File])
		}
		if wrongSize[h.File] != nil {
			continue
		}
		r, err := p.library.open(h)
		if err == nil {
			err = r.Verify(nil)
		}
		damage = errors.Join(damage, err)
	}
	return damage
}
