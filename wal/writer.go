package wal

import (
	"io"

	"github.com/tidemark/tidemark/internal/base"
)

// copyLimitBytes is the size above which a second system call costs less than a copy.
const copyLimitBytes = 128 << 10

// Writer appends records to one file. The caller syncs and closes the file.
type Writer struct {
	file   io.WriterAt
	header Header
	size   int64
	buffer []byte
}

// NewWriter writes the header of a new file.
func NewWriter(file io.WriterAt, format Format, header Header) (*Writer, error) {
	w := &Writer{file: file, header: header}
	if err := w.write(format.appendHeader(nil, header)); err != nil {
		return nil, err
	}
	return w, nil
}

// End returns the offset after the last record.
func (w *Writer) End() uint64 { return w.header.Start + uint64(w.size) }

// Append hands a record of 1 byte to 1 GiB to the operating system. synced is what End returned before
// the last sync that succeeded, or 0. After a failed write, the writer must not be used again.
func (w *Writer) Append(payload []byte, synced uint64) error {
	// A reader would take either of these for a torn tail.
	if len(payload) == 0 {
		return base.Invalid("a record cannot be empty")
	}
	if len(payload) > base.MaxBatchBytes {
		return base.TooLarge("record", len(payload), base.MaxBatchBytes)
	}
	w.buffer = append(w.buffer[:0], make([]byte, recordHeaderBytes)...)
	recordHeader{uint32(len(payload)), synced, base.Checksum(0, payload)}.put(w.buffer, w.header.Salt, w.size)
	if len(payload) <= copyLimitBytes {
		w.buffer = append(w.buffer, payload...)
		return w.write(w.buffer)
	}
	if err := w.write(w.buffer); err != nil {
		return err
	}
	return w.write(payload)
}

func (w *Writer) write(data []byte) error {
	_, err := w.file.WriteAt(data, w.size)
	w.size += int64(len(data))
	return err
}
