package table

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/tidemark/tidemark/lsm"
)

// scratch holds an overlay's edits on disk. A value has one byte before it, so that a delete can be empty.
type scratch struct {
	rows  stored
	apply func(*lsm.Batch) error
	drop  func()
}

// newScratch uses a family of the store, or a database in a temporary folder if the store takes no writes.
func (s *Store) newScratch() (*scratch, error) {
	var sc *scratch
	var remove func() error
	if s.readOnly() || s.Err() != nil {
		dir, err := os.MkdirTemp("", "tidemark-table-")
		if err != nil {
			return nil, err
		}
		db, err := lsm.Open(dir, &lsm.Options{MemtableBytes: 16 << 20, CacheBytes: 16 << 20})
		if err != nil {
			return nil, errors.Join(err, os.RemoveAll(dir))
		}
		remove = func() error { return errors.Join(db.Close(), os.RemoveAll(dir)) }
		family, err := db.Family("edits")
		if err != nil {
			return nil, errors.Join(err, remove())
		}
		sc = &scratch{rows: stored{family: family}, apply: db.Apply}
	} else {
		name := fmt.Sprint(scratchPrefix, s.numbers.Add(1))
		family, err := s.logs.Family(name)
		if err != nil {
			return nil, err
		}
		remove = func() error { return s.dropFamily(name) }
		sc = &scratch{rows: stored{family: family}, apply: s.apply}
	}
	sc.drop = sync.OnceFunc(func() {
		s.scratches.Delete(sc)
		s.cleanedUp(remove())
	})
	s.scratches.Store(sc, nil)
	return sc, nil
}

func (sc *scratch) put(edits entries) error {
	var value []byte
	return putAll(sc.rows.family, mapped(edits, func(e Row) Row {
		if e.Value == nil {
			return e
		}
		value = append(append(value[:0], 1), e.Value...)
		return Row{e.Key, value}
	}), sc.apply)
}

func (sc *scratch) get(key []byte) (value []byte, found bool, err error) {
	value, err = sc.rows.get(key)
	return editedValue(value), value != nil, err
}

func (sc *scratch) scan(lower, upper []byte) entries {
	return mapped(sc.rows.scan(lower, upper), func(e Row) Row { return Row{e.Key, editedValue(e.Value)} })
}

func editedValue(stored []byte) []byte {
	if len(stored) == 0 {
		return nil
	}
	return stored[1:]
}
