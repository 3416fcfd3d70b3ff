package sstable

import (
	"encoding/binary"
	"errors"
	"io"
	"syscall"

	"github.com/tidemark/tidemark/internal/base"
)

// Salvage gives visit the entries of a damaged sstable that can still be read, in order. It tells lost of
// each range in which entries may be missing, and why; a nil bound is none. It returns visit's error, or
// one of the file that says nothing of its contents.
func Salvage(
	file io.ReaderAt, size int64, name string,
	visit func(key []byte, parts [][]byte, kind Kind) error, lost func(lower, upper []byte, cause error),
) error {
	s := salvager{lost: lost}
	s.visit = func(key []byte, parts [][]byte, kind Kind) error {
		s.visitErr = visit(key, parts, kind)
		return s.visitErr
	}
	s.Uncached = true
	r, err := Open(file, size, name, nil)
	if err != nil {
		s.reader = &Reader{file: file, name: name}
		return s.walkUnindexed(0, size, base.Span{}, err)
	}
	s.reader = r
	for i := range r.guide.pieces {
		if err := s.walkPiece(i); err != nil {
			return err
		}
	}
	return nil
}

type salvager struct {
	verifier
	lost     func(lower, upper []byte, cause error)
	visitErr error
}

// isDamage tells bad bytes and bad sectors from errors that may pass.
func (s *salvager) isDamage(err error) bool {
	return s.visitErr == nil && (errors.Is(err, ErrCorrupt) || errors.Is(err, syscall.EIO))
}

func (s *salvager) walkPiece(i int) error {
	g := &s.reader.guide
	keys := base.Span{Lower: g.firsts.at(i), Upper: s.reader.props.Upper}
	if i+1 < len(g.pieces) {
		keys.Upper = g.firsts.at(i + 1)
	}
	s.err = nil
	if !s.enterPiece(i) {
		return s.walkUnindexed(g.start(i).dataEnd, g.pieces[i].dataEnd, keys, s.err)
	}
	for blockAt := range s.piece.blocks {
		s.err, s.inARow = nil, 0 // Reading ahead could meet another block's bad sector.
		err := s.checkBlock(blockAt)
		if err == nil {
			continue
		}
		if !s.isDamage(err) {
			return err
		}
		upper := keys.Upper
		if blockAt+1 < len(s.piece.blocks) {
			upper = s.piece.at(blockAt + 1)
		}
		s.lost(s.piece.at(blockAt), upper, err)
	}
	return nil
}

// walkUnindexed visits the blocks in [start, end), whose index is lost for that cause. Only its checksum
// then shows where a block ends, so the walk stops at the first bad one.
func (s *salvager) walkUnindexed(start, end int64, keys base.Span, cause error) error {
	if !s.isDamage(cause) {
		return cause
	}
	data, _ := io.ReadAll(io.NewSectionReader(s.reader.file, start, end-start)) // An error only ends the walk early.
	s.block = &s.scanned
	defer s.leaveBlock()
	for start < end {
		size := firstBlockBytes(data, start)
		if size == 0 || s.decode(data[:size], start) != nil {
			s.lost(keys.Lower, keys.Upper, cause)
			return nil
		}
		s.key = append(s.key[:0], s.block.prefix...)
		for at := range s.block.count() {
			s.land(at)
			if !keys.Contains(s.key) {
				s.lost(keys.Lower, keys.Upper, cause)
				return nil
			}
			keys.Lower = base.Successor(s.key)
			if err := s.visitEntry(); err != nil {
				return err
			}
		}
		data = data[size:]
		start += int64(size)
	}
	return nil
}

// firstBlockBytes returns the size of the block that data starts with, at that offset, or 0 if no trailer matches.
func firstBlockBytes(data []byte, offset int64) int {
	sum, summed := uint32(offset), 0
	for codecAt := 1; codecAt+trailerBytes <= len(data); codecAt++ {
		if data[codecAt] > codecSnappy {
			continue
		}
		sum = base.Checksum(sum, data[summed:codecAt+1])
		summed = codecAt + 1
		if sum == binary.LittleEndian.Uint32(data[summed:]) {
			return codecAt + trailerBytes
		}
	}
	return 0
}
