package changestream

import (
	"bytes"
	"slices"
)

// A finder looks rows up by the values of any of their columns. Rows written before and after a
// column was added or dropped have different shapes, and each shape is searched by the columns that
// it has. A nil finder ignores add and remove.
type finder struct {
	shapes []*shape

	columns, projected image
	buffer             []byte
}

// A shape is a list of columns that some rows have.
type shape struct {
	names   []byte
	columns image
	indexes []*index
}

// An index finds a shape's rows by some of its columns.
type index struct {
	columns image
	rows    map[string][]*tableRow
}

// shapeOf parses a row into f.columns and returns its shape.
func (f *finder) shapeOf(row *tableRow) *shape {
	f.columns = f.columns.parse(row.image)
	f.buffer = f.columns.appendNames(f.buffer[:0])
	for _, s := range slices.Backward(f.shapes) {
		if bytes.Equal(s.names, f.buffer) {
			return s
		}
	}
	s := &shape{names: bytes.Clone(f.buffer)}
	s.columns = parseNames(s.names)
	f.shapes = append(f.shapes, s)
	return s
}

// valuesOf returns what im has in the columns of an index. It holds until the next call.
func (f *finder) valuesOf(im image, x *index) []byte {
	f.projected, _ = im.project(f.projected[:0], x.columns)
	f.buffer = f.buffer[:0]
	for _, c := range f.projected {
		f.buffer = append(append(f.buffer, c.value...), ',')
	}
	return f.buffer
}

func (f *finder) add(row *tableRow) {
	if f == nil {
		return
	}
	for _, x := range f.shapeOf(row).indexes {
		f.addTo(x, row)
	}
}

// addTo indexes the row that shapeOf parsed last.
func (f *finder) addTo(x *index, row *tableRow) {
	values := string(f.valuesOf(f.columns, x))
	x.rows[values] = append(x.rows[values], row)
}

func (f *finder) remove(row *tableRow) {
	if f == nil {
		return
	}
	for _, x := range f.shapeOf(row).indexes {
		values := f.valuesOf(f.columns, x)
		if equal := x.rows[string(values)]; len(equal) == 1 {
			delete(x.rows, string(values))
		} else {
			equal[slices.Index(equal, row)] = equal[0] // It is usually the first, which find gave.
			x.rows[string(values)] = equal[1:]
		}
	}
}

// find returns one of rows that agrees with object in the columns that both have, and as many as
// possible. If whole, the row must have every column of object.
func (f *finder) find(rows []*tableRow, object []byte, whole bool) (best *tableRow) {
	wanted := image(nil).parse(object)
	mostShared := 0
	if whole {
		mostShared = max(len(wanted)-1, 0)
	}
	for _, s := range f.shapes {
		var shared image
		for i, c := range s.columns {
			if wanted.find(c.name, i) >= 0 {
				shared = append(shared, c)
			}
		}
		if len(shared) <= mostShared {
			continue
		}
		x := f.indexOn(rows, s, shared)
		if equal := x.rows[string(f.valuesOf(wanted, x))]; len(equal) > 0 {
			best, mostShared = equal[0], len(shared)
		}
	}
	return best
}

func (f *finder) indexOn(rows []*tableRow, s *shape, columns image) *index {
	for _, x := range s.indexes {
		if slices.EqualFunc(x.columns, columns, func(a, b column) bool { return bytes.Equal(a.name, b.name) }) {
			return x
		}
	}
	x := &index{columns: columns, rows: map[string][]*tableRow{}}
	for _, row := range rows {
		if !row.deleted && f.shapeOf(row) == s {
			f.addTo(x, row)
		}
	}
	s.indexes = append(s.indexes, x)
	return x
}
