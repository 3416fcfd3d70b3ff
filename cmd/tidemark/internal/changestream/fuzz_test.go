package changestream

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/binlog"
)

func FuzzScanner(f *testing.F) {
	for _, seed := range []string{
		`{"a":[1,-0.5e+7,true,false,null,"\u00e9\n\\é"], "b" : {}}`, `01`, `-`, `1.`, `1e`, `"\x"`, `"\u12g4"`, "\"tab\tin a string\"",
		`{"a":1,}`, `[1,]`, `{"a"}`, `nul`, `"unfinished string`, "{}\x00", "\"1234567\x7f\x80\xa2\xdc#]!\"",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		s := scanner{text: text}
		s.value()
		if err := s.finish(); (err == nil) != json.Valid(text) && len(text) < maxDepth {
			t.Fatalf("%q: %v, but encoding/json says valid = %v", text, err, json.Valid(text))
		}
	})
}

func FuzzWal2JSON(f *testing.F) {
	for _, name := range samples() {
		all := lines(sample(f, name))
		f.Add(stream(all[:9]...))
		f.Add(stream(all[len(all)-12:]...))
	}
	f.Add(walTransaction(1, walRow("I", "", `{"id":1,"a":"x"}`), walRow("U", `{"a":"x"}`, `{"id":2}`), walRow("D", `{"id":2}`, "")))
	f.Fuzz(checkAnyStream)
}

func FuzzDebezium(f *testing.F) {
	f.Add(stream(debeziumRow(1, "r", "null", `{"id":1,"a":"x"}`), debeziumRow(2, "u", "null", `{"id":1,"a":`+placeholder+`}`)))
	f.Add(stream(`{"schema":{},"payload":`+debeziumRow(1, "d", `{"id":1}`, "null")+`}`, "null", `{"status":"END","id":"1:100","event_count":1}`))
	f.Fuzz(checkAnyStream)
}

// Any writer of a log can set its origins. One that is taken for the loader's reads the same when stored again.
func FuzzOrigin(f *testing.F) {
	f.Add(origin{mark: markOfLSN(7), columns: []byte(`["id"]`)}.append(nil))
	f.Add(origin{mark: mark{kind: fingerprintMark}, first: fingerprint{1}}.append(nil)[:30])
	f.Add([]byte(originMagic))
	f.Fuzz(func(t *testing.T, stored []byte) {
		first, err := parseOrigin(stored)
		if err != nil {
			return
		}
		second, err := parseOrigin(first.append(nil))
		if err != nil || second.mark != first.mark || second.first != first.first || string(second.columns) != string(first.columns) {
			t.Fatalf("%+v became %+v, %v", first, second, err)
		}
	})
}

// checkAnyStream wants an error with a line number or none, rows that are JSON, and no change from
// loading a good stream again.
func checkAnyStream(t *testing.T, text string) {
	store := openStore(t)
	_, loadErr := tryLoad(t, store, text, "public.t=id")
	if loadErr != nil && !strings.HasPrefix(loadErr.Error(), "line ") {
		t.Fatalf("no line number in %v", loadErr)
	}
	for _, name := range store.Tables() {
		for c, err := range lookup(t, store, name).Read(binlog.Range{}, binlog.Detail) {
			must(t, err)
			for _, stored := range [][]byte{c.Key, c.Before, c.After} {
				if stored != nil && (!json.Valid(stored) || !IsObject(stored)) {
					t.Fatalf("stored %q", stored)
				}
			}
		}
		state(t, store, name)
	}
	if summaries, _ := tryLoad(t, store, text, "public.t=id"); loadErr == nil {
		for _, s := range summaries {
			if s.Commits != 0 {
				t.Fatalf("loading again added to %s", s.Log)
			}
		}
	}
}
