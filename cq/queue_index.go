package cq

import (
	"hash/maphash"
	"slices"
)

// noPhyOffset is the last physical offset of a queue that never had an entry.
const noPhyOffset = -1

// goldenRatio spreads small integers over 64 bits.
const goldenRatio = 0x9E3779B97F4A7C15

// A head is where a queue begins. The mark moves without it, so it is exact only while firstPhy is at or above the
// mark, and otherwise a lower bound.
type head struct{ first, firstPhy int64 }

// A tail is where a queue ends. The queue has a live entry if and only if lastPhy is at or above the mark.
type tail struct{ next, lastPhy int64 }

// An extent says where a queue's entries are stored.
type extent struct {
	number int64
	head
	tail
}

func emptyExtent(number, next, lastPhy int64) extent {
	return extent{number, head{next, noPhyOffset}, tail{next, lastPhy}}
}

// A queue is the state of one queue in memory, and fits a cache line. Appends change it in place. Truncation and
// deletion put a new one in its place, so that a read in progress can tell that it has lost entries.
type queue struct {
	topic  string
	id     int32
	change uint32 // its index in plan.changes; left over from an earlier batch unless plan.has agrees
	extent
}

func newQueue(name Queue, stored extent) *queue {
	return &queue{topic: name.Topic, id: name.ID, extent: stored}
}

func (q *queue) name() Queue { return Queue{q.topic, q.id} }

// A queueIndex finds queues by name, by linear probing. It is smaller and faster than a map, which would hold each name a
// second time. Only remove moves a queue within its slots. The zero value is empty.
type queueIndex struct {
	slots []*queue
	tags  []uint8 // for each slot, some bits of its hash and never 0, or 0 if it is empty
	count int
}

var hashSeed = maphash.MakeSeed()

func hashName(name Queue) uint64 {
	hash := (maphash.String(hashSeed, name.Topic) + uint64(name.ID)) * goldenRatio
	return hash ^ hash>>32
}

func hashTag(hash uint64) uint8 { return uint8(hash>>56) | 1 }

// probe returns the slot that holds name, or else the empty one where it belongs.
func (x *queueIndex) probe(name Queue, hash uint64) uint64 {
	mask, tag := uint64(len(x.slots)-1), hashTag(hash)
	for i := hash & mask; ; i = (i + 1) & mask {
		if x.tags[i] == 0 || x.tags[i] == tag && x.slots[i].id == name.ID && x.slots[i].topic == name.Topic {
			return i
		}
	}
}

func (x *queueIndex) find(name Queue) *queue {
	if x.count == 0 {
		return nil
	}
	return x.slots[x.probe(name, hashName(name))]
}

// findAll appends the queue of each record, or nil. A look-up is a chain of cache misses, so it takes one link at a
// time for many records, which lets the processor overlap them.
func (x *queueIndex) findAll(dst []*queue, records []Record) []*queue {
	var hashes [64]uint64
	for group := range slices.Chunk(records, len(hashes)) {
		dst = append(dst, make([]*queue, len(group))...)
		found := dst[len(dst)-len(group):]
		if x.count == 0 {
			continue
		}
		for i := range group {
			hashes[i] = hashName(group[i].Queue)
		}
		for i := range group {
			found[i] = x.guess(hashes[i])
		}
		for i, q := range found {
			if q != nil && q.id != group[i].Queue.ID {
				found[i] = x.find(group[i].Queue)
			}
		}
		for i, q := range found {
			if q != nil && q.topic != group[i].Queue.Topic {
				found[i] = x.find(group[i].Queue)
			}
		}
	}
	return dst
}

// guess returns the first queue that may have this hash, without looking at it.
func (x *queueIndex) guess(hash uint64) *queue {
	mask, tag := uint64(len(x.slots)-1), hashTag(hash)
	for i := hash & mask; ; i = (i + 1) & mask {
		if x.tags[i] == tag || x.tags[i] == 0 {
			return x.slots[i]
		}
	}
}

// put adds q, or replaces the queue of its name. There must be room.
func (x *queueIndex) put(q *queue) {
	hash := hashName(q.name())
	i := x.probe(q.name(), hash)
	if x.tags[i] == 0 {
		x.count++
	}
	x.slots[i], x.tags[i] = q, hashTag(hash)
}

// remove takes out q, which must be there, and closes the gap.
func (x *queueIndex) remove(q *queue) {
	mask, gap := uint64(len(x.slots)-1), x.probe(q.name(), hashName(q.name()))
	for i := (gap + 1) & mask; x.tags[i] != 0; i = (i + 1) & mask {
		if home := hashName(x.slots[i].name()); (i-home)&mask >= (i-gap)&mask {
			x.slots[gap], x.tags[gap] = x.slots[i], x.tags[i]
			gap = i
		}
	}
	x.slots[gap], x.tags[gap] = nil, 0
	x.count--
}

// withRoom returns x, or a larger copy if it cannot take extra more queues. Readers can go on using x meanwhile.
func (x *queueIndex) withRoom(extra int) queueIndex {
	size := max(len(x.slots), 8)
	for x.count+extra > size/4*3 {
		size *= 2
	}
	if size == len(x.slots) {
		return *x
	}
	larger := queueIndex{slots: make([]*queue, size), tags: make([]uint8, size)}
	for _, q := range x.slots {
		if q != nil {
			larger.put(q)
		}
	}
	return larger
}

func (x *queueIndex) clear() {
	if x.count > 0 {
		clear(x.slots)
		clear(x.tags)
		x.count = 0
	}
}
