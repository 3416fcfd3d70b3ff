// Package merge joins what a family's memtables and runs hold: [Iter] gathers each key's parts,
// and [Resolver] turns parts into a value. Neither is safe for concurrent use.
package merge

import (
	"bytes"
	"slices"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/sstable"
)

// Cursor walks the keys of one memtable or run. A move reports whether it found a key.
// Next, Prev, Key and Parts need a key, and what they return holds until the next move.
type Cursor interface {
	SeekGE(key []byte) bool
	SeekLT(key []byte) bool
	Last() bool
	Next() bool
	Prev() bool
	Key() []byte
	// Parts appends the key's parts, newest first.
	Parts(dst [][]byte) ([][]byte, sstable.Kind)
	Err() error
	Close()
}

// Source is a memtable or a run.
type Source struct {
	// Cursor is nil for a source of which only the deleted ranges count.
	Cursor
	// Cover returns the source's deleted range over key, which hides older sources.
	// It is nil if the source has none.
	Cover func(key []byte) (span base.Span, covered bool, err error)
}

type cursor struct {
	Source
	age int // 0 is the newest.
	key []byte
	// tiesNext says that the next cursor in Iter.ahead is at the same key.
	tiesNext bool
}

// Iter walks the keys of several sources, deleted ones too. A move reports whether it found a key.
// Next and Prev need a key, and Key and Parts hold until the next move.
type Iter struct {
	// Parts is the current key's parts, newest first, and Kind says how they end.
	Parts [][]byte
	Kind  sstable.Kind

	cursors   []cursor
	canCover  []*cursor
	ahead     []*cursor // Those at a key, nearest first and then newest first. There are few, so this beats a heap.
	tied      int       // How many of them are at the current key.
	backward  bool
	coverAge  int // Older sources are hidden at the current key, and in all of coverSpan.
	coverSpan base.Span
	turnKey   []byte
	err       error
}

// Init sets the sources, newest first.
func (it *Iter) Init(sources []Source) {
	it.cursors, it.ahead = make([]cursor, len(sources)), make([]*cursor, 0, len(sources))
	for age, source := range sources {
		it.cursors[age] = cursor{Source: source, age: age}
		if source.Cover != nil {
			it.canCover = append(it.canCover, &it.cursors[age])
		}
	}
}

// Close releases what the sources hold.
func (it *Iter) Close() {
	for i := range it.cursors {
		if c := it.cursors[i].Cursor; c != nil {
			c.Close()
		}
	}
	it.cursors, it.canCover, it.ahead = nil, nil, nil
}

// Key returns the current key.
func (it *Iter) Key() []byte { return it.ahead[0].key }

// Err returns the error that ended a move. It is final.
func (it *Iter) Err() error { return it.err }

// SeekGE moves to the first key at or after key, which must not be the result of Key.
func (it *Iter) SeekGE(key []byte) bool {
	return it.restart(false, func(c *cursor) bool { return c.SeekGE(key) })
}

// SeekLT moves to the last key before key, which must not be the result of Key.
func (it *Iter) SeekLT(key []byte) bool {
	return it.restart(true, func(c *cursor) bool { return c.SeekLT(key) })
}

// Last moves to the last key.
func (it *Iter) Last() bool { return it.restart(true, (*cursor).Last) }

// Next moves to the next key.
func (it *Iter) Next() bool {
	if it.backward {
		it.turnKey = append(append(it.turnKey[:0], it.Key()...), 0)
		return it.SeekGE(it.turnKey)
	}
	return it.step()
}

// Prev moves to the previous key.
func (it *Iter) Prev() bool {
	if !it.backward {
		it.turnKey = append(it.turnKey[:0], it.Key()...)
		return it.SeekLT(it.turnKey)
	}
	return it.step()
}

func (it *Iter) restart(backward bool, seek func(*cursor) bool) bool {
	it.backward = backward
	it.ahead = it.ahead[:0]
	for i := range it.cursors {
		if c := &it.cursors[i]; c.Cursor != nil {
			it.ahead = slices.Insert(it.ahead, 0, c)
			it.place(0, seek(c))
		}
	}
	return it.gather()
}

func (it *Iter) step() bool {
	for i := it.tied - 1; i >= 0; i-- {
		c := it.ahead[i]
		hidden := c.age > it.coverAge
		switch {
		case !hidden && !it.backward:
			it.place(i, c.Next())
		case !hidden:
			it.place(i, c.Prev())
		case it.backward:
			it.place(i, c.SeekLT(it.coverSpan.Lower))
		default:
			it.place(i, it.coverSpan.Upper != nil && c.SeekGE(it.coverSpan.Upper))
		}
	}
	return it.gather()
}

// place puts ahead[i], which has just moved, in its place among those after it.
func (it *Iter) place(i int, found bool) {
	c := it.ahead[i]
	if !found {
		if err := c.Err(); err != nil {
			it.err = err
		}
		it.ahead = slices.Delete(it.ahead, i, i+1)
		return
	}
	c.key, c.tiesNext = c.Key(), false
	for ; i+1 < len(it.ahead); i++ {
		next := it.ahead[i+1]
		order := bytes.Compare(c.key, next.key)
		if order == 0 && c.age < next.age || order != 0 && order > 0 == it.backward {
			c.tiesNext = order == 0
			break
		}
		next.tiesNext = next.tiesNext || order == 0
		it.ahead[i], it.ahead[i+1] = next, c
	}
}

// gather collects the parts of the nearest key.
func (it *Iter) gather() bool {
	if len(it.ahead) == 0 || it.err != nil {
		return false
	}
	for it.tied = 1; it.ahead[it.tied-1].tiesNext; {
		it.tied++
	}
	it.coverAge = len(it.cursors)
	for _, c := range it.canCover {
		span, covered, err := c.Cover(it.Key())
		if err != nil {
			it.err = err
			return false
		}
		if covered {
			it.coverAge, it.coverSpan = c.age, span
			break
		}
	}
	it.Parts, it.Kind = it.Parts[:0], sstable.KindMerge
	for _, c := range it.ahead[:it.tied] {
		if c.age > it.coverAge {
			break
		}
		it.Parts, it.Kind = c.Parts(it.Parts)
		if it.Kind != sstable.KindMerge {
			return true
		}
	}
	if it.coverAge < len(it.cursors) {
		it.Kind = sstable.KindDelete
	}
	return true
}
