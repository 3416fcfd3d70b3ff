package engine

import (
	"context"
	"errors"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tidemark/tidemark/bench/internal/scenario"
)

type pebbleDB struct {
	*pebble.DB
	write *pebble.WriteOptions
}

func openPebble(c Config, shape keyShape) (peer, error) {
	opts := &pebble.Options{
		FormatMajorVersion:          pebble.FormatNewest,
		CacheSize:                   c.CacheBytes + 2*c.MemtableBytes, // Pebble charges its memtables to the cache.
		MemTableSize:                uint64(c.MemtableBytes),
		MemTableStopWritesThreshold: 4,
		L0StopWritesThreshold:       1000,
		LBaseMaxBytes:               4 * c.MemtableBytes,
		CompactionConcurrencyRange:  func() (lower, upper int) { return 1, 3 },
		FS:                          vfs.Default, // Naming it leaves out the disk health checks.
		MaxOpenFiles:                10_000,
		Logger:                      quietLogger{pebble.DefaultLogger},
	}
	if c.ReadsOnly {
		const emptyMemtableBytes = 256 << 10
		opts.CacheSize = c.CacheBytes + emptyMemtableBytes
	}
	shapePebble(opts, c, shape)
	write := pebble.Sync
	if c.Engine == PebbleNoSync || c.Engine == PebbleLean {
		write = pebble.NoSync
	} else if !c.Sync {
		opts.FS = unsyncedWALFS{vfs.Default}
	}
	db, err := pebble.Open(c.Dir, opts)
	return &pebbleDB{DB: db, write: write}, err
}

// shapePebble sets how sstables are laid out. The other levels inherit from the first.
func shapePebble(opts *pebble.Options, c Config, shape keyShape) {
	first := &opts.Levels[0]
	first.BlockSize = shape.blockBytes(c)
	first.IndexBlockSize = 256 << 10
	if c.BeyondCache {
		first.IndexBlockSize = first.BlockSize
	}
	switch {
	case shape.hasPointReads():
		first.FilterPolicy = bloom.FilterPolicy(bloomBitsPerKey)
	case shape == messageKeys:
		opts.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	default:
		opts.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionFastest })
	}
	if c.Engine == PebbleBlob {
		opts.Experimental.ValueSeparationPolicy = func() pebble.ValueSeparationPolicy {
			// A greater depth spares the rewriting of values, and a ratio of 1 their collection: none is ever deleted.
			return pebble.ValueSeparationPolicy{Enabled: true, MinimumSize: 512, MaxBlobReferenceDepth: 100, TargetGarbageRatio: 1}
		}
	}
}

func (p *pebbleDB) Settle() error {
	err := p.Flush()
	scenario.WaitUntil(func() bool {
		m := p.Metrics()
		return m.Compact.NumInProgress == 0 && m.Table.ObsoleteCount == 0
	})
	return err
}

func (p *pebbleDB) Set(key, value []byte) error { return p.DB.Set(key, value, p.write) }

func (p *pebbleDB) Write(pairs []Pair) error {
	batch := p.NewBatch()
	for _, pair := range pairs {
		if err := batch.Set(pair.Key, pair.Value, nil); err != nil {
			return err
		}
	}
	return errors.Join(batch.Commit(p.write), batch.Close())
}

func (p *pebbleDB) Get(key []byte, visit Visitor) error {
	value, closer, err := p.DB.Get(key)
	if err != nil {
		return err
	}
	return errors.Join(visit(key, value), closer.Close())
}

// Has seeks by prefix, because Pebble's Get leaves the Bloom filters of the last level unread.
func (p *pebbleDB) Has(key []byte) (bool, error) {
	it, err := p.NewIter(&pebble.IterOptions{UseL6Filters: true})
	if err != nil {
		return false, err
	}
	return it.SeekPrefixGE(key), it.Close()
}

// getEach seeks as Has does, on one iterator.
func (p *pebbleDB) getEach(keys [][]byte, visit Visitor) error {
	it, err := p.NewIter(&pebble.IterOptions{UseL6Filters: true})
	if err != nil {
		return err
	}
	for _, key := range keys {
		var value []byte
		if it.SeekPrefixGE(key) {
			value = it.Value()
		}
		if err := errors.Join(it.Error(), visit(key, value)); err != nil {
			return errors.Join(err, it.Close())
		}
	}
	return it.Close()
}

func (p *pebbleDB) Scan(lower, upper []byte, limit int, visit Visitor) error {
	it, err := p.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper})
	if err != nil {
		return err
	}
	return errors.Join(walk(it, limit, visit), it.Close())
}

func (p *pebbleDB) compact() error { return p.compactBelow([]byte{sidePrefix, 0xff}) }

func (p *pebbleDB) compactBelow(upper []byte) error {
	const parallelize = true
	return p.Compact(context.Background(), []byte{0}, upper, parallelize)
}

func (p *pebbleDB) expire(minPhyOffset int64, dead []keyRange) error {
	return errors.Join(p.forget(minPhyOffset, dead), p.compactBelow([]byte{1}))
}

func (p *pebbleDB) forget(_ int64, dead []keyRange) error {
	batch := p.NewBatch()
	for _, r := range dead {
		if err := batch.DeleteRange(r.lower, r.upper, nil); err != nil {
			return err
		}
	}
	return errors.Join(batch.Commit(p.write), batch.Close())
}

type quietLogger struct{ pebble.Logger }

func (quietLogger) Infof(string, ...any) {}

// unsyncedWALFS gives Pebble the durability of the other engines. Its NoSync leaves a write in the process, where
// kill -9 loses it; its Sync on this file system hands the write to the operating system and skips the fsync.
type unsyncedWALFS struct{ vfs.FS }

func (fs unsyncedWALFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.Create(name, category)
	return unsyncedIfWAL(name, file), err
}

func (fs unsyncedWALFS) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.ReuseForWrite(old, name, category)
	return unsyncedIfWAL(name, file), err
}

func unsyncedIfWAL(name string, file vfs.File) vfs.File {
	if file != nil && strings.HasSuffix(name, ".log") {
		return unsyncedFile{file}
	}
	return file
}

type unsyncedFile struct{ vfs.File }

func (unsyncedFile) Sync() error                { return nil }
func (unsyncedFile) SyncData() error            { return nil }
func (unsyncedFile) SyncTo(int64) (bool, error) { return false, nil }
