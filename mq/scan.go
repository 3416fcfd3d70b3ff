package mq

import (
	"cmp"
	"errors"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/lsm"
)

// errStop ends a scan early, with no error.
var errStop = errors.New("stop")

// scan visits the keys of f in span. The bytes hold only during the visit.
func scan(f *lsm.Family, span base.Span, visit func(key, value []byte) error) error {
	it, err := f.NewIter(span.Lower, span.Upper)
	if err != nil {
		return err
	}
	for err == nil && it.Next() {
		err = visit(it.Key(), it.Value())
	}
	return cmp.Or(it.Close(), ignore(err, errStop))
}

// getCount reads a value that is one number, which cannot be negative. An absent one is 0.
func getCount(f *lsm.Family, key []byte) (int64, error) {
	value, err := f.Get(key)
	if err != nil {
		return 0, ignore(err, lsm.ErrNotFound)
	}
	d := base.Decoder{Rest: value}
	n := int64(d.Uint64())
	d.Require(n >= 0)
	return n, checkDone(&d, key)
}

// deleteIfAny deletes span in the coming commit, unless it is empty: a range delete slows reads until it is compacted.
func (w *writer) deleteIfAny(f *lsm.Family, span base.Span) error {
	return scan(f, span, func(_, _ []byte) error {
		w.batch.DeleteRange(f, span.Lower, span.Upper)
		return errStop
	})
}

func ignore(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}
