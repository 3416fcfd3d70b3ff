package changestream

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/tidemark/tidemark/binlog"
)

// wal2json decodes format 2 of PostgreSQL's wal2json plug-in.
type wal2json struct {
	// Every line of a transaction repeats its time, which is parsed once.
	timestamp []byte
	time      time.Time
}

func (w *wal2json) decode(line []byte, e *event) error {
	s := scanner{text: line}
	var action, xid, timestamp []byte
	for name := range s.members() {
		switch string(name) {
		case `"action"`:
			action = s.name()
		case `"xid"`:
			xid = s.optional()
		case `"timestamp"`:
			timestamp = s.optionalName()
		case `"lsn"`:
			e.position = append(e.position[:0], s.optionalName()...)
		case `"schema"`:
			e.schema = s.optionalName()
		case `"table"`:
			e.table = s.name()
		case `"columns"`:
			e.hasAfter = s.peek() == '['
			e.after = readColumns(&s, e.after[:0], true)
		case `"identity"`:
			e.before = readColumns(&s, e.before[:0], true)
		case `"pk"`:
			e.key = readColumns(&s, e.key[:0], false)
			e.saysKey = true
		default:
			s.value()
		}
	}
	if err := s.finish(); err != nil {
		return describeBadJSON(line, err)
	}
	if xid != nil || timestamp != nil {
		e.transaction = append(append(append(e.transaction, 'x'), xid...), timestamp...)
	}
	if err := w.setTime(e, timestamp); err != nil {
		return err
	}
	return setAction(e, action)
}

func readColumns(s *scanner, im image, withValues bool) image {
	if s.null() {
		return im
	}
	for range s.elements() {
		var c column
		for field := range s.members() {
			switch string(field) {
			case `"name"`:
				c.name = s.name()
			case `"value"`:
				c.value = s.value()
			default:
				s.value()
			}
		}
		if s.err == nil && (c.name == nil || withValues && c.value == nil) {
			s.err = fmt.Errorf(`the column that ends at byte %d lacks its "name" or "value"`, s.pos)
			s.pos = len(s.text)
		}
		im = append(im, c)
	}
	return im
}

func setAction(e *event, action []byte) (err error) {
	switch string(action) {
	case `"B"`:
		e.kind = begin
		e.lsn, err = parseLSN(e.position)
		return err
	case `"C"`:
		e.kind = commit
		e.lsn, err = parseLSN(e.position)
		return err
	case `"M"`:
		return nil
	case `"I"`:
		e.op = binlog.Insert
	case `"U"`:
		e.op = binlog.Update
		e.after = e.after.withMissing(e.before, anyValue)
	case `"D"`:
		e.op = binlog.Delete
	case `"T"`:
		e.op = binlog.Truncate
	case "":
		return errors.New(`the line has no "action", but the stream began as wal2json`)
	default:
		return fmt.Errorf("unknown action %.40s", action)
	}
	e.kind = rowChange
	return e.checkRow(`"table"`, `"columns"`)
}

// parseLSN reads a log sequence number such as "0/192E590". None is 0.
func parseLSN(quoted []byte) (uint64, error) {
	if len(quoted) == 0 {
		return 0, nil
	}
	highText, lowText, _ := bytes.Cut(quoted[1:len(quoted)-1], []byte("/"))
	high, highErr := strconv.ParseUint(string(highText), 16, 32)
	low, lowErr := strconv.ParseUint(string(lowText), 16, 32)
	if highErr != nil || lowErr != nil {
		return 0, fmt.Errorf(`bad lsn %.40s: want the form "0/192E590"`, quoted)
	}
	return high<<32 | low, nil
}

func formatLSN(lsn uint64) string { return fmt.Sprintf("%X/%X", lsn>>32, uint32(lsn)) }

func (w *wal2json) setTime(e *event, timestamp []byte) error {
	if timestamp == nil {
		return nil
	}
	if !bytes.Equal(timestamp, w.timestamp) {
		parsed, err := parseTimestamp(string(timestamp[1 : len(timestamp)-1]))
		if err != nil {
			return err
		}
		w.timestamp, w.time = append(w.timestamp[:0], timestamp...), parsed
	}
	e.time = w.time
	e.millis = w.time.UnixMilli()
	return nil
}

func parseTimestamp(text string) (time.Time, error) {
	for _, layout := range [...]string{
		time.DateTime + "Z07", time.DateTime + "Z07:00", time.DateTime + "Z07:00:00", time.DateTime + "Z0700", time.RFC3339,
	} {
		if parsed, err := time.Parse(layout, text); err == nil {
			return parsed, nil
		}
	}
	return time.Time{}, fmt.Errorf(`bad timestamp %.60q: want the form "2026-01-31 08:00:00.123456+00"`, text)
}

func (*wal2json) namesEveryColumn() bool { return false }

const (
	actionPrefix = `{"action":"`
	beginPrefix  = actionPrefix + `B"`
)

// unglue cannot split a value, since the quotes inside a string are escaped.
func (*wal2json) unglue(line []byte) (first, rest []byte) {
	at := bytes.Index(line[1:], []byte(actionPrefix)) + 1
	if at == 0 {
		return line, nil
	}
	return line[:at], line[at:]
}

// brokenType matches the name of a type that has quotes of its own, which wal2json does not escape.
var brokenType = regexp.MustCompile(`"type":("[^"]*"[^,}\s]|[^"\s])`)

func describeBadJSON(line []byte, err error) error {
	if bytes.Count(line, []byte(actionPrefix)) == 1 && brokenType.Match(line) {
		return fmt.Errorf("%w: wal2json has spelled a type's quoted name as bad JSON; give it -o include-types=0", err)
	}
	return err
}
