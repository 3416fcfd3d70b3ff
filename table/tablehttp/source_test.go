package tablehttp

import "testing"

func FuzzParseListings(f *testing.F) {
	f.Add([]byte(`{"table":"t","floor":1,"version":2}` + "\n" + `{"table":"?","table_base64":"/w=="}`))
	f.Add([]byte("<html>Welcome!</html>"))
	f.Add([]byte(`{"status":"ok"}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		listings, _ := parseListings(text)
		for _, listing := range listings {
			if listing.Name == "" {
				t.Errorf("%q gave a table with no name", text)
			}
		}
	})
}
