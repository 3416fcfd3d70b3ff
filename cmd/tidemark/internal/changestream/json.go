package changestream

import (
	"encoding/binary"
	"fmt"
	"iter"
	"math/bits"
	"strings"
	"unicode/utf8"
)

const maxDepth = 1000

// A scanner checks JSON and gives its parts as they are spelled, without copying. After the first
// error it stands at the end of the text, so its callers need only look at err when they are done.
type scanner struct {
	text  []byte
	pos   int
	depth int
	err   error
}

// fail records that the text does not go on with want.
func (s *scanner) fail(want string) {
	switch found, _ := utf8.DecodeRune(s.text[s.pos:]); {
	case s.err != nil:
	case s.pos == len(s.text):
		s.err = fmt.Errorf("bad JSON: the line ends where %s should be (each event must be one whole line)", want)
	default:
		s.err = fmt.Errorf("bad JSON at byte %d: found %q where %s should be", s.pos+1, found, want)
	}
	s.pos = len(s.text)
}

// peek skips white space and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.pos < len(s.text); s.pos++ {
		if c := s.text[s.pos]; c > ' ' || c != ' ' && c != '\t' && c != '\r' && c != '\n' {
			return c
		}
	}
	return 0
}

func (s *scanner) accept(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.pos++
	return true
}

// finish checks that the text is used up.
func (s *scanner) finish() error {
	if s.peek(); s.pos < len(s.text) {
		s.fail("the end of the line")
	}
	return s.err
}

// enter opens an object or array, and reports whether it has a first item.
func (s *scanner) enter(opening, closing byte, kind string) bool {
	if s.depth >= maxDepth {
		s.fail("a less deeply nested value")
	}
	if !s.accept(opening) {
		s.fail(kind)
		return false
	}
	if s.accept(closing) {
		return false
	}
	s.depth++
	return true
}

// more reports whether another item follows, and otherwise closes the object or array.
func (s *scanner) more(closing byte) bool {
	if s.accept(',') {
		return true
	}
	if !s.accept(closing) {
		s.fail("',' or '" + string(closing) + "'")
	}
	s.depth--
	return false
}

// members gives the names in an object, with their quotes. The loop's body must read the value.
func (s *scanner) members() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for more := s.enter('{', '}', "an object"); more && yield(s.memberName()); {
			more = s.more('}')
		}
	}
}

// elements steps through an array. The loop's body must read the element.
func (s *scanner) elements() func(yield func() bool) {
	return func(yield func() bool) {
		for more := s.enter('[', ']', "an array"); more && yield(); {
			more = s.more(']')
		}
	}
}

func (s *scanner) memberName() []byte {
	name := s.name()
	if !s.accept(':') {
		s.fail("':'")
	}
	return name
}

// name reads a string that will be compared with others, and spells its escapes in one way.
func (s *scanner) name() []byte {
	quoted, escaped := s.quoted()
	if escaped {
		return respell(quoted)
	}
	return quoted
}

// null reads a null if one comes next.
func (s *scanner) null() bool { return s.peek() == 'n' && s.value() != nil }

// optional reads any value, and returns nil for a null.
func (s *scanner) optional() []byte {
	if s.null() {
		return nil
	}
	return s.value()
}

// optionalName reads a name, and returns nil for a null.
func (s *scanner) optionalName() []byte {
	if s.null() {
		return nil
	}
	return s.name()
}

// value reads any value.
func (s *scanner) value() []byte {
	first := s.peek()
	start := s.pos
	switch first {
	case '"':
		s.quoted()
	case '{':
		for more := s.enter('{', '}', "an object"); more; more = s.more('}') {
			s.memberName()
			s.value()
		}
	case '[':
		for more := s.enter('[', ']', "an array"); more; more = s.more(']') {
			s.value()
		}
	case 't':
		s.literal("true")
	case 'f':
		s.literal("false")
	case 'n':
		s.literal("null")
	default:
		s.number()
	}
	if s.err != nil {
		return nil
	}
	return s.text[start:s.pos]
}

func (s *scanner) literal(word string) {
	if end := s.pos + len(word); end <= len(s.text) && string(s.text[s.pos:end]) == word {
		s.pos = end
		return
	}
	s.fail("a value")
}

func (s *scanner) number() {
	s.skipEither('-', '-')
	if !s.skipEither('0', '0') {
		s.digits("a value")
	}
	if s.skipEither('.', '.') {
		s.digits("a digit")
	}
	if s.skipEither('e', 'E') {
		s.skipEither('+', '-')
		s.digits("a digit")
	}
}

func (s *scanner) skipEither(a, b byte) bool {
	if s.pos < len(s.text) && (s.text[s.pos] == a || s.text[s.pos] == b) {
		s.pos++
		return true
	}
	return false
}

func (s *scanner) digits(want string) {
	end := s.pos
	for end < len(s.text) && s.text[end]-'0' <= 9 {
		end++
	}
	if end == s.pos {
		s.fail(want)
		return
	}
	s.pos = end
}

// quoted reads a string, and reports whether it holds an escape.
func (s *scanner) quoted() (quoted []byte, escaped bool) {
	if s.peek() != '"' {
		s.fail("a string")
		return nil, false
	}
	start := s.pos
	for s.pos++; s.err == nil; escaped = true {
		s.pos = skipPlain(s.text, s.pos)
		if s.skipEither('"', '"') {
			return s.text[start:s.pos], escaped
		}
		s.escape()
	}
	return nil, false
}

func (s *scanner) escape() {
	if !s.skipEither('\\', '\\') {
		s.fail("the rest of a string")
	}
	allowed, count := `"\/bfnrt`, 1
	if s.skipEither('u', 'u') {
		allowed, count = "0123456789abcdefABCDEF", 4
	}
	for range count {
		if s.pos == len(s.text) || strings.IndexByte(allowed, s.text[s.pos]) < 0 {
			s.fail("an escape")
			return
		}
		s.pos++
	}
}

// skipPlain returns the position of the next quote, backslash or control character, or the end.
// It tests eight bytes at once: a subtraction borrows at the first byte that is below its operand.
func skipPlain(text []byte, pos int) int {
	const ones = 0x0101010101010101
	for ; pos+8 <= len(text); pos += 8 {
		word := binary.LittleEndian.Uint64(text[pos:])
		special := ((word ^ (ones * '"')) - ones) | ((word ^ (ones * '\\')) - ones) | (word - ones*' ')
		if special &= ^word & (ones * 0x80); special != 0 {
			return pos + bits.TrailingZeros64(special)/8
		}
	}
	for pos < len(text) && text[pos] >= ' ' && text[pos] != '"' && text[pos] != '\\' {
		pos++
	}
	return pos
}
