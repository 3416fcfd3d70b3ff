package cq

import (
	"encoding/binary"
	"math/bits"

	"github.com/tidemark/tidemark/internal/base"
)

// maxShiftedWidth is the widest field that one 8-byte load reaches wherever it starts.
const maxShiftedWidth = 57

// A field describes one column of a packed chunk as a line, and the bits that each row needs to differ from it.
// Unlike a list of deltas, that lets a reader start at any row.
type field struct {
	base, step int64
	width      uint
}

// fitField returns the narrower of a level line and one through the first and last values.
func fitField(values []int64) field {
	level := fitStep(values, 0)
	if level.width == 0 {
		return level
	}
	last := len(values) - 1
	if sloped := fitStep(values, (values[last]-values[0])/int64(last)); sloped.width < level.width {
		return sloped
	}
	return level
}

func fitStep(values []int64, step int64) field {
	low, high, line := values[0], values[0], int64(0)
	for _, v := range values {
		low, high = min(low, v-line), max(high, v-line)
		line += step
	}
	return field{base: low, step: step, width: uint(bits.Len64(uint64(high - low)))}
}

func (f field) appendTo(dst []byte) []byte {
	return append(binary.AppendVarint(binary.AppendVarint(dst, f.base), f.step), byte(f.width))
}

func (f *field) parse(d *base.Decoder) {
	f.base = d.Varint()
	f.step = d.Varint()
	f.width = uint(d.Byte())
	d.Require(f.width <= 64)
}

// from returns the field's line at a row, its step, and a mask of its width.
func (f *field) from(row int) (line, step, mask int64) {
	return f.base + int64(row)*f.step, f.step, 1<<f.width - 1
}

// read fills values from row first on. The field's bits end at bit end of data in row 0, and stride later in each next.
func (f *field) read(values []int64, data []byte, first int, end, stride uint) {
	line, step, mask := f.from(first)
	end += uint(first) * stride
	if f.width > maxShiftedWidth {
		for i := range values {
			values[i] = line + int64(bitsBefore(data, end-32)<<32|bitsBefore(data, end)&(1<<32-1))&mask
			line, end = line+step, end+stride
		}
		return
	}
	for i := range values {
		values[i] = line + int64(bitsBefore(data, end))&mask
		line, end = line+step, end+stride
	}
}

// bitsBefore returns at least maxShiftedWidth bits that end at bit end. Loading backwards needs no padding after the
// rows, since a header always comes before them.
func bitsBefore(data []byte, end uint) uint64 {
	stop := (end + 7) / 8
	return binary.BigEndian.Uint64(data[stop-8:stop]) >> (-end & 7)
}

// appendRows packs the first count values of each column, row by row, and pads them to a whole byte.
func appendRows(dst []byte, fields []field, columns []column, count int) []byte {
	var pending uint64 // its low bits are not yet written
	var held uint
	for row := range count {
		for i := range fields {
			f := &fields[i]
			value := uint64(columns[i][row] - f.base - int64(row)*f.step)
			if held+f.width < 64 {
				pending = pending<<(f.width&63) | value
				held += f.width
				continue
			}
			room := 64 - held
			held = f.width - room
			dst = binary.BigEndian.AppendUint64(dst, pending<<room|value>>held)
			pending = value
		}
	}
	size := len(dst) + int(held+7)/8
	return binary.BigEndian.AppendUint64(dst, pending<<(64-held))[:size]
}
