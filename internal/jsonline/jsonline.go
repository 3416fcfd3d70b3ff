// Package jsonline spells stored bytes as members of a JSON line, the same for the command and for HTTP.
// It writes by hand what encoding/json would write several times slower.
package jsonline

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strconv"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// TimeLayout is how a time in UTC is spelled.
const TimeLayout = "2006-01-02T15:04:05.000Z07:00"

// IsObject reports whether stored is a JSON object that can stand in a line as it is.
func IsObject(stored []byte) bool {
	return bytes.HasPrefix(bytes.TrimLeft(stored, " \t"), []byte("{")) && json.Valid(stored) && utf8.Valid(stored) &&
		bytes.IndexByte(stored, '\n') < 0 && bytes.IndexByte(stored, '\r') < 0
}

// An Encoder appends to lines. It is not safe for concurrent use.
type Encoder struct {
	// IsObject is the function of that name, or a faster one that gives the same answers.
	IsObject func(stored []byte) bool

	lastTime time.Time
	timeText []byte
}

// A Change is one row of a log.
type Change struct {
	Version            uint64
	Index              uint32
	Time               time.Time
	Op                 string
	Key, Before, After []byte
}

// AppendChange appends a whole line.
func (e *Encoder) AppendChange(line []byte, change Change) []byte {
	line = strconv.AppendUint(append(line, `{"version":`...), change.Version, 10)
	line = strconv.AppendUint(append(line, `,"index":`...), uint64(change.Index), 10)
	line = e.AppendTime(append(line, `,"time":"`...), change.Time)
	line = append(append(line, `","op":"`...), change.Op...)
	line = e.AppendMember(append(line, `",`...), "key", change.Key)
	line = e.AppendMember(append(line, ','), "before", change.Before)
	line = e.AppendMember(append(line, ','), "after", change.After)
	return append(line, "}\n"...)
}

// AppendTime appends t without quotes. It spells a time only once for all the rows of a commit.
func (e *Encoder) AppendTime(line []byte, t time.Time) []byte {
	if e.timeText == nil || !t.Equal(e.lastTime) {
		e.lastTime = t
		e.timeText = t.UTC().AppendFormat(e.timeText[:0], TimeLayout)
	}
	return append(line, e.timeText...)
}

// AppendMember appends a member for stored bytes: an object as it is, and other bytes as [AppendText] does.
func (e *Encoder) AppendMember(line []byte, name string, stored []byte) []byte {
	switch {
	case stored == nil:
		return append(appendName(line, name), `":null`...)
	case e.IsObject(stored):
		return append(append(appendName(line, name), `":`...), AsSpelled(stored)...)
	}
	return AppendText(line, name, stored)
}

// AppendText appends a member with a string or, for bytes that are not UTF-8, one called name_base64.
func AppendText(line []byte, name string, stored []byte) []byte {
	line = appendName(line, name)
	if !utf8.Valid(stored) {
		return append(base64.StdEncoding.AppendEncode(append(line, `_base64":"`...), stored), '"')
	}
	text, _ := json.Marshal(string(stored)) // Every string can be encoded.
	return append(append(line, `":`...), Escape(text)...)
}

func appendName(line []byte, name string) []byte { return append(append(line, '"'), name...) }

// AsSpelled returns a stored object byte for byte, so that it compares equal to the source's, unless
// it has a character that a terminal obeys.
func AsSpelled(object []byte) []byte {
	obeyed := func(r rune) bool { return r > '~' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) }
	if bytes.ContainsFunc(object, obeyed) {
		return Escape(object)
	}
	return object
}

// Escape spells as \uNNNN the unprintable characters that JSON allows in a string, since a
// terminal obeys some of them. The value stays the same.
func Escape(encoded []byte) []byte {
	plain := 0
	for plain < len(encoded) && encoded[plain] <= '~' {
		plain++
	}
	if plain == len(encoded) {
		return encoded
	}
	safe := append(make([]byte, 0, len(encoded)), encoded[:plain]...)
	for _, r := range string(encoded[plain:]) {
		if r <= '~' || unicode.IsPrint(r) {
			safe = utf8.AppendRune(safe, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
	}
	return safe
}
