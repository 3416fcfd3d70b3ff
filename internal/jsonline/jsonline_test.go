package jsonline

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"
)

// Any stored bytes give one line of valid JSON, from which they can be read back.
func FuzzAppendMember(f *testing.F) {
	for _, seed := range []string{"", "text", "\xff", `{"a":1}`, `{"a":1},"b":{}`, "{\n}", "{\"a\":\"\u009b\"}", `[1]`, "\"\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, stored []byte) {
		encoder := Encoder{IsObject: IsObject}
		line := append(encoder.AppendMember([]byte("{"), "v", stored), '}')
		var members map[string]json.RawMessage
		if err := json.Unmarshal(line, &members); err != nil || len(members) != 1 || bytes.ContainsAny(line, "\r\n\u009b") {
			t.Fatalf("%q gave %q: %v", stored, line, err)
		}
		var text string
		var got []byte
		var err error
		switch {
		case members["v_base64"] != nil:
			err = json.Unmarshal(members["v_base64"], &got)
		case IsObject(stored):
			var held, shown any
			_, _ = json.Unmarshal(stored, &held), json.Unmarshal(members["v"], &shown) // A huge number fails in both.
			if reflect.DeepEqual(held, shown) {
				got = stored
			}
		default:
			err = json.Unmarshal(members["v"], &text)
			got = []byte(text)
		}
		if err != nil || !bytes.Equal(got, stored) {
			t.Errorf("%q gave %q: %v", stored, line, err)
		}
	})
}
