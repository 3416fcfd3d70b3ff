// Package logtest writes RocketMQ commit logs for tests. It shares no code with the reader, and
// remembers where it put each message.
package logtest

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"testing"

	"github.com/tidemark/tidemark/cq"
)

// System flags of a record.
const (
	Prepared   = 0x04
	Commit     = 0x08
	Rollback   = 0x0C
	BornIPv6   = 0x10
	StoreIPv6  = 0x20
	InnerBatch = 0x80
)

// A Message is one record. A topic of more than 127 bytes makes it version 2.
type Message struct {
	Topic      string
	Queue      int32
	Offset     int64
	Flags      uint32
	StoreTime  int64
	Body       []byte
	Properties string // see [Properties]
	RecordCRC  bool   // end the properties with the checksum of the whole record
}

// Properties encodes names and values, given in turn.
func Properties(namesAndValues ...string) (encoded string) {
	for i, text := range namesAndValues {
		encoded += text + string(rune(1+i%2))
	}
	return encoded
}

// Encode returns the record's bytes for a physical offset.
func (m Message) Encode(phyOffset int64) []byte {
	order := binary.BigEndian
	host := func(ipv6Flag uint32) []byte {
		if m.Flags&ipv6Flag != 0 {
			return []byte("sixteen byte hosport")
		}
		return []byte{127, 0, 0, 1, 0, 0, 42, 159}
	}
	magic, topicLength := uint32(0xDAA320A7), []byte{byte(len(m.Topic))}
	if len(m.Topic) > 127 {
		magic, topicLength = 0xDAA320AB, order.AppendUint16(nil, uint16(len(m.Topic)))
	}
	crcBytes := 0
	if m.RecordCRC {
		crcBytes = 20
	}
	b := order.AppendUint32(make([]byte, 4, 160+len(m.Body)+len(m.Properties)), magic)
	b = order.AppendUint32(b, crc32.ChecksumIEEE(m.Body)&0x7FFFFFFF)
	b = order.AppendUint32(order.AppendUint32(b, uint32(m.Queue)), 0)
	b = order.AppendUint64(order.AppendUint64(b, uint64(m.Offset)), uint64(phyOffset))
	b = order.AppendUint32(b, m.Flags)
	b = append(order.AppendUint64(b, uint64(m.StoreTime-1)), host(BornIPv6)...)
	b = append(order.AppendUint64(b, uint64(m.StoreTime)), host(StoreIPv6)...)
	b = order.AppendUint64(order.AppendUint32(b, 0), 0)
	b = append(order.AppendUint32(b, uint32(len(m.Body))), m.Body...)
	b = append(append(b, topicLength...), m.Topic...)
	b = append(order.AppendUint16(b, uint16(len(m.Properties)+crcBytes)), m.Properties...)
	order.PutUint32(b, uint32(len(b)+crcBytes))
	if m.RecordCRC {
		crc := crc32.ChecksumIEEE(b) & 0x7FFFFFFF
		b = append(b, "__CRC32#\x01"...)
		for range 10 {
			b, crc = append(b, byte('0'+crc%10)), crc/10
		}
		b = append(b, 2)
	}
	return b
}

// A Log is a commit log being written.
type Log struct {
	Dir       string
	FileBytes int64
	End       int64 // where the next record goes

	t testing.TB
}

// New starts an empty log in a temporary folder named commitlog.
func New(t testing.TB, fileBytes int64) *Log {
	l := &Log{Dir: filepath.Join(t.TempDir(), "commitlog"), FileBytes: fileBytes, t: t}
	l.check(os.Mkdir(l.Dir, 0o755))
	return l
}

// Append writes a message, and returns its own entry but for the tags code.
func (l *Log) Append(m Message) cq.Record {
	size := int64(len(m.Encode(0)))
	if left := l.FileBytes - l.End%l.FileBytes; size+8 > left {
		l.WriteAt(binary.BigEndian.AppendUint64(nil, uint64(left)<<32|0xCBD43194), l.End)
		l.End += left
	}
	l.WriteAt(m.Encode(l.End), l.End)
	entry := cq.Entry{Offset: m.Offset, PhyOffset: l.End, Size: int32(size), StoreTime: m.StoreTime}
	l.End += size
	return cq.Record{Queue: cq.Queue{Topic: m.Topic, ID: m.Queue}, Entry: entry}
}

// Fill appends the messages with offsets in [from, to) to a queue.
func (l *Log) Fill(topic string, queue int32, from, to int64) (records []cq.Record) {
	for offset := from; offset < to; offset++ {
		body := fmt.Appendf(nil, "message %d", offset)
		records = append(records, l.Append(Message{
			Topic: topic, Queue: queue, Offset: offset, StoreTime: 10 * (offset + 1), Body: body,
		}))
	}
	return records
}

// Path returns the name of the file that holds a physical offset.
func (l *Log) Path(phyOffset int64) string {
	return filepath.Join(l.Dir, fmt.Sprintf("%020d", phyOffset-phyOffset%l.FileBytes))
}

// WriteAt writes raw bytes, making their file at its full size if need be.
func (l *Log) WriteAt(data []byte, phyOffset int64) {
	file, err := os.OpenFile(l.Path(phyOffset), os.O_WRONLY|os.O_CREATE, 0o644)
	l.check(err)
	l.check(file.Truncate(l.FileBytes))
	_, err = file.WriteAt(data, phyOffset%l.FileBytes)
	l.check(err)
	l.check(file.Close())
}

// LoseTail zeroes the log from a physical offset on and deletes its later files, as a crash might.
func (l *Log) LoseTail(phyOffset int64) {
	for at := l.End; at/l.FileBytes > phyOffset/l.FileBytes; at -= l.FileBytes {
		l.check(os.Remove(l.Path(at)))
	}
	l.WriteAt(make([]byte, l.FileBytes-phyOffset%l.FileBytes), phyOffset)
	l.End = phyOffset
}

func (l *Log) check(err error) {
	if err != nil {
		l.t.Fatal(err)
	}
}
