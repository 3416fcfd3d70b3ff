package engine

import (
	"errors"
	"time"

	"github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/filter"
	"github.com/syndtr/goleveldb/leveldb/opt"
	"github.com/syndtr/goleveldb/leveldb/util"
)

type goLevelDB struct {
	*leveldb.DB
	write *opt.WriteOptions
	batch leveldb.Batch
}

func openGoLevelDB(c Config, shape keyShape) (peer, error) {
	opts := &opt.Options{
		WriteBuffer:            int(c.MemtableBytes),
		BlockCacheCapacity:     int(c.CacheBytes),
		BlockSize:              shape.blockBytes(c),
		CompactionTableSize:    16 << 20,
		OpenFilesCacheCapacity: 10_000,
	}
	if shape == plainKeys {
		opts.Filter = filter.NewBloomFilter(bloomBitsPerKey)
	}
	db, err := leveldb.OpenFile(c.Dir, opts)
	return &goLevelDB{DB: db, write: &opt.WriteOptions{Sync: c.Sync}}, err
}

// Settle works around two missing calls: opening a transaction flushes, and a pause in writing means idle.
func (g *goLevelDB) Settle() error {
	transaction, err := g.OpenTransaction()
	if err != nil {
		return err
	}
	transaction.Discard()
	var stats leveldb.DBStats
	for written := uint64(0); ; written = stats.IOWrite {
		if err := g.Stats(&stats); err != nil || stats.IOWrite == written {
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func (g *goLevelDB) Set(key, value []byte) error { return g.Put(key, value, g.write) }

func (g *goLevelDB) Write(pairs []Pair) error {
	for _, p := range pairs {
		g.batch.Put(p.Key, p.Value)
	}
	return g.commit()
}

func (g *goLevelDB) commit() error {
	defer g.batch.Reset()
	return g.DB.Write(&g.batch, g.write)
}

func (g *goLevelDB) Get(key []byte, visit Visitor) error {
	value, err := g.DB.Get(key, nil)
	if err != nil {
		return err
	}
	return visit(key, value)
}

func (g *goLevelDB) Has(key []byte) (bool, error) { return g.DB.Has(key, nil) }

func (g *goLevelDB) Scan(lower, upper []byte, limit int, visit Visitor) error {
	var read *opt.ReadOptions
	if limit == Unlimited {
		read = &opt.ReadOptions{DontFillCache: true}
	}
	it := g.NewIterator(&util.Range{Start: lower, Limit: upper}, read)
	defer it.Release()
	return errors.Join(walk(it, limit, visit), it.Error())
}

func (g *goLevelDB) compact() error { return g.CompactRange(util.Range{}) }

func (g *goLevelDB) expire(_ int64, dead []keyRange) error {
	err := eachKey(g, dead, func(key []byte) error {
		if g.batch.Delete(key); g.batch.Len() < 1000 {
			return nil
		}
		return g.commit()
	})
	return errors.Join(err, g.commit(), g.compact())
}
