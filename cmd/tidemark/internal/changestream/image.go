package changestream

import (
	"bytes"
	"slices"
	"unicode/utf8"
)

// A column is a name, with its quotes, and a value as the source spelled it.
type column struct{ name, value []byte }

// An image is some or all of a row. It is stored as a JSON object.
type image []column

// readObject appends the members of the next object.
func (im image) readObject(s *scanner) image {
	for name := range s.members() {
		im = append(im, column{name, s.value()})
	}
	return im
}

// parse reuses im for the columns of a stored image. Bytes that are no JSON object have none.
func (im image) parse(stored []byte) image {
	s := scanner{text: stored}
	if len(stored) == 0 {
		return im[:0]
	}
	im = im[:0].readObject(&s)
	if s.finish() != nil {
		return im[:0]
	}
	return im
}

// IsObject reports whether stored is a JSON object on one line, as the keys and images from Load are.
func IsObject(stored []byte) bool {
	s := scanner{text: stored}
	return s.peek() == '{' && s.value() != nil && s.finish() == nil &&
		utf8.Valid(stored) && bytes.IndexByte(stored, '\n') < 0 && bytes.IndexByte(stored, '\r') < 0
}

// value returns that of the named column, or nil.
func (im image) value(name string) []byte {
	if at := im.finder().find([]byte(name)); at >= 0 {
		return im[at].value
	}
	return nil
}

// A columnFinder looks names up in an image. It is quickest when they come in the image's order.
type columnFinder struct {
	image    image
	next     int
	searches int
	byName   map[string]int
}

func (im image) finder() *columnFinder { return &columnFinder{image: im} }

// find returns the position of the named column, or -1.
func (f *columnFinder) find(name []byte) int {
	at := f.next
	if at >= len(f.image) || !bytes.Equal(f.image[at].name, name) {
		at = f.search(name)
	}
	if at >= 0 {
		f.next = at + 1
	}
	return at
}

// search makes a map once it is called often, so that wide rows take linear time.
func (f *columnFinder) search(name []byte) int {
	const searchesWithoutMap = 16
	f.searches++
	if f.searches <= searchesWithoutMap {
		return slices.IndexFunc(f.image, func(c column) bool { return bytes.Equal(c.name, name) })
	}
	if f.byName == nil {
		f.byName = make(map[string]int, len(f.image))
		for i, c := range slices.Backward(f.image) {
			f.byName[string(c.name)] = i
		}
	}
	if at, found := f.byName[string(name)]; found {
		return at
	}
	return -1
}

// project appends to dst the columns that names lists, ready to compare with others, and returns the
// first name that im lacks.
func (im image) project(dst, names image) (projected image, missing []byte) {
	finder := im.finder()
	for _, c := range names {
		at := finder.find(c.name)
		if at < 0 {
			return dst, c.name
		}
		dst = append(dst, column{c.name, respell(im[at].value)})
	}
	return dst, nil
}

// objectBytes returns the room that appendObject needs.
func (im image) objectBytes() int {
	size := len("{}")
	for _, c := range im {
		size += len(c.name) + len(c.value) + len(":,")
	}
	return size
}

func (im image) appendObject(dst []byte) []byte {
	dst = append(dst, '{')
	for i, c := range im {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(append(append(dst, c.name...), ':'), c.value...)
	}
	return append(dst, '}')
}

// appendStart appends the first bytes of each value, which are enough for a checksum.
func (im image) appendStart(dst []byte) []byte {
	for _, c := range im {
		dst = append(dst, c.value[:min(len(c.value), 1<<10)]...)
	}
	return dst
}

// appendNames appends the names of the columns, back to back.
func (im image) appendNames(dst []byte) []byte {
	for _, c := range im {
		dst = append(dst, c.name...)
	}
	return dst
}

// parseNames reads what appendNames wrote, as columns with no values.
func parseNames(names []byte) (im image) {
	for s := (scanner{text: names}); s.peek() == '"'; {
		im = append(im, column{name: s.name()})
	}
	return im
}

// withMissing returns im and the columns of old that it lacks and carry accepts, each after the one
// that it follows in old.
func (im image) withMissing(old image, carry func(value []byte) bool) image {
	finder := im.finder()
	var missing map[int]image // by the position that they go before
	for _, c := range old {
		if finder.find(c.name) >= 0 || !carry(c.value) {
			continue
		}
		if missing == nil {
			missing = map[int]image{}
		}
		missing[finder.next] = append(missing[finder.next], c)
	}
	if missing == nil {
		return im
	}
	var all image
	for i, c := range im {
		all = append(append(all, missing[i]...), c)
	}
	return append(all, missing[len(im)]...)
}

func (c column) isNull() bool { return string(c.value) == "null" }

func anyValue([]byte) bool { return true }

// mayBeOutOfLine reports whether PostgreSQL could have left a value out of an update as unchanged
// and large. A missing column with any other value has been dropped from the table.
func mayBeOutOfLine(value []byte) bool { return value[0] == '"' || isLarge(value) }

func isLarge(value []byte) bool {
	const longestFixedWidth = len("-1.7976931348623157e+308")
	return len(value) > longestFixedWidth
}

// An arena holds the encoded images of one transaction.
type arena struct{ chunk []byte }

const arenaBytes = 256 << 10

// object encodes im, or returns nil if it has no columns.
func (a *arena) object(im image) []byte {
	if len(im) == 0 {
		return nil
	}
	size := im.objectBytes()
	if size > arenaBytes/4 {
		return im.appendObject(make([]byte, 0, size))
	}
	if size > cap(a.chunk)-len(a.chunk) {
		a.chunk = make([]byte, 0, arenaBytes)
	}
	start := len(a.chunk)
	a.chunk = im.appendObject(a.chunk)
	return slices.Clip(a.chunk[start:])
}

func (a *arena) reset() { a.chunk = a.chunk[:0] }
