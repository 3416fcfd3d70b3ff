package changestream

import (
	"bytes"
	"cmp"
	"iter"
	"slices"
	"strconv"
)

// Rows gives each row's key and image. Rows without a key come first, oldest first. The others are
// in the order of their keys, with numbers compared by value.
func (t *Table) Rows() iter.Seq2[[]byte, []byte] {
	t.sweep()
	sorted := make([]sortedRow, len(t.rows))
	var key image
	for i, row := range t.rows {
		sorted[i] = sortedRow{row: row, arrival: i, key: []byte(row.key)}
		if key = key.parse(sorted[i].key); len(key) > 0 {
			sorted[i].parts = make([]keyPart, len(key))
			for j, c := range key {
				sorted[i].parts[j] = newKeyPart(c.value)
			}
		}
	}
	slices.SortFunc(sorted, sortedRow.compare)
	return func(yield func(key, image []byte) bool) {
		for _, r := range sorted {
			if !yield(r.key, r.row.image) {
				return
			}
		}
	}
}

type sortedRow struct {
	row     *tableRow
	key     []byte
	parts   []keyPart
	arrival int
}

func (a sortedRow) compare(b sortedRow) int {
	if order := slices.CompareFunc(a.parts, b.parts, keyPart.compare); order != 0 {
		return order
	}
	return cmp.Or(bytes.Compare(a.key, b.key), cmp.Compare(a.arrival, b.arrival))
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
