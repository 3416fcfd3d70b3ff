package main

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// escape makes stored bytes safe to show. What is not printable becomes \xNN and a backslash is
// doubled, so that unescape gives the bytes back.
func escape[T string | []byte](stored T) string {
	return escapeUnprintable(strings.ReplaceAll(string(stored), `\`, `\\`))
}

// escapeControls makes a message safe to show. It keeps line breaks, and backslashes as in paths.
func escapeControls(message string) string {
	lines := strings.Split(message, "\n")
	for i, line := range lines {
		lines[i] = escapeUnprintable(line)
	}
	return strings.Join(lines, "\n  ")
}

func escapeUnprintable(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	var safe strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsPrint(r) && (r != utf8.RuneError || size > 1) {
			safe.WriteRune(r)
		} else {
			for _, b := range []byte(text[:size]) {
				fmt.Fprintf(&safe, `\x%02x`, b)
			}
		}
		text = text[size:]
	}
	return safe.String()
}

// unescape reads an argument that is written as escape writes it.
func unescape(arg string) ([]byte, error) {
	stored := make([]byte, 0, len(arg))
	for rest := arg; rest != ""; {
		switch {
		case rest[0] != '\\':
			stored = append(stored, rest[0])
			rest = rest[1:]
		case strings.HasPrefix(rest, `\\`):
			stored = append(stored, '\\')
			rest = rest[2:]
		default:
			b, err := strconv.ParseUint(rest[min(2, len(rest)):min(4, len(rest))], 16, 8)
			if err != nil || len(rest) < 4 || rest[1] != 'x' {
				return nil, usagef(`bad escape in %s: write a byte as \xNN and a backslash as \\`, arg)
			}
			stored = append(stored, byte(b))
			rest = rest[4:]
		}
	}
	return stored, nil
}

// unlessText returns stored if a JSON string cannot hold it, for a *_base64 field beside the text.
func unlessText[T string | []byte](stored T) []byte {
	if utf8.ValidString(string(stored)) {
		return nil
	}
	return []byte(stored)
}
