package mq

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/lsm"
)

// docs/formats.md has the layout of the families. A message's address is what cq calls its physical offset: its
// segment, and then its place there in 32 bits.
const (
	bodiesFamily  = "mq.bodies"  // by segment, queue and offset
	batchesFamily = "mq.batches" // by address
	delayedFamily = "mq.delayed"
	groupsFamily  = "mq.groups"

	refundPrefix   = 0xff // in batchesFamily, after the batches: the bytes of deleted messages, by address
	waitingPrefix  = 'm'  // in delayedFamily: a message, by topic and serial number
	timerPrefix    = 't'  // its topic, by due time and serial number
	serialPrefix   = 'n'  // the next serial number
	positionPrefix = 'p'  // in groupsFamily: an offset, by group and queue
	deletionPrefix = 'd'  // a topic that was once deleted

	segmentShift = 32
	addressBytes = 8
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

func appendInt64(dst []byte, n int64) []byte { return binary.BigEndian.AppendUint64(dst, uint64(n)) }

func checkDone(d *base.Decoder, key []byte) error {
	if d.Done() {
		return nil
	}
	return base.Corruptf("malformed record of the message store under key %q", key)
}

func withPrefix(prefix []byte) base.Span {
	lower, upper := lsm.PrefixBounds(prefix)
	return base.Span{Lower: lower, Upper: upper}
}

func appendBodyKey(dst []byte, segment uint32, q Queue, offset int64) []byte {
	return appendInt64(appendQueue(binary.BigEndian.AppendUint32(dst, segment), q), offset)
}

func refundKey(address int64) []byte { return appendInt64([]byte{refundPrefix}, address) }

// stampAddress gives the address that a body begins with. A malformed one never expires.
func stampAddress(_, value []byte) (oldest, newest uint64) {
	if len(value) < addressBytes {
		return math.MaxUint64, math.MaxUint64
	}
	address := binary.BigEndian.Uint64(value)
	return address, address
}

// stampKey gives the address that the key of a batch or a refund ends with.
func stampKey(key, _ []byte) (oldest, newest uint64) {
	return stampAddress(nil, key[max(len(key)-addressBytes, 0):])
}

// DeliverAt is counted from the zero time, so that the usual case takes two bytes.
var zeroTimeSeconds = time.Time{}.Unix()

// appendContent appends what a message holds both while it is delayed and in its queue.
func appendContent(dst []byte, m *Message) []byte {
	dst = binary.AppendVarint(dst, m.DeliverAt.Unix()-zeroTimeSeconds)
	dst = binary.AppendUvarint(dst, uint64(m.DeliverAt.Nanosecond()))
	dst = append(binary.AppendUvarint(dst, uint64(len(m.Tag))), m.Tag...)
	return append(base.AppendBytes(dst, m.Key), m.Body...)
}

// readContent leaves Key and Body in the decoder's memory.
func readContent(d *base.Decoder, m *Message) {
	m.DeliverAt = time.Unix(d.Varint()+zeroTimeSeconds, int64(d.UvarintUpTo(uint64(time.Second-1))))
	if m.DeliverAt.IsZero() {
		m.DeliverAt = time.Time{} // With no time zone, as it was published.
	}
	if tag := d.Bytes(); string(tag) != m.Tag { // A reader makes a new string only when the tag changes.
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

// A batchRecord describes the messages that joined their queues in one commit. Retention reads these, and the refunds.
type batchRecord struct {
	address      int64 // of its first message
	time         time.Time
	size         int64
	earlierBytes int64 // the sizes of the batches before it, added up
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
	due = time.Unix(int64(d.Uint64()), int64(d.Uint32()))
	serial = int64(d.Uint64())
	return due, serial, checkDone(&d, key)
}

// namedKey returns the key of a topic or group under a prefix, or the start of its keys.
func namedKey(prefix byte, name string) []byte { return appendName([]byte{prefix}, name) }

func appendPositionKey(dst []byte, group string, q Queue) []byte {
	return appendQueue(appendName(append(dst, positionPrefix), group), q)
}

func parsePosition(key, value []byte) (Position, error) {
	k, d := base.Decoder{Rest: key[1:]}, base.Decoder{Rest: value}
	p := Position{Group: readName(&k), Next: int64(d.Uint64())}
	p.Queue = Queue{Topic: readName(&k), ID: int32(k.Uint32() ^ idSignBit)}
	d.Require(k.Done() && p.Next >= 0)
	return p, checkDone(&d, key)
}

// getCount reads a value that is one number, which cannot be negative. An absent one is 0.
func getCount(f *lsm.Family, key []byte) (int64, error) {
	value, err := f.Get(key)
	if err != nil {
		return 0, ignore(err, lsm.ErrNotFound)
	}
	return parseCount(key, value)
}

func parseCount(key, value []byte) (int64, error) {
	d := base.Decoder{Rest: value}
	n := int64(d.Uint64())
	d.Require(n >= 0)
	return n, checkDone(&d, key)
}
