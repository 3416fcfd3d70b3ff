package base

import "encoding/binary"

// Decoder reads fields from untrusted bytes, without copying them. Once a field does not fit, Failed
// is set and all later fields are zero.
type Decoder struct {
	Rest   []byte
	Failed bool
}

// Require fails the decoder unless ok.
func (d *Decoder) Require(ok bool) {
	if !ok {
		d.Rest = nil
		d.Failed = true
	}
}

// Done reports whether every field fitted and no byte is left.
func (d *Decoder) Done() bool { return !d.Failed && len(d.Rest) == 0 }

// Take reads size bytes.
func (d *Decoder) Take(size int) []byte {
	d.Require(size >= 0 && size <= len(d.Rest))
	if d.Failed {
		return nil
	}
	data := d.Rest[:size:size]
	d.Rest = d.Rest[size:]
	return data
}

// TakeRest reads all that is left.
func (d *Decoder) TakeRest() []byte { return d.Take(len(d.Rest)) }

// Byte reads one byte.
func (d *Decoder) Byte() byte {
	if data := d.Take(1); data != nil {
		return data[0]
	}
	return 0
}

// Uint32 reads four big-endian bytes.
func (d *Decoder) Uint32() uint32 {
	if data := d.Take(4); data != nil {
		return binary.BigEndian.Uint32(data)
	}
	return 0
}

// Uint64 reads eight big-endian bytes.
func (d *Decoder) Uint64() uint64 {
	if data := d.Take(8); data != nil {
		return binary.BigEndian.Uint64(data)
	}
	return 0
}

// Uvarint reads an unsigned varint.
func (d *Decoder) Uvarint() uint64 {
	if rest := d.Rest; len(rest) > 0 && rest[0] < 0x80 {
		d.Rest = rest[1:]
		return uint64(rest[0])
	}
	value, size := binary.Uvarint(d.Rest)
	if size <= 0 {
		d.Require(false)
		return 0
	}
	d.Rest = d.Rest[size:]
	return value
}

// UvarintUpTo reads an unsigned varint that may not exceed limit.
func (d *Decoder) UvarintUpTo(limit uint64) uint64 {
	value := d.Uvarint()
	if value > limit {
		d.Require(false)
		return 0
	}
	return value
}

// Varint reads a signed varint.
func (d *Decoder) Varint() int64 {
	zigzag := d.Uvarint()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

// Count reads the number of items that follow, each of a byte or more, so it is safe to allocate for.
func (d *Decoder) Count() int {
	count := d.Uvarint()
	if count > uint64(len(d.Rest)) {
		d.Require(false)
		return 0
	}
	return int(count)
}

// Bytes reads what AppendBytes wrote.
func (d *Decoder) Bytes() []byte {
	if rest := d.Rest; len(rest) > 0 && rest[0] < 0x80 && int(rest[0]) < len(rest) { // Most lengths take one byte.
		end := 1 + int(rest[0])
		d.Rest = rest[end:]
		return rest[1:end:end]
	}
	size := d.Count()
	data := d.Rest[:size:size]
	d.Rest = d.Rest[size:]
	return data
}

// Span reads what AppendSpan wrote.
func (d *Decoder) Span() Span {
	s := Span{Lower: d.Bytes(), Upper: d.Bytes()}
	if len(s.Upper) == 0 {
		s.Upper = nil
	}
	return s
}
