package cq

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/lsm"
)

// The first byte of a key in the meta family.
const (
	deletionPrefix = 'd'
	queuePrefix    = 'q'
	statePrefix    = 's'
)

const (
	idBytes   = 4
	idSignBit = 1 << 31
)

// appendChunkKey appends the key of a queue's index-th chunk.
func appendChunkKey(dst []byte, number, index int64) []byte {
	return appendOrdered(appendOrdered(dst, number), index)
}

// appendOrdered appends n in few bytes that sort as n does. Keys are a good part of what the WAL holds.
func appendOrdered(dst []byte, n int64) []byte {
	size := (bits.Len64(uint64(n)) + 7) / 8
	dst = binary.BigEndian.AppendUint64(append(dst, byte(size)), uint64(n)<<(64-8*size))
	return dst[:len(dst)-8+size]
}

func parseChunkKey(key []byte) (number, index int64, err error) {
	d := base.Decoder{Rest: key}
	number = readOrdered(&d, math.MaxInt64-1)
	index = readOrdered(&d, math.MaxInt64/chunkEntries)
	if !d.Done() {
		return 0, 0, fmt.Errorf("%w: malformed chunk key %x", lsm.ErrCorrupt, key)
	}
	return number, index, nil
}

// readOrdered undoes appendOrdered, for a number up to limit.
func readOrdered(d *base.Decoder, limit int64) (n int64) {
	digits := d.Take(int(d.Byte()))
	for _, digit := range digits {
		n = n<<8 | int64(digit)
	}
	d.Require(len(digits) == 0 || len(digits) <= 8 && digits[0] != 0)
	d.Require(0 <= n && n <= limit)
	return n
}

func appendTopicKey(dst []byte, prefix byte, topic string) []byte {
	return append(binary.BigEndian.AppendUint16(append(dst, prefix), uint16(len(topic))), topic...)
}

func appendQueueKey(dst []byte, prefix byte, q Queue) []byte {
	return binary.BigEndian.AppendUint32(appendTopicKey(dst, prefix, q.Topic), uint32(q.ID)^idSignBit)
}

func prefixRange(prefix byte) base.Span {
	return base.Span{Lower: []byte{prefix}, Upper: []byte{prefix + 1}}
}

// topicRange covers the records of a topic's queues.
func topicRange(topic string) base.Span {
	last := appendQueueKey(nil, queuePrefix, Queue{topic, math.MaxInt32})
	return base.Span{Lower: appendTopicKey(nil, queuePrefix, topic), Upper: base.Successor(last)}
}

// parseQueueKey shares the topic of previous if it is the same, so that a topic's queues hold one copy of it.
func parseQueueKey(key []byte, previous Queue) (Queue, error) {
	const lengthEnd = 3
	size := len(key) - lengthEnd - idBytes
	if size < 1 || size > MaxTopicBytes || int(binary.BigEndian.Uint16(key[1:])) != size {
		return Queue{}, fmt.Errorf("%w: malformed queue name %q", lsm.ErrCorrupt, key)
	}
	q := Queue{previous.Topic, int32(binary.BigEndian.Uint32(key[lengthEnd+size:]) ^ idSignBit)}
	if topic := key[lengthEnd : lengthEnd+size]; string(topic) != q.Topic {
		q.Topic = string(topic)
	}
	return q, nil
}
