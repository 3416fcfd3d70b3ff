package merge

import (
	"fmt"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/sstable"
)

// Merger is the part of lsm.Merger that joins parts.
type Merger interface {
	Merge(dst, key []byte, oldestFirst [][]byte, whole bool) ([]byte, error)
}

// Resolver turns a key's parts into one value or operand, the same way for reads and compactions.
type Resolver struct {
	Merger   Merger     // May be nil.
	Stamp    base.Stamp // May be nil.
	TideMark uint64

	oldestFirst [][]byte
	room        []byte
}

// Dead reports whether a value or operand is below the tide mark.
func (r *Resolver) Dead(key, part []byte) bool {
	if r.TideMark == 0 || r.Stamp == nil {
		return false
	}
	_, newest := r.Stamp(key, part)
	return newest < r.TideMark
}

// Live removes the dead from parts, in place. A dead value becomes a delete, so it uncovers nothing.
func (r *Resolver) Live(key []byte, parts [][]byte, kind sstable.Kind) ([][]byte, sstable.Kind) {
	if r.TideMark == 0 {
		return parts, kind
	}
	live := 0
	for i := range parts {
		if !r.Dead(key, parts[i]) {
			parts[live] = parts[i]
			live++
		} else if i == len(parts)-1 && kind == sstable.KindSet {
			kind = sstable.KindDelete
		}
	}
	return parts[:live], kind
}

// Join merges parts, of which there is at least one. The result is an operand if kind is KindMerge,
// and else a value. It holds until the next call.
func (r *Resolver) Join(key []byte, parts [][]byte, kind sstable.Kind) (joined []byte, err error) {
	if len(parts) == 1 && kind != sstable.KindDelete {
		return parts[0], nil
	}
	return r.merge(key, parts, kind != sstable.KindMerge)
}

func (r *Resolver) merge(key []byte, parts [][]byte, whole bool) (joined []byte, err error) {
	if r.Merger == nil {
		return nil, fmt.Errorf("%w: key %.64q has merge operands, and the family was opened with no merger", base.ErrIncompatible, key)
	}
	r.oldestFirst = r.oldestFirst[:0]
	for i := range parts {
		r.oldestFirst = append(r.oldestFirst, parts[len(parts)-1-i])
	}
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("merging key %.64q: the merger panicked: %v", key, cause)
		}
	}()
	if joined, err = r.Merger.Merge(r.room, key, r.oldestFirst, whole); err != nil {
		return nil, fmt.Errorf("merging key %.64q: %w", key, err)
	}
	return joined, nil
}

// MakeRoom lets later merges of about that size go without allocating. A merger's own result is
// never reused for this, since it may be one of the parts.
func (r *Resolver) MakeRoom(size int) {
	if r.Merger != nil && size > cap(r.room) && size <= 1<<20 {
		r.room = make([]byte, 0, 2*size)
	}
}

// Value returns what a read gives for a key whose every part is in parts.
func (r *Resolver) Value(key []byte, parts [][]byte, kind sstable.Kind) (value []byte, found bool, err error) {
	parts, kind = r.Live(key, parts, kind)
	switch {
	case len(parts) == 0:
		return nil, false, nil
	case len(parts) == 1 && kind == sstable.KindSet:
		return parts[0], true, nil
	}
	value, err = r.merge(key, parts, true)
	return value, err == nil && !r.Dead(key, value), err
}
