package sstable

import (
	"bytes"
	"encoding/binary"
	"io"
	"sync"

	"github.com/tidemark/tidemark/internal/base"
)

const (
	writeBufferBytes = 256 << 10
	maxPooledBytes   = 4 << 20
)

// Writer writes one sstable. Its first error is final, and Finish returns it too.
type Writer struct {
	// Format1 leaves out the guide, for a reader that knows only format 1.
	Format1 bool
	// LargeBlocks makes blocks of 8 KiB in place of 4 KiB.
	LargeBlocks bool

	file  io.Writer
	stamp base.Stamp
	err   error

	head
	stamps  stampSampler
	lastKey []byte
	written int64
	*buffers
}

// buffers go from one writer to the next, since a flush may write a thousand small sstables.
type buffers struct {
	block      blockBuilder
	compressor compressor
	hashes     []uint64
	index      []byte
	unwritten  []byte
}

var spareBuffers = sync.Pool{New: func() any { return new(buffers) }}

// NewWriter returns a writer to file. stamp, which may be nil, gives the range of stamps in a value or
// operand, for [Properties.Stamps].
func NewWriter(file io.Writer, stamp func(key, value []byte) (oldest, newest uint64)) *Writer {
	b := spareBuffers.Get().(*buffers)
	b.compressor = compressor{room: b.compressor.room}
	b.hashes, b.index, b.unwritten = b.hashes[:0], b.index[:0], b.unwritten[:0]
	return &Writer{file: file, stamp: stamp, buffers: b}
}

// Size returns about how large the sstable is so far.
func (w *Writer) Size() int64 {
	if w.buffers == nil {
		return w.written
	}
	return w.offset() + int64(w.block.size()+len(w.index))
}

func (w *Writer) blockBytes() int {
	if w.LargeBlocks {
		return largeBlockBytes
	}
	return targetBlockBytes
}

func (w *Writer) offset() int64 { return w.written + int64(len(w.unwritten)) }

// Set adds a value. Keys must rise.
func (w *Writer) Set(key, value []byte) error { return w.Add(key, [][]byte{value}, KindSet) }

// Add adds any entry: its parts, newest first, and how they end. A deleted key has no parts and KindDelete.
func (w *Writer) Add(key []byte, parts [][]byte, kind Kind) error {
	if w.err == nil {
		w.err = w.add(key, parts, kind)
	}
	return w.err
}

func (w *Writer) add(key []byte, parts [][]byte, kind Kind) error {
	var value []byte
	switch {
	case kind > KindDelete || len(parts) == 0 && kind != KindDelete:
		return base.Invalid("an entry of kind %d with %d parts", kind, len(parts))
	case w.props.Entries > 0 && bytes.Compare(key, w.lastKey) <= 0:
		return base.Invalid("the keys of an sstable must rise, and %.64q follows %.64q", key, w.lastKey)
	case len(parts) == 0:
		w.props.Deletes++
	case len(parts) == 1 && kind != KindDelete:
		value = parts[0]
	default:
		value = appendStack(nil, parts, kind)
		kind = kindStack
	}
	if size := len(key) + len(value); size > base.MaxEntryBytes {
		return base.TooLarge("key and value", size, base.MaxEntryBytes)
	}
	if w.stamp != nil {
		for _, part := range parts {
			oldest, newest := w.stamp(key, part)
			w.stamps.add(oldest, newest, slotBytes+len(key)+len(part))
		}
	}
	switch {
	case w.props.Entries == 0:
		w.props.Lower = append([]byte{}, key...)
		w.index = base.AppendBytes(w.index, key)
	case w.block.size()+slotBytes+len(key)+len(value) > w.blockBytes():
		if err := w.finishBlock(); err != nil {
			return err
		}
		w.index = base.AppendBytes(w.index, key[:base.SharedPrefix(key, w.lastKey)+1])
	}
	w.block.add(key, kind, value)
	w.hashes = append(w.hashes, hashKey(key))
	w.lastKey = append(w.lastKey[:0], key...)
	w.props.Entries++
	return nil
}

