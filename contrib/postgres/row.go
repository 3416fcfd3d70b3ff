package postgres

import (
	"bytes"
	"slices"
)

// A column is one that the stream sends.
type column struct {
	Name string `json:"Name"`
	Type uint32 `json:"Type"` // its OID
	Key  bool   `json:"Key"`
}

// A tuple has a row's values in PostgreSQL's text form. NULL is nil.
type tuple [][]byte

// The OIDs of the types that are not stored as a string of their text.
const (
	boolType    = 16
	byteaType   = 17
	int8Type    = 20
	int2Type    = 21
	int4Type    = 23
	oidType     = 26
	float4Type  = 700
	float8Type  = 701
	numericType = 1700
)

func hasKey(columns []column) bool {
	return slices.ContainsFunc(columns, func(c column) bool { return c.Key })
}

func keyColumns(columns []column) []column {
	return slices.DeleteFunc(slices.Clone(columns), func(c column) bool { return !c.Key })
}

// appendRow appends a JSON object of all columns. A column that is in kept gets that JSON as its value.
func appendRow(dst []byte, columns []column, values tuple, kept map[int][]byte) []byte {
	dst = append(dst, '{')
	for i, c := range columns {
		dst = appendName(dst, c.Name)
		if value, ok := kept[i]; ok {
			dst = append(dst, value...)
		} else {
			dst = appendValue(dst, c.Type, values[i])
		}
	}
	return append(dst, '}')
}

// encodeKey returns a JSON object of the key's columns, or nil if there are none.
func encodeKey(columns []column, values tuple) []byte {
	if !hasKey(columns) {
		return nil
	}
	key := append(make([]byte, 0, 32), '{')
	for i, c := range columns {
		if c.Key {
			key = appendValue(appendName(key, c.Name), c.Type, values[i])
		}
	}
	key = append(key, '}')
	// Keys are spelled as encoding/json would, which escapes these two line breaks.
	if bytes.Contains(key, []byte("\u2028")[:2]) {
		key = bytes.ReplaceAll(key, []byte("\u2028"), []byte(`\u2028`))
		key = bytes.ReplaceAll(key, []byte("\u2029"), []byte(`\u2029`))
	}
	return key
}

// appendName starts a member of the object that dst ends in.
func appendName(dst []byte, name string) []byte {
	if dst[len(dst)-1] != '{' {
		dst = append(dst, ',')
	}
	return append(appendString(dst, name), ':')
}

func appendValue(dst []byte, typeOID uint32, text []byte) []byte {
	if text == nil {
		return append(dst, "null"...)
	}
	switch typeOID {
	case boolType:
		if string(text) == "t" {
			return append(dst, "true"...)
		}
		return append(dst, "false"...)
	case byteaType:
		return appendString(dst, bytes.TrimPrefix(text, []byte(`\x`)))
	case int2Type, int4Type, int8Type, oidType, float4Type, float8Type, numericType:
		if !bytes.ContainsAny(text, "NI") { // JSON has no number for NaN or Infinity.
			return append(dst, text...)
		}
	}
	return appendString(dst, text)
}

// appendString escapes what PostgreSQL's own JSON does.
func appendString[Text string | []byte](dst []byte, text Text) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	plainFrom := 0
	for i := range len(text) {
		b := text[i]
		if b >= ' ' && b != '"' && b != '\\' {
			continue
		}
		dst = append(dst, text[plainFrom:i]...)
		plainFrom = i + 1
		if at := bytes.IndexByte([]byte("\"\\\b\f\n\r\t"), b); at >= 0 {
			dst = append(dst, '\\', `"\bfnrt`[at])
		} else {
			dst = append(dst, '\\', 'u', '0', '0', hex[b>>4], hex[b&15])
		}
	}
	return append(append(dst, text[plainFrom:]...), '"')
}
