package engine

import (
	"encoding/binary"
	"fmt"

	"github.com/tidemark/tidemark/bench/internal/dataset"
	"github.com/tidemark/tidemark/cq"
)

// queueLayout keeps consume queues as RocketMQ does. Integers are big-endian, and 01 is a separator byte.
//
//	entry       topicLen u32, 01, topic, 01, queueID u32, 01, offset u64  ->  phyOffset, size, tagsCode, storeTime
//	max offset  ff, topicLen u32, 01, topic, 01, queueID u32, 01          ->  phyOffset, offset
//	checkpoint  ff                                                        ->  the end of the last message
type queueLayout struct {
	peer
	offsetRecords bool

	newest     map[cq.Queue]int // each queue's last record in the batch
	batch      pairBuffer
	pullBounds []byte
}

func newQueueLayout(db peer, offsetRecords bool) *queueLayout {
	return &queueLayout{peer: db, offsetRecords: offsetRecords, newest: map[cq.Queue]int{}}
}

var bigEndian = binary.BigEndian

func appendInt64(dst []byte, v int64) []byte { return bigEndian.AppendUint64(dst, uint64(v)) }

func (l *queueLayout) Append(records []cq.Record) error {
	b := &l.batch
	b.reset()
	for i := range records {
		e := &records[i].Entry
		key := b.keep(dataset.AppendEntryKey(b.bytes, records[i].Queue, e.Offset))
		b.add(key, b.keep(dataset.AppendEntryValue(b.bytes, e)))
	}
	if l.offsetRecords {
		l.addOffsetRecords(records)
	}
	last := records[len(records)-1].Entry
	key := b.keep(append(b.bytes, sidePrefix))
	b.add(key, b.keep(appendInt64(b.bytes, last.PhyOffset+int64(last.Size))))
	return l.Write(b.pairs)
}

func (l *queueLayout) addOffsetRecords(records []cq.Record) {
	clear(l.newest)
	for i := range records {
		l.newest[records[i].Queue] = i
	}
	b := &l.batch
	for q, i := range l.newest {
		key := b.keep(dataset.AppendQueueKey(append(b.bytes, sidePrefix), q))
		b.add(key, b.keep(appendInt64(appendInt64(b.bytes, records[i].Entry.PhyOffset), records[i].Entry.Offset)))
	}
}

// Pull is one bounded scan. It does not read the queue's offset record, which a broker keeps in memory.
func (l *queueLayout) Pull(dst []cq.Entry, q cq.Queue, offset int64, limit int) ([]cq.Entry, error) {
	l.pullBounds = dataset.AppendEntryKey(dataset.AppendEntryKey(l.pullBounds[:0], q, offset), q, offset+int64(limit))
	keyBytes := len(l.pullBounds) / 2
	err := l.Scan(l.pullBounds[:keyBytes], l.pullBounds[keyBytes:], limit, func(key, value []byte) error {
		if len(key) != keyBytes || len(value) != dataset.EntryValueBytes {
			return fmt.Errorf("%x = %x is not an entry of %v", key, value, q)
		}
		dst = append(dst, dataset.ParseEntry(key, value))
		return nil
	})
	return dst, err
}

func (l *queueLayout) Compact() error { return l.compact() }

func (l *queueLayout) Expire(minPhyOffset int64, cuts []Cut) error {
	return l.expire(minPhyOffset, deadRanges(make([]int64, len(cuts)), cuts))
}

// deadRanges returns the keys of each queue from its offset in first up to its cut.
func deadRanges(first []int64, cuts []Cut) []keyRange {
	var keys pairBuffer
	dead := make([]keyRange, 0, len(cuts))
	for i, cut := range cuts {
		if cut.FirstLive > first[i] {
			lower := keys.keep(dataset.AppendEntryKey(keys.bytes, cut.Queue, first[i]))
			dead = append(dead, keyRange{lower, keys.keep(dataset.AppendEntryKey(keys.bytes, cut.Queue, cut.FirstLive))})
		}
	}
	return dead
}

// slidingLayout deletes a queue's expired entries only once there are enough of them to be worth a range delete.
type slidingLayout struct {
	*queueLayout
	db        fullPeer
	hasFilter bool    // A compaction filter expires its entries, so it needs no cuts.
	first     []int64 // of each queue, the first offset that is not deleted
}

func (l *slidingLayout) Slide(minPhyOffset int64, findCuts func() []Cut) error {
	const leastEntriesPerDelete = 16
	if l.hasFilter {
		return l.db.forget(minPhyOffset, nil)
	}
	cuts := findCuts()
	if l.first == nil {
		l.first = make([]int64, len(cuts))
	}
	var expired int
	for i, cut := range cuts {
		expired += int(cut.FirstLive - l.first[i])
	}
	if expired < leastEntriesPerDelete*len(cuts) {
		return l.db.forget(minPhyOffset, nil)
	}
	dead := deadRanges(l.first, cuts)
	for i, cut := range cuts {
		l.first[i] = cut.FirstLive
	}
	return l.db.forget(minPhyOffset, dead)
}

// pairBuffer builds a batch of pairs in memory that is reused from one batch to the next.
type pairBuffer struct {
	bytes []byte
	pairs []Pair
}

func (b *pairBuffer) reset() { b.bytes, b.pairs = b.bytes[:0], b.pairs[:0] }

// keep takes the result of appending to b.bytes, and returns the part that is new.
func (b *pairBuffer) keep(grown []byte) []byte {
	added := grown[len(b.bytes):len(grown):len(grown)]
	b.bytes = grown
	return added
}

func (b *pairBuffer) add(key, value []byte) { b.pairs = append(b.pairs, Pair{key, value}) }
