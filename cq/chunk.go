package cq

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/lsm"
)

const (
	chunkEntries = 128

	// The byte after the physical offset is a single entry's slot, or else tells the form.
	formAt     = 8
	formPacked = 0x80

	singleBytes       = 23
	packedHeaderBytes = 12
	singleTimeBits    = 48
)

const (
	phyColumn = iota
	sizeColumn
	timeColumn
	tagColumn
	columnCount
)

var errBadChunk = fmt.Errorf("%w: malformed chunk of entries", lsm.ErrCorrupt)

type column [chunkEntries]int64

// A part is a stored value or operand: consecutive entries of one chunk, still encoded.
type part struct {
	data     []byte
	from, to int // its slots
	fields   [columnCount]field
	rowsAt   uint // in bits, like rowBits and tagsAt
	rowBits  uint
	tags     int // the size of the dictionary, if there is one
	tagField field
	tagsAt   uint
}

// lastPhyOffset reads the physical offset that every part begins with.
func lastPhyOffset(data []byte) int64 {
	return int64(binary.BigEndian.Uint64(data))
}

func isSingle(data []byte) bool {
	return len(data) == singleBytes && data[formAt] < chunkEntries
}

// startsAfter reports, without parsing it, whether a packed part begins after a slot.
func startsAfter(data []byte, slot int) bool {
	return len(data) >= packedHeaderBytes && data[formAt] == formPacked && int(data[formAt+1]) > slot
}

func fitsSingle(e *Entry) bool {
	return e.TagsCode == int64(int32(e.TagsCode)) && e.StoreTime>>singleTimeBits == 0
}

func appendSingle(dst []byte, e *Entry) []byte {
	dst = append(binary.BigEndian.AppendUint64(dst, uint64(e.PhyOffset)), byte(e.Offset%chunkEntries))
	dst = binary.BigEndian.AppendUint64(dst, uint64(e.Size)<<32|uint64(uint32(e.TagsCode)))
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16(dst, uint16(e.StoreTime>>32)), uint32(e.StoreTime))
}

// readSingle sets all of e but its offset.
func readSingle(e *Entry, data []byte) {
	data = data[:singleBytes]
	e.PhyOffset = lastPhyOffset(data)
	e.Size = int32(binary.BigEndian.Uint32(data[formAt+1:]))
	e.TagsCode = int64(int32(binary.BigEndian.Uint32(data[formAt+5:])))
	e.StoreTime = int64(binary.BigEndian.Uint64(data[singleBytes-8:]) & (1<<singleTimeBits - 1))
}

// parse reads the header of data, and checks that every row lies inside it.
func (p *part) parse(data []byte) error {
	p.data = data
	if isSingle(data) {
		p.from, p.to = int(data[formAt]), int(data[formAt])+1
		return nil
	}
	if len(data) < packedHeaderBytes || data[formAt] != formPacked {
		return errBadChunk
	}
	count := int(data[formAt+2])
	d := base.Decoder{Rest: data[packedHeaderBytes:]}
	p.from, p.tags = int(data[formAt+1]), int(data[formAt+3])
	p.to, p.rowBits, p.tagField = p.from+count, 0, field{}
	for i := range p.fields {
		p.fields[i].parse(&d)
		p.rowBits += p.fields[i].width
	}
	if p.tags > 0 {
		p.tagField.parse(&d)
	}
	p.fields[phyColumn].base += lastPhyOffset(data)
	p.rowsAt = uint(len(data)-len(d.Rest)) * 8
	p.tagsAt = p.rowsAt + wholeBytes(uint(count)*p.rowBits)
	end := p.tagsAt + wholeBytes(uint(p.tags)*p.tagField.width)
	if d.Failed || count == 0 || p.to > chunkEntries || p.tags > count || int(end/8) != len(data) {
		return errBadChunk
	}
	return nil
}

// wholeBytes rounds a number of bits up to a multiple of 8.
func wholeBytes(bits uint) uint { return (bits + 7) &^ 7 }

// firstPhyOffset returns the physical offset in slot p.from.
func (p *part) firstPhyOffset() int64 {
	if isSingle(p.data) {
		return lastPhyOffset(p.data)
	}
	var first [1]int64
	f := &p.fields[phyColumn]
	f.read(first[:], p.data, 0, p.rowsAt+f.width, p.rowBits)
	return first[0]
}

// A codec is the room in which chunks are unpacked and packed.
type codec struct {
	part       part
	columns    [columnCount]column
	dictionary [1]column
	indexes    column
}

