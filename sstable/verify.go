package sstable

import (
	"bytes"

	"github.com/tidemark/tidemark/internal/base"
)

// Verify reads the whole sstable from its file, and checks the blocks against the index, the filter and
// the properties. It gives each entry to visit, which may be nil. The bytes hold until that returns.
func (r *Reader) Verify(visit func(key []byte, parts [][]byte, kind Kind) error) error {
	// A reader of its own takes nothing from the cache.
	r, err := Open(r.file, r.props.Bytes, r.name, nil)
	if err != nil {
		return err
	}
	v := verifier{Iter: Iter{reader: r, Uncached: true}, visit: visit}
	if v.filter, err = r.verifyMeta(); err != nil {
		return err
	}
	for i := range r.guide.pieces {
		if !v.enterPiece(i) {
			return v.err
		}
		for blockAt := range v.piece.blocks {
			if err := v.checkBlock(blockAt); err != nil {
				return err
			}
		}
	}
	if v.blocksCRC != r.blocksCRC || v.entries != r.props.Entries || v.deletes != r.props.Deletes {
		return base.Corrupt(r.name, r.metaOffset, "the properties do not match the blocks")
	}
	return nil
}

// verifyMeta checks the meta section as a whole, and that the guide is the one for it. It returns the filter.
func (r *Reader) verifyMeta() ([]byte, error) {
	meta := make([]byte, r.metaEnd-r.metaOffset)
	if err := r.readChecked(meta, r.metaOffset, r.props.Checksum); err != nil {
		return nil, err
	}
	if derived, ok := appendGuide(nil, meta); !ok || !bytes.Equal(derived, r.guide.stored) {
		return nil, r.badMeta(r.metaEnd)
	}
	return meta[len(meta)-r.guide.filterBytes:], nil
}

type verifier struct {
	Iter
	visit            func(key []byte, parts [][]byte, kind Kind) error
	filter           []byte // nil if it is not to be checked.
	entries, deletes int64
	blocksCRC        uint32
	lastKey          []byte
	parts            [][]byte
}

// checkBlock checks and visits block i of the current piece.
func (v *verifier) checkBlock(i int) error {
	if !v.enterBlock(i, forward) {
		return v.err
	}
	v.inARow++
	start, end := v.piece.extent(i)
	v.blocksCRC = base.Checksum(v.blocksCRC, v.ahead[end-4-v.aheadAt:end-v.aheadAt])
	for at := range v.block.count() {
		v.land(at)
		if !v.keyIsInPlace() {
			return base.Corrupt(v.reader.name, start, "a key is out of order, or missing from the index or filter")
		}
		v.entries++
		v.lastKey = append(v.lastKey[:0], v.key...)
		if v.block.kind(at) == KindDelete {
			v.deletes++
		}
		if err := v.visitEntry(); err != nil {
			return err
		}
	}
	return nil
}

func (v *verifier) keyIsInPlace() bool {
	if v.entries > 0 && bytes.Compare(v.key, v.lastKey) <= 0 {
		return false
	}
	if hash := hashKey(v.key); v.filter != nil && !(*bloomLine)(v.filter[lineOffset(hash, len(v.filter)):]).mayContain(hash) {
		return false
	}
	if v.at > 0 && v.at < v.block.count()-1 {
		return true // It lies between two keys that are checked in full.
	}
	return v.reader.guide.firsts.find(v.key) == v.pieceAt && v.piece.find(v.key) == v.blockAt && v.reader.props.bounds().Contains(v.key)
}

func (v *verifier) visitEntry() error {
	if v.visit == nil {
		return nil
	}
	var kind Kind
	v.parts, kind = v.Parts(v.parts[:0])
	return v.visit(v.key, v.parts, kind)
}
