package sstable

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/alloctest"
	"github.com/tidemark/tidemark/internal/base"
)

// assemble makes an sstable of stored blocks and a meta section, and gives it the right checksums.
func assemble(blocks, meta, guide []byte) (*Reader, error) {
	data := append(bytes.Clone(blocks), meta...)
	data = footer{int64(len(blocks)), base.Checksum(0, meta), versionPlain}.append(data)
	if len(guide) > 0 {
		data = footer{int64(len(data)), base.Checksum(0, guide), versionGuided}.append(append(data, guide...))
	}
	r, err := openBytes(data, nil)
	if err != nil {
		return nil, err
	}
	for i := range r.guide.pieces {
		p, err := r.piece(i, false)
		if err != nil {
			return nil, err
		}
		for block := range p.blocks {
			start, end := p.extent(block)
			binary.LittleEndian.PutUint32(data[end-4:], base.Checksum(uint32(start), data[start:end-4]))
		}
	}
	return r, nil
}

// Whatever an sstable holds, reading it gives no error but damage. If it verifies, all ways of reading agree.
func FuzzSSTable(f *testing.F) {
	small := []entry{
		{"", KindSet, []string{"empty"}}, {"ka", KindDelete, nil},
		{"kb", KindMerge, []string{"operand"}}, {"kc", KindSet, []string{"stack", "of two"}},
	}
	compressed := append(small[1:len(small):len(small)],
		entry{"l", KindSet, []string{strings.Repeat("x", targetBlockBytes)}}, entry{"m", KindSet, []string{"last"}})
	for _, entries := range [][]entry{small, compressed, nil} {
		data := build(f, entries, base.Span{Lower: []byte("a"), Upper: []byte("b")}, base.Span{Lower: []byte("x")})
		metaOffset := binary.LittleEndian.Uint64(data[len(data)-footerBytes:])
		meta := data[metaOffset : len(data)-footerBytes]
		guide, _ := appendGuide(nil, meta)
		f.Add(data[:metaOffset], meta, []byte{}, []byte("kb"))
		f.Add(data[:metaOffset], meta, guide, []byte("kb"))
	}
	f.Fuzz(func(t *testing.T, blocks, meta, guide, key []byte) {
		var r *Reader
		var err error
		used := alloctest.Bytes(func() {
			if r, err = assemble(blocks, meta, guide); err == nil {
				err = errors.Join(probe(r, key), r.Verify(nil))
			}
			_ = Salvage(bytes.NewReader(blocks), int64(len(blocks)), "", func([]byte, [][]byte, Kind) error { return nil }, func(_, _ []byte, _ error) {})
			_, _ = openBytes(meta, nil) // As a whole file, for the footer's parser.
		})
		if size := int64(len(blocks) + len(meta) + len(guide)); used > alloctest.SlackBytes+1000*size {
			t.Fatalf("%d bytes made it allocate %d", size, used)
		}
		if err != nil {
			if !errors.Is(err, base.ErrCorrupt) {
				t.Fatal(err)
			}
			return
		}
		var entries []entry
		must(t, r.Verify(func(key []byte, parts [][]byte, kind Kind) error {
			entries = append(entries, newEntry(key, parts, kind))
			return nil
		}))
		checkReads(t, r, entries, string(key))
	})
}

// probe takes every path through an sstable that may be damaged.
func probe(r *Reader, key []byte) error {
	_, err := r.Get(key, func([]byte) bool { return true })
	it := &Iter{reader: r}
	defer it.Reset(nil)
	if it.SeekOffset(int64(hashKey(key) % 64)) {
		it.Parts(nil)
	}
	for found := it.SeekGE(key); found; found = it.Next() {
		it.Parts(nil)
	}
	for found := it.SeekLT(key); found; found = it.Prev() {
		it.Parts(nil)
	}
	return errors.Join(err, it.Err())
}
