package sstable

import (
	"slices"

	"github.com/tidemark/tidemark/internal/base"
)

// prefetchKeys is how many look-ups take each step together.
const prefetchKeys = 32

// Get gives visit the parts of key, newest first. They hold only during the visit. If visit returns
// false, Get stops and returns KindSet. An absent key has no parts and KindMerge, or KindDelete in a
// deleted range.
func (r *Reader) Get(key []byte, visit func(part []byte) bool) (Kind, error) {
	at, err := r.locate(key, hashKey(key))
	if err != nil || at.piece == nil && len(r.deletedRanges) == 0 {
		return KindMerge, err
	}
	return r.getAt(at, key, visit)
}

// GetMany is Get for each of some keys, and sets each one's kind. It is faster than as many calls, since a
// look-up mostly waits for memory, and it lets those waits overlap.
func (r *Reader) GetMany(keys [][]byte, kinds []Kind, visit func(i int, part []byte) bool) (err error) {
	var hashes [prefetchKeys]uint64
	var places [prefetchKeys]blockPlace
	next := 0
	for some := range slices.Chunk(keys, prefetchKeys) {
		for i, key := range some {
			hashes[i] = hashKey(key)
		}
		for _, hash := range hashes[:len(some)] {
			r.prefetchFilter(hash)
		}
		for i, key := range some {
			places[i], err = r.locate(key, hashes[i])
			if err != nil {
				return err
			}
		}
		for _, at := range places[:len(some)] {
			if at.piece != nil {
				at.piece.blocks[at.block].Prefetch(0, usualKeysBytes)
			}
		}
		for i, key := range some {
			kinds[next], err = r.getAt(places[i], key, func(part []byte) bool { return visit(next, part) })
			if err != nil {
				return err
			}
			next++
		}
	}
	return nil
}

// blockPlace is the block that may hold a key. Its piece is nil if none does.
type blockPlace struct {
	piece *piece
	block int
}

func (r *Reader) locate(key []byte, hash uint64) (blockPlace, error) {
	if may, err := r.mayContain(hash); !may {
		r.noteLookUp(false)
		return blockPlace{}, err
	}
	pieceAt := r.guide.firsts.find(key)
	if pieceAt < 0 {
		return blockPlace{}, nil
	}
	p, err := r.piece(pieceAt, true)
	if err != nil {
		return blockPlace{}, err
	}
	return blockPlace{p, p.find(key)}, nil
}

func (r *Reader) getAt(at blockPlace, key []byte, visit func(part []byte) bool) (kind Kind, err error) {
	if at.piece != nil {
		kind, err = r.getInBlock(at, key, visit)
	}
	if kind == KindMerge && len(r.deletedRanges) > 0 {
		if _, covered := base.FindSpan(r.deletedRanges, key); covered {
			kind = KindDelete
		}
	}
	return kind, err
}

func (r *Reader) getInBlock(at blockPlace, key []byte, visit func(part []byte) bool) (Kind, error) {
	pinned, err := r.block(at.piece, at.block)
	if err != nil {
		return KindMerge, err
	}
	defer pinned.Unpin()
	entry, found := pinned.Value.search(key)
	r.noteLookUp(found)
	if !found {
		return KindMerge, nil
	}
	return pinned.Value.visit(entry, visit), nil
}
