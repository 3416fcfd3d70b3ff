package binlog

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"math"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/frames"
	"github.com/tidemark/tidemark/vfs"
)

// An export stream is a preamble and then sections, which package frames cuts into checked frames:
//
//	preamble = "tidemkEX" | version u32 | crc u32
//	sections = opening | vectors | one for each sstable, until the offered versions are complete
//	vectors  = for each: length uvarint | version, less the one before, uvarint | digest u64 | delete vector
//	sstable  = first u64 | last u64 | level u8 | flags u8 | the file
const (
	streamMagic   = "tidemkEX"
	streamVersion = 1

	maxOpeningBytes = 64 << 20
	maxVectorBytes  = binary.MaxVarintLen64 + 8 + 1 + MaxCommitRows // A gap takes no more bytes than it skips rows.
	tableHeadBytes  = 18

	flagOverlapping = 1
	flagExtends     = 2
)

// sink takes an export: its opening, then all delete vectors, then sstables in order of version. Both a
// stream's writer and a clone are sinks, so a clone from a local log needs no stream.
type sink interface {
	open(o *opening) error
	deleteVector(id commitID, vector deleteVector) error
	table(t *offer) error
}

// offer is one sstable of an export.
type offer struct {
	Range
	level       int
	overlapping bool
	extends     bool // it is of the same rowset as the sstable before

	writeTo func(io.Writer) error
	local   *piece // if it is the whole of a file that may be linked
	localFS vfs.FS
}

func preamble(version uint32) []byte {
	data := binary.BigEndian.AppendUint32([]byte(streamMagic), version)
	return binary.BigEndian.AppendUint32(data, crc32.Checksum(data, castagnoli))
}

// streamWriter is the sink that writes a stream. It leaves each section open until the next begins,
// so the caller ends the last.
type streamWriter struct {
	*frames.Writer
	to     io.Writer
	marked uint64 // the version of the last delete vector
}

func newStreamWriter(to io.Writer) *streamWriter {
	return &streamWriter{Writer: frames.NewWriter(to), to: to}
}

func (w *streamWriter) open(o *opening) error {
	if _, err := w.to.Write(preamble(streamVersion)); err != nil {
		return err
	}
	if _, err := w.Write(o.encode()); err != nil {
		return err
	}
	return w.EndSection()
}

func (w *streamWriter) deleteVector(id commitID, vector deleteVector) error {
	record := binary.BigEndian.AppendUint64(binary.AppendUvarint(nil, id.version-w.marked), uint64(id.digest))
	w.marked = id.version
	_, err := w.Write(base.AppendBytes(nil, vector.appendTo(record)))
	return err
}

func (w *streamWriter) table(t *offer) error {
	if err := w.EndSection(); err != nil {
		return err
	}
	var flags byte
	if t.overlapping {
		flags |= flagOverlapping
	}
	if t.extends {
		flags |= flagExtends
	}
	head := binary.BigEndian.AppendUint64(versionKey(t.First), t.Last)
	if _, err := w.Write(append(head, byte(min(t.level, math.MaxUint8)), flags)); err != nil {
		return err
	}
	return t.writeTo(w)
}

// readStream gives an untrusted stream to a sink. It checks all but what is inside the sstables.
func readStream(from io.Reader, to sink) error {
	r := frames.NewReader(from)
	o, err := readOpening(r)
	if err != nil {
		return err
	}
	if err := to.open(o); err != nil {
		return err
	}
	r.NextSection()
	if err := readVectors(r, to.deleteVector); err != nil {
		return err
	}
	for _, due := range o.offered {
		for due.First <= due.Last {
			r.NextSection()
			t, err := readOffer(r, due)
			if err != nil {
				return err
			}
			if err := to.table(t); err != nil {
				return err
			}
			due.First = t.Last + 1
		}
	}
	if n, _ := io.ReadFull(from, make([]byte, 1)); n > 0 {
		return base.Corruptf("bytes follow the end of the export stream, at offset %d", r.Offset())
	}
	return nil
}

func readOpening(r *frames.Reader) (*opening, error) {
	data, err := r.ReadRaw(len(preamble(streamVersion)))
	if err != nil {
		return nil, err
	}
	version := binary.BigEndian.Uint32(data[len(streamMagic):])
	if string(data) != string(preamble(version)) || version == 0 {
		return nil, base.Corruptf("not an export stream: it starts with %q", data)
	} else if version > streamVersion {
		return nil, base.NewerFormat("the export stream", version, streamVersion)
	}
	data, err = r.Take(nil, maxOpeningBytes+1)
	if err != nil {
		return nil, err
	} else if len(data) > maxOpeningBytes {
		return nil, base.Corruptf("the export stream's opening is over %d bytes", maxOpeningBytes)
	}
	return decodeOpening(data)
}

// readVectors visits a section of delete vectors.
func readVectors(r *frames.Reader, visit func(commitID, deleteVector) error) error {
	var record []byte
	var id commitID
	for r.More() {
		var err error
		record, err = r.Record(record[:0], maxVectorBytes)
		if err != nil {
			return err
		}
		d := base.Decoder{Rest: record}
		id = commitID{id.version + d.UvarintUpTo(maxVersion-id.version), digest(d.Uint64())}
		d.Require(id.version > 0)
		m, err := decodeDeleteVector(d.TakeRest())
		if err := cmp.Or(finishDecoding(&d, "delete vector in the export stream"), err); err != nil {
			return err
		}
		if err := visit(id, m); err != nil {
			return err
		}
	}
	return nil
}

// readOffer reads the head of an sstable, which must hold the first of the versions that are due.
func readOffer(r *frames.Reader, due Range) (*offer, error) {
	head, err := r.Take(nil, tableHeadBytes)
	if err != nil {
		return nil, err
	}
	d := base.Decoder{Rest: head}
	t := &offer{Range: Range{d.Uint64(), d.Uint64()}, level: int(d.Byte()), writeTo: r.CopyRest}
	flags := d.Byte()
	t.overlapping = flags&flagOverlapping != 0
	t.extends = flags&flagExtends != 0
	d.Require(t.First == due.First && t.First <= t.Last && t.Last <= due.Last && flags <= flagOverlapping|flagExtends)
	return t, finishDecoding(&d, fmt.Sprintf("table in the export stream, where versions %v are due", due))
}
