package engine

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
)

// keyShape tells a peer what it will store, so that it can be tuned for it. The RocksDB driver shares the values.
type keyShape int

const (
	plainKeys   keyShape = iota // point reads: small blocks and Bloom filters
	queueKeys                   // range reads: large blocks, no filters
	logKeys                     // likewise
	tableKeys                   // rows as plain keys, and after them large values that are compressed already
	messageKeys                 // range reads of values that do not compress
)

const bloomBitsPerKey = 10

// sidePrefix starts the keys that are kept beside the main data. RocksDB gives them a column family of their own.
const sidePrefix = 0xff

func (s keyShape) hasPointReads() bool { return s == plainKeys || s == tableKeys }

func (s keyShape) blockBytes(c Config) int {
	if s.hasPointReads() || c.BeyondCache {
		return 4 << 10
	}
	return 32 << 10
}

// keyRange is [lower, upper).
type keyRange struct{ lower, upper []byte }

// peer is another engine.
type peer interface {
	KV
	compact() error
	// expire removes the queue entries below minPhyOffset, which are the keys in dead, and compacts.
	expire(minPhyOffset int64, dead []keyRange) error
}

// fullPeer is RocksDB or Pebble, which have the calls that the workloads of long service need.
type fullPeer interface {
	peer
	// getEach visits each key in turn with its value, which is empty if the key is absent.
	getEach(keys [][]byte, visit Visitor) error
	// forget is expire without the compaction.
	forget(minPhyOffset int64, dead []keyRange) error
}

func openFullPeer(c Config, shape keyShape) (fullPeer, error) {
	db, err := openPeer(c, shape)
	if err != nil {
		return nil, err
	}
	full, ok := db.(fullPeer)
	if !ok {
		return nil, errors.Join(fmt.Errorf("%s takes no part in this workload", c.Engine), db.Close())
	}
	return full, nil
}

func openPeer(c Config, shape keyShape) (peer, error) {
	db, err := openEmptyPeer(c, shape)
	if err != nil || c.Engine != Pebble && c.Engine != RocksDB {
		return db, err
	}
	// A memtable that filled up would start another WAL file, and leave it short.
	if err := wearIn(db, min(c.WornWALBytes, c.MemtableBytes/8*7), db.Write); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// wearIn leaves an engine with old WAL files to write over, as it has once it has run for a while. Their fsync is
// cheaper than that of a file that grows. The one key it stores sorts above the logs and below the plain keys.
func wearIn(db Store, walBytes int64, write func([]Pair) error) error {
	const (
		flushes    = 7 // one to grow the memtable, and one for each of the six files that Pebble goes through
		valueBytes = 64 << 10
		batchPairs = 16
	)
	if walBytes == 0 {
		return nil
	}
	value := make([]byte, valueBytes)
	rand.Read(value) // An engine may compress what it writes to its WAL.
	batch := slices.Repeat([]Pair{{[]byte("!"), value}}, batchPairs)
	for range flushes {
		for left := walBytes; left > 0; left -= batchPairs * valueBytes {
			if err := write(batch); err != nil {
				return err
			}
		}
		if err := db.Settle(); err != nil {
			return err
		}
	}
	return nil
}

func openEmptyPeer(c Config, shape keyShape) (peer, error) {
	switch c.Engine {
	case RocksDB:
		return openRocksDB(c, shape)
	case Pebble, PebbleBlob, PebbleNoSync, PebbleLean:
		return openPebble(c, shape)
	case GoLevelDB:
		return openGoLevelDB(c, shape)
	case Badger:
		return openBadger(c, shape)
	}
	return nil, fmt.Errorf("unknown engine %q", c.Engine)
}

// eachKey scans the ranges, for the peers that have no range delete.
func eachKey(db KV, ranges []keyRange, visit func(key []byte) error) error {
	for _, r := range ranges {
		if err := db.Scan(r.lower, r.upper, Unlimited, func(key, _ []byte) error { return visit(key) }); err != nil {
			return err
		}
	}
	return nil
}
