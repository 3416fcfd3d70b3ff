package changestream

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/tidemark/tidemark/binlog"
)

// debezium decodes the values of Debezium's change events, bare or inside "schema" and "payload".
type debezium struct {
	// The last schema that was checked. It is most of a line, and the next line tends to repeat it.
	schema []byte
}

// debeziumFields holds what an event is made from.
type debeziumFields struct {
	op, status, markerID, eventCount, sentMillis []byte
	isNotice, isHeartbeat                        bool

	wholeSource                 bool // so that none of its fields is cut short
	connector, db, sourceMillis []byte
	// What may name the source transaction.
	txID, commitLSN, gtid, metadataID, file, pos []byte
}

func (d *debezium) decode(line []byte, e *event) error {
	s := scanner{text: line}
	f := debeziumFields{isHeartbeat: true}
	d.readEnvelope(&s, &f, e)
	if f.wholeSource {
		f.setTransaction(e)
	}
	if err := s.finish(); err != nil || f.op == nil || e.mayBeForeign() {
		if err := cmp.Or(describeOtherForm(line), err); err != nil {
			return err
		}
	}
	if f.op != nil && string(f.op) != `"c"` && string(f.op) != `"r"` {
		e.snapshot = false
	}
	if f.op == nil {
		return f.setMarker(e)
	}
	switch string(f.op) {
	case `"c"`:
		e.op = binlog.Insert
	case `"r"`:
		e.op = binlog.Insert
		e.snapshot = true
	case `"u"`:
		e.op = binlog.Update
	case `"d"`:
		e.op = binlog.Delete
	case `"t"`:
		e.op = binlog.Truncate
	case `"m"`:
		return nil
	default:
		return fmt.Errorf("unknown op %.40s", f.op)
	}
	if e.schema == nil {
		e.schema = f.db
	} else {
		e.database = f.db
	}
	e.padsWithNulls = f.connector == nil || string(f.connector) == `"postgresql"`
	e.kind = rowChange
	return errors.Join(f.setTime(e), e.checkRow(`"table" in its "source"`, `"after"`))
}

// mayBeForeign reports whether a line that could be read is worth a look by describeOtherForm.
func (e *event) mayBeForeign() bool {
	return e.table == nil || e.after.isAvroUnion() || e.before.isAvroUnion()
}

func (d *debezium) readEnvelope(s *scanner, f *debeziumFields, e *event) {
	if s.null() {
		return
	}
	for name := range s.members() {
		switch string(name) {
		case `"schema"`:
			d.skipSchema(s)
			continue
		case `"payload"`:
			d.readEnvelope(s, f, e)
			continue
		case `"ts_ms"`:
			f.sentMillis = s.optional()
			continue
		case `"before"`:
			e.before = readImage(s, e.before[:0])
		case `"after"`:
			e.hasAfter = s.peek() == '{'
			e.after = readImage(s, e.after[:0])
		case `"source"`:
			f.readSource(s, e)
		case `"transaction"`:
			f.readMetadata(s)
		case `"op"`:
			f.op = s.name()
		case `"status"`:
			f.status = s.value()
		case `"id"`:
			f.markerID = s.optional()
		case `"event_count"`:
			f.eventCount = s.value()
		case `"ddl"`, `"tableChanges"`, `"aggregate_type"`: // A schema change or a notification.
			f.isNotice = s.value() != nil
		default:
			s.value()
		}
		f.isHeartbeat = false
	}
}

func (d *debezium) skipSchema(s *scanner) {
	switch {
	case s.peek() != '{':
		s.value()
	case len(d.schema) > 0 && bytes.HasPrefix(s.text[s.pos:], d.schema):
		s.pos += len(d.schema)
	default:
		d.schema = append(d.schema[:0], s.value()...)
	}
}

func readImage(s *scanner, im image) image {
	if s.null() {
		return im
	}
	return im.readObject(s)
}

