package binlog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
)

// A stream is sections, each cut into frames and ended by an empty one:
//
//	frame = length u32 | payload | crc u32
//
// crc is the CRC-32C of the length and payload, continued from the frame before, so that a frame
// which is lost, repeated or moved fails too. No byte is used before its frame has been checked.
const (
	frameLengthBytes = 4
	frameSumBytes    = 4
	maxFrameBytes    = 256 << 10 // of payload
)

// frameWriter writes sections. After an error it must be dropped.
type frameWriter struct {
	to    io.Writer
	sum   uint32
	frame []byte // room for the length, then the payload so far
}

func newFrameWriter(to io.Writer) *frameWriter {
	return &frameWriter{to: to, frame: make([]byte, frameLengthBytes, 512)}
}

// Write adds to the current section.
func (w *frameWriter) Write(data []byte) (written int, err error) {
	for written < len(data) && err == nil {
		room := frameLengthBytes + maxFrameBytes - len(w.frame)
		part := data[written:min(written+room, len(data))]
		w.frame = append(w.frame, part...)
		written += len(part)
		if len(part) == room {
			err = w.flush()
		}
	}
	return written, err
}

func (w *frameWriter) endSection() error {
	if len(w.frame) > frameLengthBytes {
		if err := w.flush(); err != nil {
			return err
		}
	}
	return w.flush()
}

func (w *frameWriter) flush() error {
	binary.BigEndian.PutUint32(w.frame, uint32(len(w.frame)-frameLengthBytes))
	w.sum = crc32.Update(w.sum, castagnoli, w.frame)
	w.frame = binary.BigEndian.AppendUint32(w.frame, w.sum)
	_, err := w.to.Write(w.frame)
	w.frame = w.frame[:frameLengthBytes]
	return err
}

// frameReader reads one section at a time, and gives io.EOF at the end of each.
type frameReader struct {
	from    io.Reader
	offset  int64
	sum     uint32
	buffer  []byte
	payload []byte // checked, and not yet taken
	ended   bool
	err     error
}

// nextSection moves on from a section that has been read to its end.
func (r *frameReader) nextSection() { r.ended = false }

// fill makes r.payload not empty, or returns why it cannot.
func (r *frameReader) fill() error {
	if len(r.payload) == 0 && !r.ended && r.err == nil {
		r.payload, r.err = r.readFrame()
		r.ended = len(r.payload) == 0
	}
	if r.ended && r.err == nil {
		return io.EOF
	}
	return r.err
}

func (r *frameReader) readFrame() ([]byte, error) {
	start := r.offset
	head, err := r.readRaw(frameLengthBytes)
	if err != nil {
		return nil, err
	}
	length := binary.BigEndian.Uint32(head)
	if length > maxFrameBytes {
		return nil, corruptf("the export stream has a frame of %d bytes at offset %d", length, start)
	}
	r.sum = crc32.Update(r.sum, castagnoli, head)
	rest, err := r.readRaw(int(length) + frameSumBytes)
	if err != nil {
		return nil, err
	}
	r.sum = crc32.Update(r.sum, castagnoli, rest[:length])
	if r.sum != binary.BigEndian.Uint32(rest[length:]) {
		return nil, corruptf("the export stream fails its checksum at offset %d", start)
	}
	return rest[:length], nil
}

// readRaw returns the next bytes as they are, until the next call. Unlike io.ReadFull, it tells a
// stream that is too short from a connection that broke.
func (r *frameReader) readRaw(size int) ([]byte, error) {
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
			return nil, corruptf("the export stream is cut short at offset %d: %w", r.offset, io.ErrUnexpectedEOF)
		default:
			return nil, fmt.Errorf("reading the export stream at offset %d: %w", r.offset, err)
		}
	}
	return r.buffer[:size], nil
}

// take appends the section's next bytes to dst, up to limit. It allocates only for what has arrived.
func (r *frameReader) take(dst []byte, limit int) ([]byte, error) {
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

// ReadByte returns the section's next byte.
func (r *frameReader) ReadByte() (byte, error) {
	if err := r.fill(); err != nil {
		return 0, err
	}
	b := r.payload[0]
	r.payload = r.payload[1:]
	return b, nil
}

// copyRest writes what is left of the section to w.
func (r *frameReader) copyRest(w io.Writer) error {
	for r.fill() == nil {
		if _, err := w.Write(r.payload); err != nil {
			return err
		}
		r.payload = nil
	}
	return r.err
}