// DeleteRange adds the deletion of the keys in [lower, upper) of older sstables. nil is unbounded.
// Ranges must rise, and neither overlap nor be empty.
func (w *Writer) DeleteRange(lower, upper []byte) error {
	span, last := base.Span{Lower: lower, Upper: upper}, len(w.deletedRanges)-1
	if w.err == nil && (span.Empty() || last >= 0 && !w.deletedRanges[last].Above(lower)) {
		w.err = base.Invalid("the deleted range from %.64q is empty, or does not follow the one before", lower)
	}
	w.deletedRanges = append(w.deletedRanges, span.Clone())
	return w.err
}

func (w *Writer) finishBlock() error {
	offset, from := w.offset(), len(w.unwritten)
	isOneValue := len(w.block.entries) == 1
	w.unwritten = w.block.finish(w.unwritten, w.lastKey)
	if compressed := w.compressor.compress(w.unwritten[from:], isOneValue); compressed != nil {
		w.unwritten = append(append(w.unwritten[:from], compressed...), codecSnappy)
	} else {
		w.unwritten = append(w.unwritten, codecNone)
	}
	w.unwritten = binary.LittleEndian.AppendUint32(w.unwritten, base.Checksum(uint32(offset), w.unwritten[from:]))
	w.blocksCRC = base.Checksum(w.blocksCRC, w.unwritten[len(w.unwritten)-4:])
	w.index = binary.AppendUvarint(w.index, uint64(len(w.unwritten)-from))
	w.blocks++
	if len(w.unwritten) < writeBufferBytes {
		return nil
	}
	return w.drain()
}

func (w *Writer) drain() error {
	_, err := w.file.Write(w.unwritten)
	w.written = w.offset()
	w.unwritten = w.unwritten[:0]
	return err
}

// Finish writes the rest of the sstable, which must have an entry or a deleted range. It does not sync.
func (w *Writer) Finish() (Properties, error) {
	if w.err == nil {
		w.err = w.finish()
	}
	if w.err != nil {
		return Properties{}, w.err
	}
	if cap(w.unwritten)+cap(w.block.values) <= maxPooledBytes {
		spareBuffers.Put(w.buffers)
	}
	w.buffers = nil
	w.err = base.ErrClosed
	return w.props, nil
}

func (w *Writer) finish() error {
	var bounds base.Span
	switch {
	case w.props.Entries > 0:
		if err := w.finishBlock(); err != nil {
			return err
		}
		bounds = base.Span{Lower: w.props.Lower, Upper: base.Successor(w.lastKey)}
	case len(w.deletedRanges) > 0:
		bounds = w.deletedRanges[0]
	default:
		return base.Invalid("an sstable cannot be empty")
	}
	for _, span := range w.deletedRanges {
		bounds = bounds.Union(span)
	}
	w.props.Lower, w.props.Upper = bounds.Lower, bounds.Upper
	w.props.DeletedRanges = len(w.deletedRanges)
	w.props.Stamps = w.stamps.quantiles()

	metaOffset, from := w.offset(), len(w.unwritten)
	w.unwritten = appendBloom(append(w.appendHead(w.unwritten), w.index...), w.hashes)
	meta := w.unwritten[from:]
	if len(meta) > maxMetaBytes {
		return base.TooLarge("sstable index", len(meta), maxMetaBytes)
	}
	w.props.Checksum = base.Checksum(0, meta)
	w.unwritten = footer{metaOffset, w.props.Checksum, versionPlain}.append(w.unwritten)
	if len(meta) > maxUnguidedMetaBytes && !w.Format1 {
		guideOffset := w.offset()
		guide, _ := appendGuide(nil, meta) // The meta section is our own.
		w.unwritten = footer{guideOffset, base.Checksum(0, guide), versionGuided}.append(append(w.unwritten, guide...))
	}
	w.props.Bytes = w.offset()
	return w.drain()
}
