// Package engine puts Tidemark and its peers behind one interface for each kind of store.
//
// A peer supplies a KV. Its Queues, Logs, Table and Messages are key layouts on top of that, the same for every peer,
// while Tidemark's are its packages cq, binlog, table and mq. Unless an engine says otherwise, a write has reached the
// operating system when it returns, and with Config.Sync the disk.
package engine

import (
	"errors"
	"math"
	"runtime/debug"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/cq"
)

// The names of the engines.
const (
	Tidemark     = "tidemark"
	RocksDB      = "rocksdb"
	Pebble       = "pebble"
	PebbleBlob   = "pebble-blob"   // keeps large values in blob files
	PebbleNoSync = "pebble-nosync" // loses its last writes when the process is killed
	PebbleLean   = "pebble-lean"   // that, for a consume queue with no offset records and a small memtable
	GoLevelDB    = "goleveldb"
	Badger       = "badger"
	JetStream    = "jetstream" // NATS's message store, with its server and client
)

// Names lists every engine, in the order of the tables.
var Names = []string{Tidemark, RocksDB, Pebble, PebbleBlob, PebbleNoSync, PebbleLean, GoLevelDB, Badger, JetStream}

// Config says which engine to open, where, and with how much memory.
type Config struct {
	Engine, Dir               string
	MemtableBytes, CacheBytes int64
	Sync                      bool
	WornWALBytes              int64 // how large to make the WAL files of an engine that reuses them, before it is handed over
	BeyondCache               bool  // most reads will miss the cache, which must also hold the indexes and filters
	ReadsOnly                 bool  // nothing will be written, so no room is needed for memtables
}

// Store is what every kind of store can do.
type Store interface {
	Settle() error // flushes, and waits until no background work is left
	Close() error
}

// Pair is a key and its value.
type Pair struct{ Key, Value []byte }

// Visitor receives pairs, which hold until it returns. An error ends the read.
type Visitor func(key, value []byte) error

// Unlimited is the limit of a scan whose blocks are not needed again. A peer that can keeps them out of its cache.
const Unlimited = math.MaxInt

// KV is a store of plain keys. Only Set, and Scan beside Write, are called concurrently.
type KV interface {
	Store
	Set(key, value []byte) error
	Write(pairs []Pair) error            // atomic
	Get(key []byte, visit Visitor) error // an absent key is an error
	Has(key []byte) (bool, error)        // by the engine's best way to look for a key that is likely absent
	// Scan opens an iterator and visits at most limit pairs of [lower, upper). A nil upper is unbounded.
	Scan(lower, upper []byte, limit int, visit Visitor) error
}

// Cut names the first offset of a queue that an expiry leaves.
type Cut struct {
	Queue     cq.Queue
	FirstLive int64
}

// ExpiredShareLeft is how much of a store may be left for the expiry of half its entries to count as done.
const ExpiredShareLeft = 0.65

// Queues is a store of consume queues. One goroutine may pull while another appends.
type Queues interface {
	Store
	Append(records []cq.Record) error
	Pull(dst []cq.Entry, q cq.Queue, offset int64, limit int) ([]cq.Entry, error)
	Compact() error
	// Expire removes the entries below minPhyOffset and returns when their space is free. The cuts say the same
	// thing queue by queue, which spares an engine with no compaction filter the search.
	Expire(minPhyOffset int64, cuts []Cut) error
}

// SlidingQueues is a store of consume queues that keeps only its newest entries.
type SlidingQueues interface {
	Queues
	// Slide lets the entries below minPhyOffset go, and leaves their space to the engine's background work. The cuts
	// are computed only for an engine that asks for them.
	Slide(minPhyOffset int64, cuts func() []Cut) error
}

// RowVisitor receives the rows of a log, which hold until it returns. An error ends the replay.
type RowVisitor func(version uint64, index uint32, key, after []byte) error

// Logs is a store of row binlogs, which are numbered from 0.
type Logs interface {
	Store
	Append(log int, version uint64, rows []binlog.Row) error
	Replay(log int, visit RowVisitor) error
}

// OpenKV opens a store of plain keys.
func OpenKV(c Config) (KV, error) {
	if c.Engine == Tidemark {
		return openTidemarkKV(c)
	}
	return openPeer(c, plainKeys)
}

// OpenQueues opens a store of consume queues.
func OpenQueues(c Config) (Queues, error) {
	if c.Engine == Tidemark {
		return openTidemarkQueues(c)
	}
	if c.Engine == PebbleLean {
		c.MemtableBytes /= 8
	}
	db, err := openPeer(c, queueKeys)
	return newQueueLayout(db, c.Engine != PebbleLean), err
}

// OpenSlidingQueues opens a store of consume queues on Tidemark, RocksDB or Pebble.
func OpenSlidingQueues(c Config) (SlidingQueues, error) {
	if c.Engine == Tidemark {
		return openTidemarkQueues(c)
	}
	db, err := openFullPeer(c, queueKeys)
	return &slidingLayout{queueLayout: newQueueLayout(db, true), db: db, hasFilter: c.Engine == RocksDB}, err
}

// OpenLogs opens a store with the given number of logs.
func OpenLogs(c Config, logs int) (Logs, error) {
	if c.Engine == Tidemark {
		return OpenTidemarkLogs(c, logs)
	}
	db, err := openPeer(c, logKeys)
	return &logLayout{peer: db}, err
}

// Version returns the version of an engine that is linked into this program, or "" if that is not known.
func Version(name string) string {
	if name == RocksDB {
		return rocksDBVersion()
	}
	const pebbleModule = "github.com/cockroachdb/pebble/v2"
	module := map[string]string{
		Pebble:       pebbleModule,
		PebbleBlob:   pebbleModule,
		PebbleNoSync: pebbleModule,
		PebbleLean:   pebbleModule,
		GoLevelDB:    "github.com/syndtr/goleveldb",
		Badger:       "github.com/dgraph-io/badger/v4",
		JetStream:    "github.com/nats-io/nats-server/v2",
	}[name]
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, dep := range info.Deps {
			if dep.Path == module {
				return dep.Version
			}
		}
	}
	return ""
}

// found turns the error of a look-up into its answer.
func found(err, notFound error) (bool, error) {
	if errors.Is(err, notFound) {
		return false, nil
	}
	return err == nil, err
}

// iterator is what the iterators of Tidemark, Pebble and goleveldb have in common.
type iterator interface {
	First() bool
	Next() bool
	Key() []byte
	Value() []byte
}

// walk visits at most limit pairs, and takes no step past the last.
func walk(it iterator, limit int, visit Visitor) error {
	for valid := it.First(); valid; valid = limit > 0 && it.Next() {
		if err := visit(it.Key(), it.Value()); err != nil {
			return err
		}
		limit--
	}
	return nil
}
