package mq

import (
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/lsm"
)

// The families, and what they hold. Fixed-width integers are big-endian. A name is a u16 length and its bytes, and a
// queue is its topic's name and its ID as a u32 with the sign bit flipped.
//
//	mq.bodies    segment u32, queue, offset u64    address u64, time i64, content
//	             segment u32, u16 0, address u64   address u64, time i64, size varint, earlier bytes varint
//	mq.delayed   'm', topic's name, serial u64     queue ID varint, content
//	             't', due time, serial u64         topic
//	             'n'                               next serial u64
//	mq.groups    'p', group's name, queue          next offset u64
//	             'd', topic's name                 nothing: the topic was once deleted
//
//	content:     DeliverAt seconds varint, nanoseconds uvarint, tag and key after uvarint lengths, body
//
// A message's address is what cq calls its physical offset: its segment, and then its place there in 32 bits.
const (
	familyPrefix  = "mq."
	bodiesFamily  = familyPrefix + "bodies"
	delayedFamily = familyPrefix + "delayed"
	groupsFamily  = familyPrefix + "groups"

	waitingPrefix  = 'm'
	timerPrefix    = 't'
	serialPrefix   = 'n'
	positionPrefix = 'p'
	deletionPrefix = 'd'

	segmentShift = 32
	idSignBit    = 1 << 31
)

func segmentOf(address int64) uint32 { return uint32(address >> segmentShift) }

func segmentStart(segment uint32) int64 { return int64(segment) << segmentShift }

func appendName(dst []byte, name string) []byte {
	return append(binary.BigEndian.AppendUint16(dst, uint16(len(name))), name...)
}

func readName(d *base.Decoder) string {
	high, low := d.Byte(), d.Byte()
	return string(d.Take(int(high)<<8 | int(low)))
}

func appendQueue(dst []byte, q Queue) []byte {
	return binary.BigEndian.AppendUint32(appendName(dst, q.Topic), uint32(q.ID)^idSignBit)
}

func readQueue(d *base.Decoder) Queue {
	return Queue{Topic: readName(d), ID: int32(readUint32(d) ^ idSignBit)}
}

func readUint32(d *base.Decoder) uint32 {
	if data := d.Take(4); data != nil {
		return binary.BigEndian.Uint32(data)
	}
	return 0
}

func appendInt64(dst []byte, n int64) []byte { return binary.BigEndian.AppendUint64(dst, uint64(n)) }

// parseCount reads a value that is one number, which cannot be negative.
func parseCount(key, value []byte) (int64, error) {
	d := base.Decoder{Rest: value}
	n := int64(d.Uint64())
	d.Require(n >= 0)
	return n, checkDone(&d, key)
}

func checkDone(d *base.Decoder, key []byte) error {
	if d.Done() {
		return nil
	}
	return fmt.Errorf("%w: malformed record of the message store under key %q", lsm.ErrCorrupt, key)
}

// withPrefix returns the keys that begin with prefix, which must have a byte below 0xff.
func withPrefix(prefix []byte) base.Span {
	last := len(prefix) - 1
	for prefix[last] == 0xff {
		last--
	}
	return base.Span{Lower: prefix, Upper: append(prefix[:last:last], prefix[last]+1)}
}

func appendBodyKey(dst []byte, segment uint32, q Queue, offset int64) []byte {
	return appendInt64(appendQueue(binary.BigEndian.AppendUint32(dst, segment), q), offset)
}

// topicBodies covers a topic's messages in one segment. The empty topic has the segment's batch records.
func topicBodies(segment uint32, topic string) base.Span {
	return withPrefix(appendName(binary.BigEndian.AppendUint32(nil, segment), topic))
}

// stampBody gives the engine the address that every value in mq.bodies begins with. A malformed one never expires.
func stampBody(_, value []byte) (oldest, newest uint64) {
	if len(value) < 8 {
		return math.MaxUint64, math.MaxUint64
	}
	address := binary.BigEndian.Uint64(value)
	return address, address
}

func appendBody(dst []byte, address int64, now time.Time, m *Message) []byte {
	return appendContent(appendInt64(appendInt64(dst, address), now.UnixNano()), m)
}

// readBody sets all of m but its queue and offset. Key and Body share the decoder's memory.
func readBody(d *base.Decoder, m *Message) {
	d.Uint64()
	m.Time = time.Unix(0, int64(d.Uint64()))
	readContent(d, m)
}

