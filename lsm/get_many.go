package lsm

import (
	"bytes"
	"errors"
	"slices"

	"github.com/tidemark/tidemark/internal/views"
	"github.com/tidemark/tidemark/sstable"
)

// GetMany returns a copy of each key's value, all as of one moment. That of an absent key is nil, and no other
// is. For tens of keys or more it is faster than as many calls of [Family.Get].
func (f *Family) GetMany(keys [][]byte) ([][]byte, error) {
	m, err := f.now()
	if err != nil {
		return nil, err
	}
	defer m.Release()
	l := newLookUp(keys)
	if err := l.search(m); err != nil {
		return nil, err
	}
	resolver := f.resolver(m.Info.TideMark)
	for i, key := range keys {
		if l.values[i] == nil {
			continue
		}
		// Operands are rare, and only a full Get can merge them.
		if l.hasOperands[i] {
			l.values[i], err = f.get(m, key)
		} else if resolver.Dead(key, l.values[i]) {
			l.values[i] = nil
		}
		if err != nil && !errors.Is(err, ErrNotFound) {
			return nil, err
		}
	}
	return l.values, nil
}

// lookUp finds the newest part of each of many keys.
type lookUp struct {
	values      [][]byte
	hasOperands []bool

	// The keys that are still sought, in rising order, and the place of each in values.
	sought [][]byte
	places []int
	kinds  []sstable.Kind
}

func newLookUp(keys [][]byte) *lookUp {
	n := len(keys)
	l := &lookUp{
		values: make([][]byte, n), hasOperands: make([]bool, n),
		sought: make([][]byte, n), places: make([]int, n), kinds: make([]sstable.Kind, n),
	}
	for i := range l.places {
		l.places[i] = i
	}
	slices.SortFunc(l.places, func(a, b int) int { return bytes.Compare(keys[a], keys[b]) })
	for i, place := range l.places {
		l.sought[i] = keys[place]
	}
	return l
}

func (l *lookUp) search(m views.Moment) error {
	for _, layer := range [...]views.Layer{m.Active, m.Frozen} {
		layer.GetMany(m.Seq, l.sought, l.kinds, l.take)
		l.dropFound()
	}
	for age := range m.Runs.ReadAmplification() {
		if err := m.Runs.GetMany(age, l.sought, l.kinds, l.take); err != nil {
			return err
		}
		l.dropFound()
	}
	return nil
}

func (l *lookUp) take(i int, part []byte) bool {
	place := l.places[i]
	if l.values[place] == nil {
		l.values[place] = copyOf(part)
	} else {
		l.hasOperands[place] = true
	}
	return true
}

// dropFound stops seeking the keys that the last memtable or run had a part or a delete for.
func (l *lookUp) dropFound() {
	left := 0
	for i, place := range l.places {
		switch kind := l.kinds[i]; {
		case kind == sstable.KindSet:
		case l.values[place] != nil:
			l.hasOperands[place] = true
		case kind == sstable.KindMerge:
			l.sought[left], l.places[left] = l.sought[i], place
			left++
		}
	}
	l.sought, l.places = l.sought[:left], l.places[:left]
	clear(l.kinds)
}
