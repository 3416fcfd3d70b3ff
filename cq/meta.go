package cq

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/lsm"
)

// formatVersion covers everything that the store keeps in the engine.
const formatVersion = 1

var stateKey = []byte{statePrefix}

// state is what the store records about itself, with every write.
type state struct {
	dispatched int64
	nextNumber int64
	truncating bool // entries at or after dispatched may still be stored
}

func (st state) appendTo(dst []byte) []byte {
	var truncating int64
	if st.truncating {
		truncating = 1
	}
	return appendVarints(dst, formatVersion, st.dispatched, st.nextNumber, truncating)
}

func parseState(value []byte) (state, error) {
	d := base.Decoder{Rest: value}
	version := d.Varint()
	if version > formatVersion {
		return state{}, fmt.Errorf("%w: the store has format version %d, and this release reads up to version %d",
			lsm.ErrIncompatible, version, formatVersion)
	}
	st := state{dispatched: d.Varint(), nextNumber: d.Varint()}
	truncating := d.Varint()
	if !d.Done() || version != formatVersion || min(st.dispatched, st.nextNumber, truncating) < 0 || truncating > 1 {
		return state{}, badRecord(stateKey, value)
	}
	st.truncating = truncating == 1
	return st, nil
}

func parseQueueRecord(key, value []byte, previous Queue) (*queue, error) {
	name, err := parseQueueKey(key, previous)
	if err != nil {
		return nil, err
	}
	d := base.Decoder{Rest: value}
	sp := emptyExtent(d.Varint(), d.Varint(), d.Varint())
	if !d.Done() || sp.number < 0 || sp.number == math.MaxInt64 || sp.next < 0 || sp.lastPhy < noPhyOffset {
		return nil, badRecord(key, value)
	}
	return newQueue(name, sp), nil
}

// A deletion records that a topic or a queue was deleted.
type deletion struct {
	// Records before this physical offset are ignored. Truncation lowers it.
	ignoreBefore int64
	// madeAt is where the commit log was at the time. Truncation leaves it, so that a rebuild can delete there again.
	madeAt int64
}

func (del deletion) appendTo(dst []byte) []byte {
	if del.madeAt == del.ignoreBefore {
		return appendVarints(dst, del.ignoreBefore)
	}
	return appendVarints(dst, del.ignoreBefore, del.madeAt)
}

func parseDeletion(key, value []byte) (deletion, error) {
	d := base.Decoder{Rest: value}
	del := deletion{ignoreBefore: d.Varint()}
	del.madeAt = del.ignoreBefore
	if len(d.Rest) > 0 {
		del.madeAt = d.Varint()
	}
	if !d.Done() || del.ignoreBefore < 0 || del.madeAt < del.ignoreBefore {
		return deletion{}, badRecord(key, value)
	}
	return del, nil
}

func badRecord(key, value []byte) error {
	return fmt.Errorf("%w: malformed record %.64x under meta key %q", lsm.ErrCorrupt, value, key)
}

func appendVarints(dst []byte, values ...int64) []byte {
	for _, v := range values {
		dst = binary.AppendVarint(dst, v)
	}
	return dst
}

// An iterSource opens iterators on the present state of a family, or on a snapshot.
type iterSource func(f *lsm.Family, lower, upper []byte) (*lsm.Iter, error)

var present iterSource = (*lsm.Family).NewIter

// scan visits the keys of f in r. A nil family, which a read-only store may have, is empty.
func (source iterSource) scan(f *lsm.Family, r base.Span, visit func(key, value []byte) error) error {
	if f == nil {
		return nil
	}
	it, err := source(f, r.Lower, r.Upper)
	if err != nil {
		return err
	}
	for ok := it.First(); ok && err == nil; ok = it.Next() {
		err = visit(it.Key(), it.Value())
	}
	return cmp.Or(it.Err(), err, it.Close())
}