func appendContent(dst []byte, m *Message) []byte {
	var seconds int64
	if !m.DeliverAt.IsZero() {
		seconds = m.DeliverAt.Unix() - zeroTimeSeconds
	}
	dst = binary.AppendUvarint(binary.AppendVarint(dst, seconds), uint64(m.DeliverAt.Nanosecond()))
	dst = append(binary.AppendUvarint(dst, uint64(len(m.Tag))), m.Tag...)
	return append(base.AppendBytes(dst, m.Key), m.Body...)
}

// DeliverAt is counted from the zero time, so that the usual case takes two bytes.
var zeroTimeSeconds = time.Time{}.Unix()

func readContent(d *base.Decoder, m *Message) {
	seconds, nanoseconds := d.Varint(), int64(d.UvarintUpTo(uint64(time.Second-1)))
	m.DeliverAt = time.Time{}
	if seconds != 0 || nanoseconds != 0 {
		m.DeliverAt = time.Unix(seconds+zeroTimeSeconds, nanoseconds)
	}
	if tag := d.Bytes(); string(tag) != m.Tag { // A reader so makes a string only when the tag changes.
		m.Tag = string(tag)
	}
	m.Key = nilIfEmpty(d.Bytes())
	m.Body = nilIfEmpty(d.TakeRest())
}

func nilIfEmpty(data []byte) []byte {
	if len(data) == 0 {
		return nil
	}
	return data
}

// A batchRecord describes the messages that joined their queues in one commit. Retention reads these and nothing else.
type batchRecord struct {
	address      int64 // of its first message
	time         time.Time
	size         int64
	earlierBytes int64 // the sizes of the batches before it, added up
}

func (b batchRecord) end() int64 { return b.address + b.size }

func appendBatchKey(dst []byte, address int64) []byte {
	return appendInt64(appendName(binary.BigEndian.AppendUint32(dst, segmentOf(address)), ""), address)
}

func (b batchRecord) appendTo(dst []byte) []byte {
	dst = appendInt64(appendInt64(dst, b.address), b.time.UnixNano())
	return binary.AppendVarint(binary.AppendVarint(dst, b.size), b.earlierBytes)
}

func parseBatchRecord(key, value []byte) (batchRecord, error) {
	d := base.Decoder{Rest: value}
	b := batchRecord{address: int64(d.Uint64()), time: time.Unix(0, int64(d.Uint64())), size: d.Varint(), earlierBytes: d.Varint()}
	d.Require(b.address >= 0 && b.size > 0 && b.size <= MaxBatchBytes && b.earlierBytes >= 0)
	return b, checkDone(&d, key)
}

func appendWaitingKey(dst []byte, topic string, serial int64) []byte {
	return appendInt64(appendName(append(dst, waitingPrefix), topic), serial)
}

func appendWaiting(dst []byte, m *Message) []byte {
	return appendContent(binary.AppendVarint(dst, int64(m.Queue.ID)), m)
}

func parseWaiting(key, value []byte) (m Message, serial int64, err error) {
	k := base.Decoder{Rest: key[1:]}
	m.Queue.Topic = readName(&k)
	serial = int64(k.Uint64())
	d := base.Decoder{Rest: value}
	m.Queue.ID = int32(d.Varint())
	readContent(&d, &m)
	d.Require(k.Done() && m.check() == nil)
	return m, serial, checkDone(&d, key)
}

// appendTimerKey sorts by due time, which is after 1970, and then in the order of publishing.
func appendTimerKey(dst []byte, due time.Time, serial int64) []byte {
	dst = appendInt64(append(dst, timerPrefix), due.Unix())
	return appendInt64(binary.BigEndian.AppendUint32(dst, uint32(due.Nanosecond())), serial)
}

func parseTimerKey(key []byte) (due time.Time, serial int64, err error) {
	d := base.Decoder{Rest: key[1:]}
	due = time.Unix(int64(d.Uint64()), int64(readUint32(&d)))
	serial = int64(d.Uint64())
	return due, serial, checkDone(&d, key)
}

func appendGroupKey(dst []byte, group string) []byte {
	return appendName(append(dst, positionPrefix), group)
}

func appendPositionKey(dst []byte, group string, q Queue) []byte {
	return appendQueue(appendGroupKey(dst, group), q)
}

func parsePosition(key, value []byte) (Position, error) {
	d := base.Decoder{Rest: key[1:]}
	p := Position{Group: readName(&d), Queue: readQueue(&d)}
	if err := checkDone(&d, key); err != nil {
		return Position{}, err
	}
	var err error
	p.Next, err = parseCount(key, value)
	return p, err
}

func deletionKey(topic string) []byte { return appendName([]byte{deletionPrefix}, topic) }
