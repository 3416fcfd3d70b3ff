package table

import (
	"bytes"
	"cmp"
	"errors"
	"iter"
	"runtime"
	"sync/atomic"

	"github.com/tidemark/tidemark/lsm"
)

// The first byte of each key in a family of rows. keyless.go explains all but the first.
const (
	keyedTag   = 'k' // and the row's key: its value
	keylessTag = 'b'
	indexTag   = 'h'
	counterTag = 'n'
)

func appendKeyed(dst, key []byte) []byte { return append(append(dst, keyedTag), key...) }

// entries is keys and values in order. Their bytes hold until the next step, and an error comes last.
type entries = iter.Seq2[Row, error]

// mapped changes each entry.
func mapped(all entries, change func(Row) Row) entries {
	return func(yield func(Row, error) bool) {
		for entry, err := range all {
			if err == nil {
				entry = change(entry)
			}
			if !yield(entry, err) {
				return
			}
		}
	}
}

// batchBytes is the size at which a long run of writes is cut into batches.
const batchBytes = 1 << 20

// putAll stores entries, a batch at a time.
func putAll(family *lsm.Family, all entries, apply func(*lsm.Batch) error) error {
	var batch lsm.Batch
	for entry, err := range all {
		if err == nil && batch.Size() >= batchBytes {
			err = apply(&batch)
			batch.Reset()
		}
		if err != nil {
			return err
		}
		batch.Set(family, entry.Key, entry.Value)
	}
	return apply(&batch)
}

// reader reads a family of rows by its tagged keys. The value of a key that exists is never nil.
type reader interface {
	// get returns bytes that must not be changed, or nil if the key is absent.
	get(key []byte) ([]byte, error)
	scan(lower, upper []byte) entries
}

// stored reads a family: as it is now, or in a snapshot if there is one. With no family it is empty.
type stored struct {
	family   *lsm.Family
	snapshot *lsm.Snapshot
}

func (s stored) get(key []byte) (value []byte, err error) {
	switch {
	case s.family == nil:
		return nil, nil
	case s.snapshot == nil:
		value, err = s.family.Get(key)
	default:
		value, err = s.snapshot.Get(s.family, key)
	}
	if err == nil {
		return notNil(value), nil
	} else if errors.Is(err, lsm.ErrNotFound) {
		return nil, nil
	}
	return nil, err
}

func (s stored) scan(lower, upper []byte) entries {
	return func(yield func(Row, error) bool) {
		var it *lsm.Iter
		var err error
		switch {
		case s.family == nil:
			return
		case s.snapshot == nil:
			it, err = s.family.NewIter(lower, upper)
		default:
			it, err = s.snapshot.NewIter(s.family, lower, upper)
		}
		if err != nil {
			yield(Row{}, err)
			return
		}
		defer it.Close()
		for it.Next() {
			if !yield(Row{it.Key(), notNil(it.Value())}, nil) {
				return
			}
		}
		if err := it.Err(); err != nil {
			yield(Row{}, err)
		}
	}
}

// lookUp returns the row, or nil, under each write's key.
func lookUp(family *lsm.Family, writes []Write) ([][]byte, error) {
	size := 0
	for i := range writes {
		size += 1 + len(writes[i].Key)
	}
	keys, tagged := make([][]byte, len(writes)), make([]byte, 0, size)
	for i := range writes {
		start := len(tagged)
		tagged = appendKeyed(tagged, writes[i].Key)
		keys[i] = tagged[start:]
	}
	return getInParallel(family, keys)
}

// getInParallel lets a few goroutines share the reads, which are most of a large write's time.
func getInParallel(family *lsm.Family, keys [][]byte) ([][]byte, error) {
	const keysPerShare, maxHelpers = 25, 3
	helpers := min(len(keys)/keysPerShare, maxHelpers+1, processors) - 1
	if helpers <= 0 {
		return family.GetMany(keys)
	}
	values := make([][]byte, len(keys))
	var taken atomic.Int64
	work := func() error {
		for {
			from := int(taken.Add(keysPerShare)) - keysPerShare
			if from >= len(keys) {
				return nil
			}
			share, err := family.GetMany(keys[from:min(from+keysPerShare, len(keys))])
			if err != nil {
				return err
			}
			copy(values[from:], share)
		}
	}
	results := make(chan error, helpers)
	for range helpers {
		go func() { results <- work() }()
	}
	err := work()
	for range helpers {
		err = cmp.Or(err, <-results)
	}
	return values, err
}

var processors = runtime.GOMAXPROCS(0)

// getRow returns a value that is the caller's to change.
func getRow(from reader, key []byte) ([]byte, error) {
	value, err := from.get(appendKeyed(make([]byte, 0, 1+len(key)), key))
	if err != nil {
		return nil, err
	} else if value == nil {
		return nil, lsm.ErrNotFound
	}
	if _, copied := from.(stored); copied {
		return value, nil
	}
	return bytes.Clone(value), nil
}

func notNil(value []byte) []byte {
	if value == nil {
		return []byte{}
	}
	return value
}
