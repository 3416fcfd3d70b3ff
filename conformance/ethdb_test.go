package conformance

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/ethdb"
	"github.com/ethereum/go-ethereum/ethdb/dbtest"

	"github.com/tidemark/tidemark/lsm"
)

func TestEthereumSuite(t *testing.T) {
	underEachPolicy(t, func(t *testing.T, e *engine) {
		for _, memtableBytes := range []int64{1, 4 << 10} { // Most of its tests write only a few keys.
			dbtest.TestDatabaseSuite(t, func() ethdb.KeyValueStore { return ethStore{e.open(memtableBytes)} })
		}
	})
}

type ethStore struct{ store }

func (s ethStore) Has(key []byte) (bool, error)     { return s.has(key) }
func (s ethStore) Get(key []byte) ([]byte, error)   { return s.family.Get(key) }
func (s ethStore) Put(key, value []byte) error      { return s.family.Set(key, value) }
func (s ethStore) Delete(key []byte) error          { return s.family.Delete(key) }
func (s ethStore) Stat() (string, error)            { return fmt.Sprintf("%+v", s.db.Metrics()), nil }
func (s ethStore) SyncKeyValue() error              { return s.db.Sync() }
func (s ethStore) NewBatch() ethdb.Batch            { return &ethBatch{store: s.store} }
func (s ethStore) NewBatchWithSize(int) ethdb.Batch { return s.NewBatch() }

func (s ethStore) Compact(start, limit []byte) error {
	return s.family.Compact(context.Background(), start, limit)
}

func (s ethStore) DeleteRange(start, end []byte) error {
	var b lsm.Batch
	b.DeleteRange(s.family, start, end)
	return s.db.Apply(&b)
}

func (s ethStore) NewIterator(prefix, start []byte) ethdb.Iterator {
	_, upper := lsm.PrefixBounds(prefix)
	it, err := s.family.NewIter(slices.Concat(prefix, start), upper)
	if err != nil {
		s.engine.t.Errorf("NewIter: %v", err)
	}
	return ethIter{it}
}

type ethIter struct{ *lsm.Iter }

func (it ethIter) Error() error { return it.Err() }
func (it ethIter) Release()     { _ = it.Close() } // The suite has asked for Error.

// ethBatch keeps a second copy of its writes only for Replay, as an lsm.Batch cannot be read.
type ethBatch struct {
	store   store
	batch   lsm.Batch
	size    int
	replays []func(ethdb.KeyValueWriter) error
}

func (b *ethBatch) Put(key, value []byte) error {
	b.batch.Set(b.store.family, key, value)
	return b.note(key, value, ethdb.KeyValueWriter.Put)
}

func (b *ethBatch) Delete(key []byte) error {
	b.batch.Delete(b.store.family, key)
	return b.note(key, nil, func(w ethdb.KeyValueWriter, key, _ []byte) error { return w.Delete(key) })
}

func (b *ethBatch) DeleteRange(start, end []byte) error {
	b.batch.DeleteRange(b.store.family, start, end)
	return b.note(start, end, func(w ethdb.KeyValueWriter, start, end []byte) error {
		return w.(ethdb.KeyValueRangeDeleter).DeleteRange(start, end)
	})
}

func (b *ethBatch) note(first, second []byte, replay func(w ethdb.KeyValueWriter, first, second []byte) error) error {
	first, second = bytes.Clone(first), bytes.Clone(second)
	b.size += len(first) + len(second)
	b.replays = append(b.replays, func(w ethdb.KeyValueWriter) error { return replay(w, first, second) })
	return nil
}

func (b *ethBatch) Replay(w ethdb.KeyValueWriter) error {
	for _, replay := range b.replays {
		if err := replay(w); err != nil {
			return err
		}
	}
	return nil
}

func (b *ethBatch) ValueSize() int { return b.size }
func (b *ethBatch) Write() error   { return b.store.db.Apply(&b.batch) }
func (b *ethBatch) Close()         { b.Reset() }

func (b *ethBatch) Reset() {
	b.batch.Reset()
	b.size, b.replays = 0, nil
}
