// Package frames is the framing of export streams. A stream is sections, each cut into frames and ended by
// an empty one:
//
//	frame = length u32 | payload | crc u32
//
// crc is the CRC-32C of the length and payload, continued from the frame before, so that a frame
// which is lost, repeated or moved fails too. No byte is used before its frame has been checked.
package frames

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/tidemark/tidemark/internal/base"
)

// MaxBytes limits a frame's payload.
const MaxBytes = 256 << 10

const (
	frameLengthBytes = 4
	frameSumBytes    = 4
)

// Writer writes sections. After an error it must be dropped.
type Writer struct {
	to    io.Writer
	sum   uint32
	frame []byte // room for the length, then the payload so far
}

// NewWriter starts the first section.
func NewWriter(to io.Writer) *Writer {
	return &Writer{to: to, frame: make([]byte, frameLengthBytes, 512)}
}

// Write adds to the current section.
func (w *Writer) Write(data []byte) (written int, err error) {
	for written < len(data) && err == nil {
		room := frameLengthBytes + MaxBytes - len(w.frame)
		part := data[written:min(written+room, len(data))]
		w.frame = append(w.frame, part...)
		written += len(part)
		if len(part) == room {
			err = w.flush()
		}
	}
	return written, err
}

// EndSection ends the current section, and starts the next.
func (w *Writer) EndSection() error {
	if len(w.frame) > frameLengthBytes {
		if err := w.flush(); err != nil {
			return err
		}
	}
	return w.flush()
}

func (w *Writer) flush() error {
	binary.BigEndian.PutUint32(w.frame, uint32(len(w.frame)-frameLengthBytes))
	w.sum = base.Checksum(w.sum, w.frame)
	w.frame = binary.BigEndian.AppendUint32(w.frame, w.sum)
	_, err := w.to.Write(w.frame)
	w.frame = w.frame[:frameLengthBytes]
	return err
}

// Reader reads one section at a time, and gives io.EOF at the end of each.
type Reader struct {
	from    io.Reader
	offset  int64
	sum     uint32
	buffer  []byte
	payload []byte // checked, and not yet taken
	ended   bool
	err     error
}

// NewReader starts at the first section. It never reads beyond the frame that it needs.
func NewReader(from io.Reader) *Reader { return &Reader{from: from} }

// Offset returns how many bytes have been read.
func (r *Reader) Offset() int64 { return r.offset }

// More reports whether the section has more bytes, or an error to give.
func (r *Reader) More() bool { return !errors.Is(r.fill(), io.EOF) }

// NextSection moves on from a section that has been read to its end.
func (r *Reader) NextSection() { r.ended = false }

// fill makes r.payload not empty, or returns why it cannot.
func (r *Reader) fill() error {
	if len(r.payload) == 0 && !r.ended && r.err == nil {
		r.payload, r.err = r.readFrame()
		r.ended = len(r.payload) == 0
	}
	if r.ended && r.err == nil {
		return io.EOF
	}
	return r.err
}

func (r *Reader) readFrame() ([]byte, error) {
	start := r.offset
	head, err := r.ReadRaw(frameLengthBytes)
	if err != nil {
		return nil, err
	}
	length := binary.BigEndian.Uint32(head)
	if length > MaxBytes {
		return nil, base.Corruptf("the export stream has a frame of %d bytes at offset %d", length, start)
	}
	r.sum = base.Checksum(r.sum, head)
	rest, err := r.ReadRaw(int(length) + frameSumBytes)
	if err != nil {
		return nil, err
	}
	r.sum = base.Checksum(r.sum, rest[:length])
	if r.sum != binary.BigEndian.Uint32(rest[length:]) {
		return nil, base.Corruptf("the export stream fails its checksum at offset %d", start)
	}
	return rest[:length], nil
}

// ReadRaw returns the next bytes as they are, until the next call. Unlike io.ReadFull, it tells a
// stream that is too short from a connection that broke.
func (r *Reader) ReadRaw(size int) ([]byte, error) {
	if cap(r.buffer) < size {
		r.buffer = make([]byte, size)
	}
	for filled := 0; filled < size; {
		n, err := r.from.Read(r.buffer[filled:size])
		filled += n
		r.offset += int64(n)
		switch {
		case err == nil || filled == size:
		case errors.Is(err, io.EOF):
			return nil, base.Corruptf("the export stream is cut short at offset %d: %w", r.offset, io.ErrUnexpectedEOF)
		default:
			return nil, fmt.Errorf("reading the export stream at offset %d: %w", r.offset, err)
		}
	}
	return r.buffer[:size], nil
}

// Take appends the section's next bytes to dst, up to limit. It allocates only for what has arrived.
func (r *Reader) Take(dst []byte, limit int) ([]byte, error) {
	for limit > 0 {
		if err := r.fill(); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		n := min(limit, len(r.payload))
		dst = append(dst, r.payload[:n]...)
		r.payload = r.payload[n:]
		limit -= n
	}
	return dst, nil
}

// Record appends to dst the section's next bytes, which come after their length as a uvarint.
func (r *Reader) Record(dst []byte, limit int) ([]byte, error) {
	length, err := binary.ReadUvarint(r)
	if err == nil && length <= uint64(limit) {
		record, err := r.Take(dst, int(length))
		if err != nil || len(record)-len(dst) == int(length) {
			return record, err
		}
	}
	return nil, cmp.Or(r.err, base.Corruptf("the export stream has a malformed length before offset %d", r.offset))
}

// ReadByte returns the section's next byte.
func (r *Reader) ReadByte() (byte, error) {
	if err := r.fill(); err != nil {
		return 0, err
	}
	b := r.payload[0]
	r.payload = r.payload[1:]
	return b, nil
}

// CopyRest writes what is left of the section to w.
func (r *Reader) CopyRest(w io.Writer) error {
	for r.fill() == nil {
		if _, err := w.Write(r.payload); err != nil {
			return err
		}
		r.payload = nil
	}
	return r.err
}
