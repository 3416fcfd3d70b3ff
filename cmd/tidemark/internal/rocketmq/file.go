package rocketmq

import (
	"errors"
	"hash/crc32"
	"io"
)

// windowBytes holds the longest topic and properties, and still fits a processor's cache.
const windowBytes = 256 << 10

// A logFile reads one commit log file through a window of fixed size. Offsets are physical.
type logFile struct {
	source      io.ReaderAt
	start, end  int64
	window      []byte
	windowStart int64
	recordCRC   bool // check each record's __CRC32# property
}

// peek returns n bytes at offset, or fewer where the file ends. n is at most windowBytes.
// The bytes hold until the next call.
func (f *logFile) peek(offset int64, n int) ([]byte, error) {
	if at := offset - f.windowStart; at >= 0 && at+int64(n) <= int64(len(f.window)) {
		return f.window[at : at+int64(n)], nil
	}
	if offset >= f.end {
		return nil, nil
	}
	window := f.window[:min(int64(cap(f.window)), f.end-offset)]
	read, err := f.source.ReadAt(window, offset-f.start)
	f.window, f.windowStart = window[:read], offset
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return f.window[:min(n, read)], nil
}

// checksum returns RocketMQ's CRC of the bytes in [from, to).
func (f *logFile) checksum(from, to int64) (uint32, error) {
	var crc uint32
	for from < to {
		piece, err := f.peek(from, int(min(to-from, windowBytes)))
		if err != nil {
			return 0, err
		}
		if len(piece) == 0 {
			return 0, errCutShort
		}
		crc = crc32.Update(crc, crc32.IEEETable, piece)
		from += int64(len(piece))
	}
	return crc & 0x7FFFFFFF, nil
}
