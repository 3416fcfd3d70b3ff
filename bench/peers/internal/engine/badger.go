package engine

import (
	"bytes"
	"errors"
	"slices"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"

	"github.com/tidemark/tidemark/bench/internal/scenario"
)

type badgerDB struct{ *badger.DB }

func openBadger(c Config, shape keyShape) (peer, error) {
	db, err := badger.Open(badgerOptions(c, shape))
	return &badgerDB{db}, err
}

func badgerOptions(c Config, shape keyShape) badger.Options {
	opts := badger.DefaultOptions(c.Dir).
		WithMemTableSize(c.MemtableBytes).
		WithBlockCacheSize(c.CacheBytes).
		WithBlockSize(shape.blockBytes(c)).
		WithChecksumVerificationMode(options.OnBlockRead).
		WithSyncWrites(c.Sync).
		WithDetectConflicts(false).
		WithMetricsEnabled(false).
		WithLoggingLevel(badger.ERROR)
	if shape != plainKeys {
		opts = opts.WithBloomFalsePositive(0)
	}
	return opts
}

// Settle reopens the database, which is Badger's only way to flush.
func (b *badgerDB) Settle() error {
	if err := b.Close(); err != nil {
		return err
	}
	db, err := badger.Open(b.Opts())
	if err != nil {
		return err
	}
	b.DB = db
	scenario.WaitUntil(func() bool {
		return !slices.ContainsFunc(b.Levels(), func(l badger.LevelInfo) bool { return l.Score >= 1 && l.Adjusted >= 1 })
	})
	return nil
}

func (b *badgerDB) Set(key, value []byte) error { return b.Write([]Pair{{key, value}}) }

func (b *badgerDB) Write(pairs []Pair) error {
	return b.Update(func(txn *badger.Txn) error {
		for _, p := range pairs {
			if err := txn.Set(p.Key, p.Value); err != nil {
				return err
			}
		}
		return nil
	})
}

func (b *badgerDB) Get(key []byte, visit Visitor) error {
	return b.View(func(txn *badger.Txn) error {
		item, err := txn.Get(key)
		if err != nil {
			return err
		}
		return item.Value(func(value []byte) error { return visit(key, value) })
	})
}

func (b *badgerDB) Has(key []byte) (bool, error) {
	return found(b.Get(key, func(_, _ []byte) error { return nil }), badger.ErrKeyNotFound)
}

func (b *badgerDB) Scan(lower, upper []byte, limit int, visit Visitor) error {
	shared := 0 // The bounds' common prefix lets Badger skip tables.
	for shared < min(len(lower), len(upper)) && lower[shared] == upper[shared] {
		shared++
	}
	return b.View(func(txn *badger.Txn) error {
		it := txn.NewIterator(badger.IteratorOptions{Prefix: lower[:shared]}) // Prefetching only helps large values.
		defer it.Close()
		for it.Seek(lower); it.Valid(); it.Next() {
			item := it.Item()
			if upper != nil && bytes.Compare(item.Key(), upper) >= 0 {
				break
			}
			err := item.Value(func(value []byte) error { return visit(item.Key(), value) })
			if limit--; err != nil || limit == 0 {
				return err
			}
		}
		return nil
	})
}

func (b *badgerDB) compact() error {
	const workers = 2
	if err := b.Settle(); err != nil {
		return err
	}
	return b.Flatten(workers)
}

func (b *badgerDB) expire(_ int64, dead []keyRange) error {
	batch := b.NewWriteBatch()
	err := eachKey(b, dead, func(key []byte) error { return batch.Delete(bytes.Clone(key)) })
	return errors.Join(err, batch.Flush(), b.compact())
}
