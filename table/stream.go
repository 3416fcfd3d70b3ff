package table

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"io"
	"math"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/frames"
)

// An export stream is a magic number, two sections of frames, and then an export of the log:
//
//	sections = the opening | rows
//	rows     = (tagged key | value)..., each after its length, ascending
const (
	streamMagic    = "tidemkTB"
	logStreamMagic = "tidemkEX"

	maxOpeningBytes = 64 << 10 // more than the longest lineage takes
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

func readOpening(r *frames.Reader) (*opening, error) {
	data, err := r.Take(nil, maxOpeningBytes)
	if err != nil {
		return nil, err
	}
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
		return nil, base.Corruptf("the opening of the table's export stream is malformed")
	}
	return o, nil
}

// writeStream writes all that comes before the log's export.
func writeStream(to io.Writer, o *opening, rows entries) error {
	if _, err := io.WriteString(to, streamMagic); err != nil {
		return err
	}
	w := frames.NewWriter(to)
	_, err := w.Write(o.encode())
	if err := cmp.Or(err, w.EndSection()); err != nil {
		return err
	}
	var record []byte
	for row, err := range rows {
		if err == nil {
			record = base.AppendBytes(base.AppendBytes(record[:0], row.Key), row.Value)
			_, err = w.Write(record)
		}
		if err != nil {
			return err
		}
	}
	return w.EndSection()
}

// readRows gives the rows of an untrusted stream, whose opening has been read.
func readRows(r *frames.Reader) entries {
	return func(yield func(Row, error) bool) {
		var row Row
		var previous []byte
		var err error
		for r.NextSection(); r.More(); {
			previous = append(previous[:0], row.Key...)
			row.Key, err = r.Record(row.Key[:0], 1+maxKeyBytes)
			if err == nil {
				row.Value, err = r.Record(row.Value[:0], numberBytes+binlog.MaxRowBytes)
			}
			if err == nil && (bytes.Compare(row.Key, previous) <= 0 || !wellFormed(row.Key, row.Value)) {
				err = base.Corruptf("the table's export stream has a malformed row before offset %d", r.Offset())
			}
			if !yield(row, err) || err != nil {
				return
			}
		}
	}
}

// wellFormed reports whether a family of rows could hold an entry. key is not empty.
func wellFormed(key, value []byte) bool {
	switch key[0] {
	case keyedTag:
		return len(key) > 1
	case keylessTag:
		return len(key) == 1+numberBytes && len(value) >= numberBytes
	case indexTag, counterTag:
		return len(value) == numberBytes
	}
	return false
}