// read sets all but the offsets of dst, from the given slot of c.part on.
func (c *codec) read(dst []Entry, slot int) error {
	p := &c.part
	if isSingle(p.data) {
		readSingle(&dst[0], p.data)
		return nil
	}
	if p.rowBits <= maxShiftedWidth {
		c.readNarrow(dst, slot-p.from)
	} else {
		c.readWide(dst, slot-p.from)
	}
	if p.tags == 0 {
		return nil
	}
	dictionary := c.dictionary[0][:p.tags]
	p.tagField.read(dictionary, p.data, 0, p.tagsAt+p.tagField.width, p.tagField.width)
	for i := range dst {
		index := uint64(dst[i].TagsCode)
		if index >= uint64(len(dictionary)) {
			return errBadChunk
		}
		dst[i].TagsCode = dictionary[index]
	}
	return nil
}

// readNarrow is a faster readWide for rows that one load reaches, as those of busy queues are.
func (c *codec) readNarrow(dst []Entry, row int) {
	p, rows := &c.part, c.columns[0][:len(dst)]
	whole := field{width: p.rowBits}
	whole.read(rows, p.data, row, p.rowsAt+p.rowBits, p.rowBits)

	shift := p.rowBits - p.fields[phyColumn].width
	line, step, mask := p.fields[phyColumn].from(row)
	for i, bits := range rows {
		dst[i].PhyOffset = line + bits>>(shift&63)&mask
		line += step
	}
	shift -= p.fields[sizeColumn].width
	line, step, mask = p.fields[sizeColumn].from(row)
	for i, bits := range rows {
		dst[i].Size = int32(line + bits>>(shift&63)&mask)
		line += step
	}
	shift -= p.fields[timeColumn].width
	line, step, mask = p.fields[timeColumn].from(row)
	for i, bits := range rows {
		dst[i].StoreTime = line + bits>>(shift&63)&mask
		line += step
	}
	line, step, mask = p.fields[tagColumn].from(row)
	for i, bits := range rows {
		dst[i].TagsCode = line + bits&mask
		line += step
	}
}

// readWide reads rows of any width.
func (c *codec) readWide(dst []Entry, row int) {
	p, end := &c.part, c.part.rowsAt
	for i := range p.fields {
		end += p.fields[i].width
		p.fields[i].read(c.columns[i][:len(dst)], p.data, row, end, p.rowBits)
	}
	for i := range dst {
		e := &dst[i]
		e.PhyOffset, e.Size = c.columns[phyColumn][i], int32(c.columns[sizeColumn][i])
		e.StoreTime, e.TagsCode = c.columns[timeColumn][i], c.columns[tagColumn][i]
	}
}

// appendPart encodes entries, of which the first is in the given slot.
func (c *codec) appendPart(dst []byte, slot int, entries []Entry) []byte {
	if only := entries[0]; len(entries) == 1 && fitsSingle(&only) {
		only.Offset = int64(slot)
		return appendSingle(dst, &only)
	}
	count := len(entries)
	last := entries[count-1].PhyOffset
	for i := range entries {
		e := &entries[i]
		c.columns[phyColumn][i], c.columns[sizeColumn][i] = e.PhyOffset-last, int64(e.Size)
		c.columns[timeColumn][i], c.columns[tagColumn][i] = e.StoreTime, e.TagsCode
	}
	var fields [columnCount]field
	for i := range fields {
		fields[i] = fitField(c.columns[i][:count])
	}
	tags, tagField := c.indexTags(&fields[tagColumn], count)
	dst = append(binary.BigEndian.AppendUint64(dst, uint64(last)), formPacked, byte(slot), byte(count), byte(tags))
	for _, f := range fields {
		dst = f.appendTo(dst)
	}
	if tags == 0 {
		return appendRows(dst, fields[:], c.columns[:], count)
	}
	dst = appendRows(tagField.appendTo(dst), fields[:], c.columns[:], count)
	return appendRows(dst, []field{tagField}, c.dictionary[:], tags)
}

// indexTags turns the tag column and its field into indexes of a dictionary, if that is smaller.
// It returns the dictionary's size, or 0, and its field.
func (c *codec) indexTags(f *field, count int) (int, field) {
	const fieldBits = 3 * 8 // what one more field costs in the header
	if f.width <= 1 {
		return 0, field{}
	}
	var known [math.MaxUint8 + 1]uint8 // a hash table of indexes, plus 1; never more than half full
	dictionary := c.dictionary[0][:0]
	for i, code := range c.columns[tagColumn][:count] {
		at := uint8(uint64(code) * goldenRatio >> 56)
		for known[at] != 0 && dictionary[known[at]-1] != code {
			at++
		}
		if known[at] == 0 {
			dictionary = append(dictionary, code)
			known[at] = uint8(len(dictionary))
		}
		c.indexes[i] = int64(known[at] - 1)
	}
	indexField, tagField := fitStep(c.indexes[:count], 0), fitStep(dictionary, 0)
	if uint(count)*indexField.width+uint(len(dictionary))*tagField.width+fieldBits >= uint(count)*f.width {
		return 0, field{}
	}
	*f = indexField
	copy(c.columns[tagColumn][:count], c.indexes[:])
	return len(dictionary), tagField
}
