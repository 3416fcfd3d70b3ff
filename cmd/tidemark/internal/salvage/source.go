package salvage

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/runs"
	"github.com/tidemark/tidemark/internal/shape"
	"github.com/tidemark/tidemark/sstable"
)

type visitor = func(key []byte, parts [][]byte, kind sstable.Kind) error

// A source is an sstable that may be damaged.
type source struct {
	*shape.SSTable
	path   string
	damage error // nil if it is sound

	file    *os.File        // nil if it is missing
	reader  *sstable.Reader // if its footer is readable
	foreign bool            // another sstable is in its place
}

func openSource(path string, t *shape.SSTable) (*source, error) {
	s := &source{SSTable: t, path: path}
	s.damage = s.open()
	if s.damage != nil && !isDamage(s.damage) {
		s.close()
		return nil, s.damage
	}
	return s, nil
}

func (s *source) open() (err error) {
	s.file, err = os.Open(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return base.Missing(s.path)
	} else if err != nil {
		return err
	}
	reader, err := runs.OpenAt(s.file, s.path, s.Offset, s.Bytes, nil)
	if err != nil {
		return err
	}
	if !s.Matches(reader.Properties()) {
		s.foreign = true
		return base.Corrupt(s.path, s.Offset, "it is not the sstable that the manifest describes")
	}
	s.reader = reader
	return reader.Verify(nil)
}

func (s *source) close() {
	if s.file != nil {
		_ = s.file.Close() // It was only read.
	}
}

func (s *source) deletedRanges() []base.Span {
	if s.reader != nil {
		return base.AppendSpans(nil, s.reader.DeletedRanges(nil))
	}
	return slices.Clone(s.Erases)
}

// lostDeletedRanges reports whether the manifest repeats too few of them to stand in for the sstable's own list.
func (s *source) lostDeletedRanges() bool { return s.reader == nil && s.DeletedRanges > len(s.Erases) }

var errStrangeKey = errors.New("a key does not belong in this sstable")

// walk gives visit the readable entries in order, and returns where entries may be missing. Its error is
// never damage.
func (s *source) walk(visit visitor) (lost []base.Span, err error) {
	if s.file == nil || s.foreign {
		return []base.Span{s.Bounds}, nil
	}
	unread, entries := s.Bounds.Clone(), int64(0)
	err = sstable.Salvage(io.NewSectionReader(s.file, s.Offset, s.Bytes), s.Bytes, runs.NameAt(s.path, s.Offset),
		func(key []byte, parts [][]byte, kind sstable.Kind) error {
			if !unread.Contains(key) {
				return errStrangeKey
			}
			unread.Lower = append(append(unread.Lower[:0], key...), 0)
			entries++
			return visit(key, parts, kind)
		},
		func(lower, upper []byte, _ error) {
			lost = append(lost, base.Span{Lower: lower, Upper: upper}.Clone().Intersect(s.Bounds))
		})
	if errors.Is(err, errStrangeKey) {
		lost = append(lost, unread)
	} else if err != nil || entries == s.Entries {
		return nil, err
	}
	return slices.DeleteFunc(lost, base.Span.Empty), nil
}
