package rocketmq

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/tidemark/tidemark/cq"
)

const (
	magicV1        = 0xDAA320A7
	magicV2        = 0xDAA320AB
	magicEndOfFile = 0xCBD43194

	flagTransaction = 0x0C
	flagPrepared    = 0x04
	flagRollback    = 0x0C
	flagBornIPv6    = 0x10
	flagStoreIPv6   = 0x20
	flagInnerBatch  = 0x80

	markerBytes     = 8  // size and magic
	ownOffsetAt     = 28 // where a record repeats its position
	headerBytes     = 88 // up to the body, with IPv4 hosts
	ipv6ExtraBytes  = 12
	minRecordBytes  = headerBytes + 3
	maxTrailerBytes = 2 * (2 + math.MaxUint16) // topic and properties

	recordCRCName  = "__CRC32#\x01"
	recordCRCBytes = len(recordCRCName) + 11
)

// A flaw says why no record can be read at some offset.
type flaw string

func (f flaw) Error() string { return string(f) }

func flawf(format string, args ...any) error { return flaw(fmt.Sprintf(format, args...)) }

const (
	errBlank    flaw = "there are zeros in place of a record"
	errFileEnds flaw = "the file ends without an end marker"
	errCutShort flaw = "the file ends inside a record"
	errNoFile   flaw = "the file is missing"
)

var errEndMarker = errors.New("end marker")

// A message is what indexing needs of a record. Its bytes hold until the file is next read.
type message struct {
	offset, queueOffset, storeTime int64
	size, queueID                  int32
	flags                          uint32
	topic, properties              []byte
}

func (m *message) end() int64 { return m.offset + int64(m.size) }

// read decodes and checks the record at offset. If there is none, it returns errEndMarker or a flaw.
func (f *logFile) read(offset int64, m *message) error {
	header, err := f.peek(offset, headerBytes+2*ipv6ExtraBytes)
	if err != nil {
		return err
	}
	if err := checkMarker(header, f.end-offset); err != nil {
		return err
	}
	topicLengthBytes := 1
	if binary.BigEndian.Uint32(header[4:]) == magicV2 {
		topicLengthBytes = 2
	}
	wantCRC := binary.BigEndian.Uint32(header[8:])
	bodyStart, bodyEnd, err := m.decodeHeader(header, offset)
	if err != nil {
		return err
	}
	if crc, err := f.checksum(bodyStart, bodyEnd); err != nil {
		return err
	} else if crc != wantCRC && bodyEnd > bodyStart {
		return flawf("the body's checksum is %08x, not %08x", crc, wantCRC)
	}
	return f.readTrailer(m, bodyEnd, topicLengthBytes)
}

// checkMarker checks the size and magic number of a record that has left bytes of room in its file.
func checkMarker(header []byte, left int64) error {
	if len(header) == 0 {
		return errFileEnds
	}
	if len(header) < markerBytes {
		if isBlank(header) {
			return errFileEnds
		}
		return errCutShort
	}
	size, magic := int64(int32(binary.BigEndian.Uint32(header))), binary.BigEndian.Uint32(header[4:])
	switch {
	case size == 0 && magic == 0:
		return errBlank
	case magic == magicEndOfFile && size == left:
		return errEndMarker
	case magic == magicEndOfFile:
		return flawf("the end marker counts %d bytes left, but the file has %d", size, left)
	case magic != magicV1 && magic != magicV2:
		return flawf("%08x is not the magic number of a record", magic)
	case size < minRecordBytes:
		return flawf("a record cannot be %d bytes long", size)
	case size > left || len(header) < minRecordBytes:
		return flawf("a record of %d bytes overruns the file, which has %d left", size, left)
	}
	return nil
}

