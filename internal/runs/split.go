package runs

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/shape"
)

// Split finds the sstables of a file without a manifest, by their footers. damage says why some bytes
// belong to none of them. The descriptions have no ID and no file number.
func Split(file io.ReaderAt, path string, size int64) (found []*shape.SSTable, damage, err error) {
	ends, err := footerEnds(file, path, size)
	if err != nil {
		return nil, nil, err
	}
	var covered int64 // Where the last sstable that was found ends.
	for i, end := range ends {
		if sound, err := isFooter(file, path, end); err != nil {
			return nil, nil, err
		} else if !sound {
			continue
		}
		// It may be the second footer of the last sstable, or end the next one, or end one after damage.
		starts := []int64{covered}
		if last := len(found) - 1; last >= 0 {
			starts = append(starts, found[last].Offset)
		}
		afterCovered, _ := slices.BinarySearch(ends, covered+1)
		for _, start := range append(starts, ends[afterCovered:i]...) {
			r, err := OpenAt(file, path, start, end-start, nil)
			if errors.Is(err, base.ErrCorrupt) {
				continue
			} else if err != nil {
				return nil, nil, err
			}
			if start < covered {
				found = found[:len(found)-1]
			} else if start > covered && damage == nil {
				damage = base.Corrupt(path, covered, "no sstable can be read here")
			}
			found = append(found, shape.Describe(0, shape.Place{Offset: start, FileBytes: size}, r.Properties()))
			covered = end
			break
		}
	}
	if damage == nil && (covered < size || size == 0) {
		_, damage = OpenAt(file, path, covered, size-covered, nil)
	}
	return found, damage, nil
}

// isFooter reports whether the bytes before end match their checksum, as a footer's do.
func isFooter(file io.ReaderAt, path string, end int64) (bool, error) {
	var footer [28]byte
	if end < int64(len(footer)) {
		return false, nil
	}
	err := base.ReadAt(file, path, footer[:], end-int64(len(footer)))
	return base.Checksum(0, footer[:24]) == binary.LittleEndian.Uint32(footer[24:]), err
}

// footerEnds returns each offset at which a footer may end.
func footerEnds(file io.ReaderAt, path string, size int64) (ends []int64, err error) {
	const checksumBytes = 4
	magic, window := []byte(base.SSTableMagic), make([]byte, copyBytes)
	for at := int64(0); at < size; at += int64(copyBytes - len(magic) + 1) {
		data := window[:min(size-at, copyBytes)]
		if err := base.ReadAt(file, path, data, at); err != nil {
			return nil, err
		}
		for seen := 0; ; {
			i := bytes.Index(data[seen:], magic)
			if i < 0 {
				break
			}
			seen += i + len(magic)
			if end := at + int64(seen) + checksumBytes; end <= size {
				ends = append(ends, end)
			}
		}
	}
	return ends, nil
}