func (f *debeziumFields) readSource(s *scanner, e *event) {
	for name := range s.members() {
		switch string(name) {
		case `"schema"`:
			e.schema = s.optionalName()
		case `"table"`:
			e.table = s.optionalName()
		case `"db"`:
			f.db = s.optionalName()
		case `"ts_ms"`:
			f.sourceMillis = s.optional()
			e.addPosition(f.sourceMillis)
		case `"snapshot"`:
			e.stage = parseStage(s.optional())
			e.snapshot = e.stage != noStage // Old versions send a snapshot's rows as creates.
		case `"connector"`:
			f.connector = s.optional()
		case `"name"`:
			e.server = s.optional()
		case `"txId"`:
			f.txID = s.optional()
		case `"commit_lsn"`:
			f.commitLSN = s.optional()
		case `"gtid"`:
			f.gtid = s.optional()
		case `"file"`:
			f.file = s.optional()
		case `"pos"`:
			f.pos = s.optional()
			e.addPosition(f.pos)
		case `"row"`, `"event_serial_no"`:
			number := s.optional()
			e.addPosition(number)
			e.numbered = number != nil
			e.located = e.located || e.numbered
		case `"lsn"`, `"change_lsn"`, `"scn"`:
			e.logPosition = s.optional()
			e.addPosition(e.logPosition)
			e.located = e.located || e.logPosition != nil && string(name) != `"scn"` // Many changes share an SCN.
		default:
			s.value()
		}
	}
	f.wholeSource = s.err == nil
}

func (f *debeziumFields) readMetadata(s *scanner) {
	if s.null() {
		return
	}
	for name := range s.members() {
		if value := s.optional(); string(name) == `"id"` {
			f.metadataID = value
		}
	}
}

// setTransaction takes the best name that the connector gives. The metadata's id comes late because
// PostgreSQL's changes with every row.
func (f *debeziumFields) setTransaction(e *event) {
	for kind, id := range [...][]byte{f.txID, f.commitLSN, f.gtid, f.metadataID} {
		if id != nil && string(id) != `""` {
			e.transaction = append(append(e.transaction, '0'+byte(kind)), id...)
			return
		}
	}
	if f.pos != nil {
		e.transaction = append(append(append(e.transaction, 'p'), f.file...), f.pos...)
	}
}

// setMarker takes an event that changes no row.
func (f *debeziumFields) setMarker(e *event) error {
	switch {
	case string(f.status) == `"END"`:
		e.kind = endMarker
		e.markerID = f.markerID
		e.eventCount, _ = strconv.Atoi(string(f.eventCount)) // With no count it ends nothing.
	case string(f.status) == `"BEGIN"`, f.isNotice, f.isHeartbeat:
	default:
		return errors.New(`the line has no "op", but the stream began as Debezium's change events`)
	}
	return nil
}

// ends reports whether an end marker is that of the open transaction. PostgreSQL's markers have a
// position after the transaction's id.
func (e *event) ends(open *transaction) bool {
	if open.line == 0 || e.eventCount != open.events {
		return false
	}
	rest, named := bytes.CutPrefix(bytes.Trim(e.markerID, `"`), bytes.Trim(open.id[1:], `"`))
	return named && (len(rest) == 0 || rest[0] == ':')
}

// setTime prefers the source's time, which is 0 in some snapshots.
func (f *debeziumFields) setTime(e *event) error {
	for i, text := range [...][]byte{f.sourceMillis, f.sentMillis} {
		if text == nil || string(text) == "0" {
			continue
		}
		millis, err := strconv.ParseInt(string(text), 10, 64)
		if err != nil {
			return fmt.Errorf("bad ts_ms %.40s: want Unix milliseconds", text)
		}
		e.time = time.UnixMilli(millis)
		if i == 0 {
			e.millis = millis
		}
		break
	}
	return nil
}

func (*debezium) namesEveryColumn() bool { return true }

func (*debezium) unglue(line []byte) (first, rest []byte) { return line, nil }
