package mq

import (
	"cmp"
	"errors"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/lsm"
)

// A family is one of the store's. It is nil, and reads as empty, in a read-only store whose first Open was cut short.
type family struct{ *lsm.Family }

// errStop ends a scan early, with no error.
var errStop = errors.New("stop")

// get reports whether the key was found.
func (f family) get(key []byte) (value []byte, found bool, err error) {
	if f.Family == nil {
		return nil, false, nil
	}
	value, err = f.Get(key)
	if errors.Is(err, lsm.ErrNotFound) {
		return nil, false, nil
	}
	return value, err == nil, err
}

// getCount returns 0 for a key that is absent.
func (f family) getCount(key []byte) (int64, error) {
	value, found, err := f.get(key)
	if !found {
		return 0, err
	}
	return parseCount(key, value)
}

// withIter lends an iterator over span to use.
func (f family) withIter(span base.Span, use func(*lsm.Iter) error) error {
	if f.Family == nil {
		return nil
	}
	it, err := f.NewIter(span.Lower, span.Upper)
	if err != nil {
		return err
	}
	err = use(it)
	if errors.Is(err, errStop) {
		err = nil
	}
	return cmp.Or(it.Close(), err)
}

// scan visits the keys in span. The bytes hold only during the visit.
func (f family) scan(span base.Span, visit func(key, value []byte) error) error {
	return f.withIter(span, func(it *lsm.Iter) error {
		for it.Next() {
			if err := visit(it.Key(), it.Value()); err != nil {
				return err
			}
		}
		return nil
	})
}

// deleteIfAny adds a delete of span to a batch, unless nothing is there: a range delete slows reads until it is compacted.
func (f family) deleteIfAny(b *lsm.Batch, span base.Span) error {
	return f.scan(span, func(_, _ []byte) error {
		b.DeleteRange(f.Family, span.Lower, span.Upper)
		return errStop
	})
}

// eachSegment visits the segments that hold anything, from the given one on.
func (s *Store) eachSegment(from uint32, visit func(segment uint32) error) error {
	return s.bodies.withIter(base.Span{}, func(it *lsm.Iter) error {
		for segment := from; it.SeekGE(topicBodies(segment, "").Lower); segment++ {
			var err error
			if segment, err = segmentOfKey(it.Key()); err != nil {
				return err
			}
			if err := visit(segment); err != nil {
				return err
			}
		}
		return nil
	})
}

func segmentOfKey(key []byte) (uint32, error) {
	d := base.Decoder{Rest: key}
	segment := readUint32(&d)
	d.Require(segment < lastSegment && len(d.TakeRest()) > 2)
	return segment, checkDone(&d, key)
}
