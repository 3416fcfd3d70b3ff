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
	has := func(name string) bool { return fields.find([]byte(name), 0) >= 0 }
	switch payload := fields.find([]byte(`"payload"`), 0); {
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
	case payload >= 0 && fields[payload].value[0] == '"':
		return nil, errors.New("the payload is a string; take it out, as `jq -r .payload` does")
	case has(`"op"`), payload >= 0, has(`"source"`), has(`"status"`), has(`"ts_ms"`):
		return new(debezium), nil
	}
	return nil, errors.New(`neither wal2json (no "action") nor a Debezium change event (no "op" or "payload")`)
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
