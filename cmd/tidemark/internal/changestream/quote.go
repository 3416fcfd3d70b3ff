package changestream

import (
	"bytes"
	"encoding/json"
	"strings"
	"unicode/utf8"
)

// unquote returns the text of a string that a scanner has read, or "" for nil.
func unquote(quoted []byte) (text string) {
	_ = json.Unmarshal(quoted, &text) // It has been checked.
	return text
}

func quote(text string) []byte {
	var quoted bytes.Buffer
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // Every string can be encoded.
	return bytes.TrimSuffix(quoted.Bytes(), []byte("\n"))
}

// respell writes the escapes of a string in one way, since tools differ in what they escape. Other
// values stay as they are, and so does a string with half a surrogate pair, which unquote would lose.
func respell(value []byte) []byte {
	if bytes.IndexByte(value, '\\') < 0 || value[0] != '"' {
		return value
	}
	if text := unquote(value); !strings.ContainsRune(text, utf8.RuneError) {
		return quote(text)
	}
	return value
}