func (m *message) decodeHeader(header []byte, offset int64) (bodyStart, bodyEnd int64, err error) {
	m.offset = offset
	m.size = int32(binary.BigEndian.Uint32(header))
	m.queueID = int32(binary.BigEndian.Uint32(header[12:]))
	m.queueOffset = int64(binary.BigEndian.Uint64(header[20:]))
	m.flags = binary.BigEndian.Uint32(header[36:])
	if own := int64(binary.BigEndian.Uint64(header[ownOffsetAt:])); own != offset {
		return 0, 0, flawf("the record belongs at physical offset %d", own)
	}
	if m.queueOffset < 0 || m.queueOffset == math.MaxInt64 {
		return 0, 0, flawf("%d is not a queue offset", m.queueOffset)
	}
	storeTimeAt, length := 56, headerBytes
	if m.flags&flagBornIPv6 != 0 {
		storeTimeAt, length = storeTimeAt+ipv6ExtraBytes, length+ipv6ExtraBytes
	}
	if m.flags&flagStoreIPv6 != 0 {
		length += ipv6ExtraBytes
	}
	if len(header) < length {
		return 0, 0, errCutShort
	}
	m.storeTime = int64(binary.BigEndian.Uint64(header[storeTimeAt:]))
	bodyStart = offset + int64(length)
	bodyEnd = bodyStart + int64(binary.BigEndian.Uint32(header[length-4:]))
	if trailerBytes := m.end() - bodyEnd; trailerBytes < 3 || trailerBytes > maxTrailerBytes {
		return 0, 0, m.lengthMismatch()
	}
	return bodyStart, bodyEnd, nil
}

func (m *message) lengthMismatch() error {
	return flawf("the record's parts do not add up to its %d bytes", m.size)
}

// readTrailer reads the topic and properties, which start at from.
func (f *logFile) readTrailer(m *message, from int64, topicLengthBytes int) error {
	length := int(m.end() - from)
	trailer, err := f.peek(from, length+markerBytes)
	if err != nil {
		return err
	}
	if len(trailer) < length {
		return errCutShort
	}
	if crcField := trailer[max(length-recordCRCBytes, 0):length]; f.recordCRC && isRecordCRC(crcField) {
		if err := f.checkRecordCRC(m, crcField); err != nil {
			return err
		}
		if trailer, err = f.peek(from, length+markerBytes); err != nil || len(trailer) < length {
			return errors.Join(err, errCutShort)
		}
	}
	if err := m.decodeTrailer(trailer[:length], topicLengthBytes); err != nil {
		return err
	}
	// No checksum need cover these bytes, so only their zeros show that they are still being written.
	last := m.topic[len(m.topic)-1]
	if len(m.properties) > 0 {
		last = m.properties[len(m.properties)-1]
	}
	if last == 0 && isBlank(trailer[length:]) {
		return flaw("the record ends in zeros")
	}
	return nil
}

func (m *message) decodeTrailer(trailer []byte, topicLengthBytes int) error {
	topicBytes := int(trailer[0])
	if topicLengthBytes == 2 {
		topicBytes = int(binary.BigEndian.Uint16(trailer))
	}
	trailer = trailer[topicLengthBytes:]
	if len(trailer) < topicBytes+2 || int(binary.BigEndian.Uint16(trailer[topicBytes:])) != len(trailer)-topicBytes-2 {
		return m.lengthMismatch()
	}
	if topicBytes == 0 || topicBytes > cq.MaxTopicBytes {
		return flawf("a topic cannot be %d bytes long", topicBytes)
	}
	m.topic, m.properties = trailer[:topicBytes], trailer[topicBytes+2:]
	return nil
}

func isRecordCRC(field []byte) bool {
	return len(field) == recordCRCBytes && string(field[:len(recordCRCName)]) == recordCRCName &&
		field[recordCRCBytes-1] == propertyEnd
}

// checkRecordCRC checks the optional last property: ten digits, least significant first, that
// cover all the record's earlier bytes. A message that was forwarded from another broker may carry
// that broker's, so this is checked only on request, as in the broker.
func (f *logFile) checkRecordCRC(m *message, field []byte) error {
	var want uint64
	for i := recordCRCBytes - 2; i >= len(recordCRCName); i-- {
		want = want*10 + uint64(field[i]-'0')
	}
	crc, err := f.checksum(m.offset, m.end()-int64(recordCRCBytes))
	if err == nil && uint64(crc) != want {
		return flawf("the record's checksum is %08x, not %08x", crc, want)
	}
	return err
}

func isBlank(data []byte) bool { return bytes.Count(data, []byte{0}) == len(data) }
