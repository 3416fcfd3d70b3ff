package table

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/internal/base"
)

// An export stream is a magic number, frames, and then an export of the log:
//
//	frames = the opening | any number with rows | an empty one
//	frame  = length u32 | payload | crc u32
//	rows   = (tagged key | value)..., each after its length, ascending
//
// crc is the CRC-32C of the payload, continued from the frame before.
const (
	streamMagic    = "tidemkTB"
	logStreamMagic = "tidemkEX"

	frameBytes    = 256 << 10 // a frame ends with the row that takes it past this
	maxFrameBytes = frameBytes + binlog.MaxRowBytes + 1<<10
)

// maxRequestBytes limits the request that [Table.Clone] gives to a [Source].
const maxRequestBytes = 1 << 20

// request is what a replica holds. The zero value asks for everything.
type request struct {
	version uint64
	have    []binlog.Range
}

func (r *request) encode() []byte {
	data := binary.AppendUvarint([]byte{recordFormat}, r.version)
	for _, held := range r.have {
		if len(data) > maxRequestBytes-2*binary.MaxVarintLen64 {
			break // The source then sends more than is needed.
		}
		data = binary.AppendUvarint(binary.AppendUvarint(data, held.First), held.Last)
	}
	return data
}

func decodeRequest(data []byte) (r request, err error) {
	if len(data) == 0 {
		return r, nil
	}
	d := base.Decoder{Rest: data}
	d.Require(len(data) <= maxRequestBytes && d.Byte() == recordFormat)
	r.version = d.UvarintUpTo(math.MaxUint64 - 1)
	for len(d.Rest) > 0 {
		r.have = append(r.have, binlog.Range{First: d.Uvarint(), Last: d.Uvarint()})
	}
	if d.Failed {
		return r, base.Invalid("the request for an export is malformed, or from a newer release")
	}
	return r, nil
}

// opening is what a receiver needs to decide how to take the rest of a stream.
type opening struct {
	state    state
	logStart uint64 // the log has every version from here to the rows'
	hasRows  bool
	rowBytes int64 // an estimate
	lineage  lineage
}

// bridges reports whether the log alone can bring a replica from a version up to the source's.
func (o *opening) bridges(version uint64) bool { return version+1 >= o.logStart }

func (o *opening) encode() []byte {
	data := append(o.state.appendTo(nil), flag(o.hasRows))
	data = binary.AppendUvarint(binary.AppendUvarint(data, o.logStart), uint64(o.rowBytes))
	return o.lineage.appendTo(data)
}

func decodeOpening(data []byte) (*opening, error) {
	if len(data) > 0 && data[0] > recordFormat {
		return nil, base.NewerFormat("the table's export stream", uint32(data[0]), recordFormat)
	}
	d := base.Decoder{Rest: data}
	o := &opening{state: decodeState(&d)}
	o.hasRows = d.UvarintUpTo(1) == 1
	o.logStart = d.UvarintUpTo(o.state.version + 1)
	o.rowBytes = int64(d.UvarintUpTo(math.MaxInt64 / 2))
	o.lineage = decodeLineage(&d)
	if d.Failed || o.logStart == 0 || o.state.phase != steady {
		return nil, corruptf("the opening of the table's export stream is malformed")
	}
	return o, nil
}

// writeStream writes all that comes before the log's export.
func writeStream(to io.Writer, o *opening, rows entries) error {
	const lengthBytes = 4
	var sum uint32
	frame := append(make([]byte, lengthBytes), o.encode()...)
	flush := func() error {
		binary.BigEndian.PutUint32(frame, uint32(len(frame)-lengthBytes))
		sum = base.Checksum(sum, frame[lengthBytes:])
		frame = binary.BigEndian.AppendUint32(frame, sum)
		_, err := to.Write(frame)
		frame = frame[:lengthBytes]
		return err
	}
	if _, err := io.WriteString(to, streamMagic); err != nil {
		return err
	}
	if err := flush(); err != nil {
		return err
	}
	for row, err := range rows {
		if err == nil && len(frame) >= frameBytes {
			err = flush()
		}
		if err != nil {
			return err
		}
		frame = base.AppendBytes(base.AppendBytes(frame, row.Key), row.Value)
	}
	if len(frame) > lengthBytes {
		if err := flush(); err != nil {
			return err
		}
	}
	return flush()
}

// streamReader reads an untrusted stream. It allocates only for bytes that have arrived.
type streamReader struct {
	from   io.Reader
	offset int64
	sum    uint32
	buffer bytes.Buffer
}

// take returns the next bytes, until the next call.
func (r *streamReader) take(size int64) ([]byte, error) {
	r.buffer.Reset()
	n, err := io.CopyN(&r.buffer, r.from, size)
	r.offset += n
	if errors.Is(err, io.EOF) {
		return nil, corruptf("the table's export stream is cut short at offset %d: %w", r.offset, io.ErrUnexpectedEOF)
	} else if err != nil {
		return nil, fmt.Errorf("reading the table's export stream at offset %d: %w", r.offset, err)
	}
	return r.buffer.Bytes(), nil
}

func (r *streamReader) frame() ([]byte, error) {
	start := r.offset
	data, err := r.take(4)
	if err != nil {
		return nil, err
	}
	length := int64(binary.BigEndian.Uint32(data))
	if length > maxFrameBytes {
		return nil, corruptf("the table's export stream has a frame of %d bytes at offset %d", length, start)
	}
	data, err = r.take(length + 4)
	if err != nil {
		return nil, err
	}
	r.sum = base.Checksum(r.sum, data[:length])
	if r.sum != binary.BigEndian.Uint32(data[length:]) {
		return nil, corruptf("the table's export stream fails its checksum at offset %d", start)
	}
	return data[:length], nil
}

// eachRow visits the rows, and calls endFrame with the size of each frame of them.
func (r *streamReader) eachRow(visit func(key, value []byte), endFrame func(bytes int) error) error {
	var last []byte
	for {
		data, err := r.frame()
		if err != nil || len(data) == 0 {
			return err
		}
		d := base.Decoder{Rest: data}
		previous := last
		for len(d.Rest) > 0 {
			key, value := d.Bytes(), d.Bytes()
			if d.Failed || bytes.Compare(key, previous) <= 0 || !wellFormed(key, value) {
				return corruptf("the table's export stream has a malformed row before offset %d", r.offset)
			}
			visit(key, value)
			previous = key
		}
		last = append(last[:0], previous...)
		if err := endFrame(len(data)); err != nil {
			return err
		}
	}
}

// wellFormed reports whether a family of rows could hold an entry. key is not empty.
func wellFormed(key, value []byte) bool {
	switch key[0] {
	case keyedTag:
		return len(key) > 1 && len(key) <= 1+maxKeyBytes
	case keylessTag:
		return len(key) == 1+numberBytes && len(value) >= numberBytes
	case indexTag, counterTag:
		return len(key) <= 1+maxKeyBytes && len(value) == numberBytes
	}
	return false
}
