package walchain

import (
	"github.com/tidemark/tidemark/vfs"
	"github.com/tidemark/tidemark/wal"
)

// Syncing bytes that overwrite others takes about half as long as syncing bytes that lengthen a file. So a
// file is padded with zeros once it has had minPaddingSyncs, with under maxBytesPerPaddedSync for each.
// Else writing everything twice would cost more than it saves.
const (
	minPaddingSyncs       = 8
	maxBytesPerPaddedSync = 64 << 10
	maxPaddingBytes       = 512 << 10
	// maxFramingBytes is the most that a record takes beside its payload.
	maxFramingBytes = 20
)

var zeros [maxPaddingBytes]byte

// segment is one file of the chain.
type segment struct {
	number, start uint64
	file          vfs.File
	writer        *wal.Writer
	paddedBytes   int64 // The file's length, if that is more than its records'.
}

func (s *segment) bytes() int64 { return int64(s.writer.End() - s.start) }

// append writes a record to a file that has had that many syncs.
func (s *segment) append(payload []byte, synced uint64, syncs int64) error {
	end := s.bytes() + maxFramingBytes + int64(len(payload))
	if end > s.paddedBytes && syncs >= minPaddingSyncs && s.bytes() < syncs*maxBytesPerPaddedSync {
		n, err := s.file.WriteAt(zeros[:min(end, maxPaddingBytes)], end)
		s.paddedBytes = end + int64(n)
		if err != nil {
			return err
		}
	}
	return s.writer.Append(payload, synced)
}

// trim cuts off the padding. The file is valid with or without it, so this needs no sync.
func (s *segment) trim() error {
	if s.paddedBytes <= s.bytes() {
		return nil
	}
	s.paddedBytes = 0
	return s.file.Truncate(s.bytes())
}
