package sstable

import (
	"bytes"
	"encoding/binary"

	"github.com/tidemark/tidemark/internal/base"
)

// separators is a rising list of keys, laid out for searching.
type separators struct {
	stored []byte
	places []int32  // Where each is in stored.
	prefix []byte   // Shared by all.
	heads  []uint64 // The eight bytes of each after the prefix: most of a search stays here.
}

// read adds the next key of d, which decodes stored. A key that does not rise fails d.
func (s *separators) read(d *base.Decoder, stored []byte) {
	s.stored = stored
	s.places = append(s.places, int32(len(stored)-len(d.Rest)))
	key := d.Bytes()
	d.Require(len(s.places) == 1 || bytes.Compare(key, s.at(len(s.places)-2)) > 0)
}

// finish prepares for find, after the last read.
func (s *separators) finish() {
	if len(s.places) == 0 {
		return
	}
	first := s.at(0)
	s.prefix = first[:base.SharedPrefix(first, s.at(len(s.places)-1))]
	s.heads = make([]uint64, len(s.places))
	for i := range s.heads {
		key := s.at(i)
		s.heads[i] = leadingBytes(key[min(len(s.prefix), len(key)):])
	}
}

func leadingBytes(key []byte) uint64 {
	if len(key) >= 8 {
		return binary.BigEndian.Uint64(key)
	}
	var padded [8]byte
	copy(padded[:], key)
	return binary.BigEndian.Uint64(padded[:])
}

func (s *separators) at(i int) []byte {
	d := base.Decoder{Rest: s.stored[s.places[i]:]}
	return d.Bytes()
}

// find returns the last one that is at or before key, or -1.
func (s *separators) find(key []byte) int {
	rest, ok := bytes.CutPrefix(key, s.prefix)
	if !ok {
		if bytes.Compare(key, s.prefix) < 0 {
			return -1
		}
		return len(s.heads) - 1
	}
	sought := leadingBytes(rest)
	low, high := 0, len(s.heads)
	for low < high {
		middle := int(uint(low+high) / 2)
		if h := s.heads[middle]; h < sought || h == sought && bytes.Compare(s.at(middle), key) <= 0 {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low - 1
}
