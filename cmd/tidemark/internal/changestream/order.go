package changestream

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
)

// A sortedKey is a key that is ready to compare.
type sortedKey struct {
	key   []byte
	parts []keyPart
}

func newSortedKey(key []byte) sortedKey {
	columns := image(nil).parse(key)
	parts := make([]keyPart, len(columns))
	for i, c := range columns {
		parts[i] = newKeyPart(c.value)
	}
	return sortedKey{key, parts}
}

func (a sortedKey) compare(b sortedKey) int {
	if order := slices.CompareFunc(a.parts, b.parts, keyPart.compare); order != 0 {
		return order
	}
	return bytes.Compare(a.key, b.key)
}

// A keyPart is the value of one key column, ready to compare.
type keyPart struct {
	number float64 // 0 if it is none
	text   []byte
}

func newKeyPart(value []byte) keyPart {
	if value[0] == '"' {
		return keyPart{text: value[1 : len(value)-1]}
	}
	number, _ := strconv.ParseFloat(string(value), 64) // Out of range it is infinite, which still sorts.
	return keyPart{number, value}
}

// compare tells numbers that round to one float apart by their digits.
func (a keyPart) compare(b keyPart) int {
	if a.number != b.number {
		return cmp.Compare(a.number, b.number)
	}
	if a.number < 0 {
		a, b = b, a
	}
	if a.number != 0 {
		if order := cmp.Compare(wholeDigits(a.text), wholeDigits(b.text)); order != 0 {
			return order
		}
	}
	return bytes.Compare(a.text, b.text)
}

func wholeDigits(number []byte) int {
	whole, _, _ := bytes.Cut(number, []byte("."))
	return len(whole)
}
