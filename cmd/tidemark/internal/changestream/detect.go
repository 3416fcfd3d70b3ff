package changestream

import (
	"bytes"
	"errors"
	"unicode/utf8"
)

var errNotUTF8 = errors.New("the text is not UTF-8; convert the stream to UTF-8")

// detect tells the format from a line. It returns nil for a tombstone, which says nothing.
func detect(line []byte) (decoder, error) {
	s := scanner{text: line}
	if s.null() {
		return nil, s.finish()
	}
	if s.peek() != '{' {
		return nil, describeForeign(line)
	}
	fields := image(nil).readObject(&s)
	has := func(name string) bool { return fields.finder().find([]byte(name)) >= 0 }
	switch {
	case s.err == nil && bytes.HasPrefix(line[s.pos:], []byte("\r")):
		return nil, errors.New("the lines end with CR alone; convert them to LF")
	case has(`"action"`):
		return new(wal2json), nil
	case has(`"change"`), bytes.HasSuffix(line, []byte(`"change":[`)):
		return nil, errors.New("this is wal2json's format 1; set its option format-version to 2")
	case s.err == nil && (s.peek() == '{' || s.peek() == 'n'):
		return nil, errors.New("the line has two JSON values; write one event to a line, without its Kafka key")
	case s.finish() != nil:
		return nil, s.err
	case bytes.HasPrefix(fields.value(`"payload"`), []byte(`"`)):
		return nil, errors.New("the payload is a string; take it out, as `jq -r .payload` does")
	case has(`"op"`), has(`"payload"`), has(`"source"`), has(`"status"`), has(`"ts_ms"`), has(`"aggregate_type"`):
		return new(debezium), nil
	}
	return nil, errors.New(`neither wal2json (no "action") nor a Debezium change event (no "op" or "payload")`)
}

// describeOtherForm names the forms of Debezium's events that cannot be loaded, and is nil for any other line.
func describeOtherForm(line []byte) error {
	fields := image(nil).parse(line)
	if payload := fields.value(`"payload"`); payload != nil {
		fields = image(nil).parse(payload)
	}
	source := image(nil).parse(fields.value(`"source"`))
	switch {
	case fields.value(`"specversion"`) != nil:
		return errors.New("this is a CloudEvents envelope; set the connector's value.converter to JsonConverter")
	case fields.value(`"op"`) == nil:
	case source.value(`"collection"`) != nil, string(source.value(`"connector"`)) == `"mongodb"`:
		return errors.New("this is an event of Debezium's MongoDB connector, whose documents are not rows; " +
			"only the connectors of relational databases can be loaded")
	case image(nil).parse(fields.value(`"after"`)).isAvroUnion(), image(nil).parse(fields.value(`"before"`)).isAvroUnion():
		return errors.New("this is Avro's JSON encoding, as kafka-avro-console-consumer prints it, which wraps values in " +
			"their types; set the connector's value.converter to JsonConverter")
	}
	return nil
}

// isAvroUnion reports whether a row is wrapped in the name of its record type, such as shop.public.t.Value.
func (im image) isAvroUnion() bool {
	return len(im) == 1 && bytes.HasSuffix(im[0].name, []byte(`.Value"`)) && bytes.HasPrefix(im[0].value, []byte("{"))
}

// describeForeign says what a first line that is no JSON object is likely to be.
func describeForeign(line []byte) error {
	switch {
	case bytes.HasPrefix(line, []byte{0xff, 0xfe}), bytes.HasPrefix(line, []byte{0xfe, 0xff}):
		return errors.New("the stream is UTF-16; convert it to UTF-8")
	case bytes.HasPrefix(line, []byte{0x1f, 0x8b}):
		return errors.New("the stream is compressed with gzip; pipe it through gunzip")
	case !utf8.Valid(line):
		return errNotUTF8
	case bytes.HasPrefix(bytes.TrimSpace(line), []byte("[")):
		return errors.New("found a JSON array; write one event to a line, as `jq -c '.[]'` does")
	default:
		return errors.New("the line is no JSON object; write one event to a line, " +
			"with no heading, quotes or other columns (with psql, use -At and select data alone)")
	}
}
