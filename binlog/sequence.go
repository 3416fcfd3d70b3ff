package binlog

import (
	"encoding/binary"
	"fmt"

	"github.com/tidemark/tidemark/internal/base"
)

// sequence follows the stored entries of a range of versions, and fails if a commit or a row is
// absent, repeated or out of place. Reads, verification and clones all go through it.
type sequence struct {
	want    Range
	version uint64 // of the current commit
	header  header
	index   uint32 // of the commit's next row
}

func newSequence(want Range) sequence { return sequence{want: want, version: want.First - 1} }

// step takes the next entry. For a group it returns the group; for a header, one of no rows.
func (s *sequence) step(key, value []byte) (g group, err error) {
	version := versionOf(key)
	switch {
	case len(key) == headerKeyBytes && version == s.version+1 && version <= s.want.Last && s.index == s.header.rows:
		s.version = version
		s.index = 0
		s.header, err = decodeHeader(value)
	case len(key) == groupKeyBytes && version == s.version && version >= s.want.First &&
		binary.BigEndian.Uint32(key[headerKeyBytes:]) == s.index:
		g, err = decodeGroup(value)
		if err == nil && g.count > s.header.rows-s.index {
			err = base.Corruptf("more than the %d rows of its header", s.header.rows)
		}
		s.index += g.count
	default:
		err = base.Corruptf("the key %x follows row %d of %d", key, s.index, s.header.rows)
	}
	return g, s.locate(err)
}

// finish reports whether the entries stopped short.
func (s *sequence) finish() error {
	if s.version != s.want.Last || s.index != s.header.rows {
		return s.locate(base.Corruptf("versions %v end after row %d of %d", s.want, s.index, s.header.rows))
	}
	return nil
}

// describe gives the unpacked rows of the group that step just returned their place in the log.
func (s *sequence) describe(g group, rows []byte) unpackedGroup {
	return unpackedGroup{version: s.version, time: s.header.time, first: s.index - g.count, next: s.index, rows: rows}
}

func (s *sequence) locate(err error) error {
	if err != nil {
		return fmt.Errorf("version %d: %w", s.version, err)
	}
	return nil
}

// auditor checks entries in full: their order, each row's lengths, and each commit's digest.
type auditor struct {
	sequence
	buffer []byte
	sum    digest
	change Change
	kept   uint32 // rows of the commit that no rewrite has dropped
}

func (a *auditor) check(key, value []byte) error {
	g, err := a.step(key, value)
	if err != nil {
		return err
	}
	if g.count == 0 {
		a.sum = 0
		a.kept = 0
	} else {
		a.buffer, err = g.appendRows(a.buffer[:0])
		if err != nil {
			return a.locate(err)
		}
		unpacked := a.describe(g, a.buffer)
		count := func(*Change) bool { a.kept++; return true }
		if _, err := unpacked.eachRow(count, &a.change); err != nil {
			return err
		}
		a.sum = a.sum.update(a.buffer)
	}
	if a.kept == a.header.rows && a.sum != a.header.digest {
		return a.locate(base.Corruptf("the rows do not match their digest"))
	}
	return nil
}
