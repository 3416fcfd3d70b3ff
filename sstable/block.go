package sstable

import (
	"bytes"
	"encoding/binary"

	"github.com/tidemark/tidemark/internal/base"
)

// A block's contents are:
//
//	count u16 | prefix length u32 | count × (suffix end u16 | value start<<2|kind u16) | prefix | suffixes | values
//
// The prefix is what all of its keys share. Keys lie together, so a search touches few cache lines,
// and any entry is reached in one step, so going backwards costs no more than going forwards.
// An entry too large for 16-bit offsets gets a block to itself, where both are 0.
const (
	blockHeaderBytes = 6
	slotBytes        = 4
	targetBlockBytes = 4<<10 - blockHeaderBytes - trailerBytes // A block fits one page of the cache.
	largeBlockBytes  = 8<<10 - blockHeaderBytes - trailerBytes // The limit is 16 KiB, as a value's start has 14 bits.
)

// kindStack is an entry whose parts the merger refused to join. Its value is their Kind
// as a uvarint, then each part as bytes, newest first.
const kindStack Kind = 3

type block struct {
	slots, prefix, suffixes, values []byte
}

// parse checks every offset, so that the accessors need not.
func (b *block) parse(data []byte) bool {
	if len(data) < blockHeaderBytes {
		return false
	}
	slotsLength := int(binary.LittleEndian.Uint16(data)) * slotBytes
	prefixLength := binary.LittleEndian.Uint32(data[2:])
	data = data[blockHeaderBytes:]
	if slotsLength == 0 || uint64(slotsLength)+uint64(prefixLength) > uint64(len(data)) {
		return false
	}
	b.slots = data[:slotsLength]
	b.prefix = data[slotsLength:][:prefixLength]
	data = data[slotsLength+len(b.prefix):]
	suffixEnd, valueStart, stacked := 0, 0, false
	for i := range b.count() {
		if b.suffixEnd(i) < suffixEnd || b.valueStart(i) < valueStart {
			return false
		}
		suffixEnd, valueStart = b.suffixEnd(i), b.valueStart(i)
		stacked = stacked || b.kind(i) == kindStack
	}
	if suffixEnd+valueStart > len(data) {
		return false
	}
	b.suffixes, b.values = data[:suffixEnd], data[suffixEnd:]
	return !stacked || b.stacksAreSound()
}

func (b *block) stacksAreSound() bool {
	for i := range b.count() {
		if b.kind(i) != kindStack {
			continue
		}
		if _, ok := visitStack(b.value(i), func([]byte) bool { return true }); !ok {
			return false
		}
	}
	return true
}

func (b *block) count() int { return len(b.slots) / slotBytes }

func (b *block) suffixEnd(i int) int { return int(binary.LittleEndian.Uint16(b.slots[i*slotBytes:])) }

func (b *block) valueStart(i int) int {
	return int(binary.LittleEndian.Uint16(b.slots[i*slotBytes+2:]) >> 2)
}

func (b *block) kind(i int) Kind { return Kind(b.slots[i*slotBytes+2] & 3) }

func (b *block) suffix(i int) []byte {
	if i == 0 {
		return b.suffixes[:b.suffixEnd(0)]
	}
	return b.suffixes[b.suffixEnd(i-1):b.suffixEnd(i)]
}

func (b *block) value(i int) []byte {
	end := len(b.values)
	if i+1 < b.count() {
		end = b.valueStart(i + 1)
	}
	return b.values[b.valueStart(i):end:end]
}

// bytesBefore returns the size of the entries before entry i, which may be count.
func (b *block) bytesBefore(i int) int {
	switch i {
	case 0:
		return 0
	case b.count():
		return len(b.slots) + len(b.suffixes) + len(b.values)
	}
	return i*slotBytes + b.suffixEnd(i-1) + b.valueStart(i)
}

// search returns the first entry at or after key, or count, and whether that entry is key.
func (b *block) search(key []byte) (int, bool) {
	rest, ok := bytes.CutPrefix(key, b.prefix)
	if !ok {
		if bytes.Compare(key, b.prefix) < 0 {
			return 0, false
		}
		return b.count(), false
	}
	low, high := 0, b.count()
	for low < high {
		middle := (low + high) / 2
		switch order := bytes.Compare(b.suffix(middle), rest); {
		case order == 0:
			return middle, true
		case order < 0:
			low = middle + 1
		default:
			high = middle
		}
	}
	return low, false
}

// visit gives an entry's parts to visit, until it returns false.
func (b *block) visit(i int, visit func(part []byte) bool) Kind {
	kind := b.kind(i)
	if kind == kindStack {
		kind, _ = visitStack(b.value(i), visit)
	} else if kind != KindDelete && !visit(b.value(i)) {
		return KindSet
	}
	return kind
}

func appendStack(dst []byte, parts [][]byte, kind Kind) []byte {
	dst = append(dst, byte(kind))
	for _, part := range parts {
		dst = base.AppendBytes(dst, part)
	}
	return dst
}

func visitStack(stack []byte, visit func(part []byte) bool) (kind Kind, ok bool) {
	d := base.Decoder{Rest: stack}
	stored := d.Uvarint()
	ok = stored < uint64(kindStack) && len(d.Rest) > 0
	for len(d.Rest) > 0 {
		if !visit(d.Bytes()) {
			return KindSet, ok
		}
	}
	return Kind(stored), ok && !d.Failed
}

// blockBuilder gathers entries. Their keys are kept whole until the shared prefix is known.
type blockBuilder struct {
	entries      []pendingEntry
	keys, values []byte
}

type pendingEntry struct {
	keyEnd int
	slot   uint16
}

func (b *blockBuilder) size() int { return len(b.entries)*slotBytes + len(b.keys) + len(b.values) }

func (b *blockBuilder) add(key []byte, kind Kind, value []byte) {
	b.keys = append(b.keys, key...)
	b.entries = append(b.entries, pendingEntry{len(b.keys), uint16(len(b.values))<<2 | uint16(kind)})
	b.values = append(b.values, value...)
}

// finish appends the block's contents, and empties the builder. last is its last key.
func (b *blockBuilder) finish(dst, last []byte) []byte {
	shared := base.SharedPrefix(b.keys[:b.entries[0].keyEnd], last)
	dst = binary.LittleEndian.AppendUint16(dst, uint16(len(b.entries)))
	dst = binary.LittleEndian.AppendUint32(dst, uint32(shared))
	for i, e := range b.entries {
		dst = binary.LittleEndian.AppendUint32(dst, uint32(e.keyEnd-(i+1)*shared)|uint32(e.slot)<<16)
	}
	dst = append(dst, last[:shared]...)
	keyStart := 0
	for _, e := range b.entries {
		dst = append(dst, b.keys[keyStart+shared:e.keyEnd]...)
		keyStart = e.keyEnd
	}
	dst = append(dst, b.values...)
	*b = blockBuilder{b.entries[:0], b.keys[:0], b.values[:0]}
	return dst
}
