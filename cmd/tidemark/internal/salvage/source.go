package salvage

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/sstable"
	"github.com/tidemark/tidemark/internal/tree"
)

// A source is a table that may be damaged. If it has neither reader nor head, nothing of it is left.
type source struct {
	path   string
	table  *tree.Table
	damage error // nil if it is sound

	file   *os.File
	reader *sstable.Reader // if its index is readable
	head   []byte          // or else its bytes, as far as they are
}

func openSource(path string, table *tree.Table) (s *source, err error) {
	s = &source{path: path, table: table}
	if s.damage = s.open(); s.damage != nil && !isDamage(s.damage) {
		s.close()
		return nil, s.damage
	}
	return s, nil
}

func (s *source) open() (err error) {
	if s.file, err = os.Open(s.path); errors.Is(err, fs.ErrNotExist) {
		return base.Missing(s.path)
	} else if err != nil {
		return err
	}
	reader, err := sstable.Open(s.file, s.table.Bytes, s.path, nil)
	if err != nil {
		// A read error only ends the head early.
		s.head, _ = io.ReadAll(io.LimitReader(s.file, s.table.Bytes))
		return err
	}
	if !reader.Properties().Equal(s.table.Properties) {
		return base.Corrupt(s.path, 0, "it is not the table that the manifest describes")
	}
	s.reader = reader
	return reader.Verify(nil)
}

func (s *source) close() {
	if s.file != nil {
		_ = s.file.Close() // It was only read.
	}
}

func (s *source) tombstones() []base.Span {
	if s.reader != nil {
		return slices.Clone(s.reader.Tombstones())
	}
	return slices.Clone(s.table.Erases)
}

// lostTombstones reports whether the manifest repeats too few of them to stand in for the index.
func (s *source) lostTombstones() bool {
	return s.reader == nil && s.table.Tombstones > len(s.table.Erases)
}

// visit gives the readable entries in order, and returns only errors that are not damage.
func (s *source) visit(visit sstable.Visitor) error {
	_, err := s.walk(visit)
	return err
}

// lostSpans returns where entries may be missing.
func (s *source) lostSpans() ([]base.Span, error) {
	return s.walk(func([]byte, [][]byte, base.Kind) error { return nil })
}

func (s *source) walk(visit sstable.Visitor) (lost []base.Span, err error) {
	if s.reader == nil {
		return s.walkHead(visit)
	}
	for i := range s.reader.Blocks() {
		var visitErr error
		span, err := s.reader.VisitBlock(i, func(key []byte, parts [][]byte, kind base.Kind) error {
			visitErr = visit(key, parts, kind)
			return visitErr
		})
		if visitErr != nil || err != nil && !isDamage(err) {
			return nil, err
		}
		if err != nil {
			lost = append(lost, span)
		}
	}
	return lost, nil
}

var errStrangeKey = errors.New("a key does not belong in this table")

func (s *source) walkHead(visit sstable.Visitor) ([]base.Span, error) {
	unread, entries := s.table.Bounds.Clone(), int64(0)
	err := sstable.Recover(s.head, func(key []byte, parts [][]byte, kind base.Kind) error {
		if !unread.Contains(key) {
			return errStrangeKey
		}
		unread.Lower = append(append(unread.Lower[:0], key...), 0)
		entries++
		return visit(key, parts, kind)
	})
	switch {
	case err != nil && !errors.Is(err, errStrangeKey):
		return nil, err
	case entries != s.table.Entries && !unread.Empty():
		return []base.Span{unread}, nil
	}
	return nil, nil
}

// wholeVersions widens a span of a versioned family to the commits that it touches.
func wholeVersions(span base.Span) base.Span {
	key := func(version uint64) []byte { return binary.BigEndian.AppendUint64(nil, version) }
	end := tree.Version(span.Upper)
	if bytes.Compare(span.Upper, key(end)) > 0 {
		end++
	}
	return base.Span{Lower: key(tree.Version(span.Lower)), Upper: key(end)}
}
