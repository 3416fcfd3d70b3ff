package changestream

import (
	"fmt"
	"strings"
	"testing"
)

const placeholder = `"__debezium_unavailable_value"`

func TestDebeziumEventsThatChangeNoRow(t *testing.T) {
	wrap := func(payload string) string { return `{"schema":{"type":"struct"},"payload":` + payload + `}` }
	store := openStore(t)
	load(t, store, stream(
		`null`,
		`{"status":"BEGIN","id":"1:100","event_count":null}`,
		wrap(debeziumRow(1, "c", "null", `{"id":1}`)),
		`{"ts_ms":1700000000000}`,
		`{"status":"END","id":"0:90","event_count":7}`,
		debeziumRow(1, "d", `{"id":1}`, "null"),
		`null`, wrap("null"), `{"schema":null,"payload":null}`,
		`{"op":"m","source":{"txId":1,"table":""},"message":{"prefix":"app","content":"aGk="}}`,
		wrap(debeziumRow(1, "t", "null", "null")),
		`{"source":{"db":"shop","table":null},"databaseName":"shop","ddl":"DROP TABLE x","tableChanges":[]}`,
		debeziumRow(2, "c", "null", `{"id":1.50}`),
	), "id")
	wantList(t, changes(t, store), `public.t 1 truncate ||`, `public.t 2 insert {"id":1.50}||{"id":1.50}`)
}

func TestDebeziumEndMarkerCommitsAtOnce(t *testing.T) {
	store := openStore(t)
	_, err := tryLoad(t, store, stream(debeziumRow(1, "c", "null", `{"id":1}`), `{"status":"END","id":"1:100","event_count":1}`, `{"bef`))
	wantError(t, err, "line 3: ")
	wantList(t, state(t, store, "public.t"), `{"id":1}`)
}

func TestDebeziumEndMarkerOfAnotherTransactionSplitsNothing(t *testing.T) {
	for _, id := range []string{`"1:100"`, `"20:100"`, `"1"`, `null`} {
		store := openStore(t)
		load(t, store, stream(
			debeziumRow(2, "c", "null", `{"id":1}`),
			`{"status":"END","id":`+id+`,"event_count":1}`,
			debeziumRow(2, "c", "null", `{"id":2}`),
		))
		wantList(t, changes(t, store), `public.t 1 insert ||{"id":1}`, `public.t 1 insert ||{"id":2}`)
	}
}

func TestDebeziumTransactionsByConnector(t *testing.T) {
	for _, fields := range []string{
		`"txId":%d,"lsn":%d}`,
		`"commit_lsn":"00:%d","change_lsn":"00:%d"}`,
		`"gtid":"3e11fa47:%d","file":"bin.1","pos":%d}`,
		`"gtid":null,"file":"bin.1","pos":%d,"row":%d}`,
		`"file":"bin.1","pos":%[2]d},"transaction":{"id":"file=bin.1,pos=%[1]d"}`,
		`"txId":%d},"transaction":{"id":"%[1]d:%d"}`,
	} {
		var events []string
		for i, transaction := range []int{7, 7, 8} {
			events = append(events, fmt.Sprintf(`{"op":"c","after":{"id":%d},"source":{"db":"d","table":"t",`, i)+
				fmt.Sprintf(fields, transaction, i)+"}")
		}
		store := openStore(t)
		load(t, store, stream(events...))
		wantList(t, changes(t, store), `d.t 1 insert ||{"id":0}`, `d.t 1 insert ||{"id":1}`, `d.t 2 insert ||{"id":2}`)
	}
}

func TestDebeziumPlaceholders(t *testing.T) {
	unchanged := `"body":` + placeholder + `,"blob":"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==","tags":[` + placeholder + `]}`
	store := openStore(t)
	load(t, store, debeziumRow(1, "c", "null", `{"id":1,"dropped":"x","body":"large","blob":"AAEC","tags":["a"]}`), "id")
	load(t, store, stream(
		debeziumRow(2, "u", "null", `{"id":1,`+unchanged),
		debeziumRow(3, "d", `{"id":1,"body":null}`, "null"), "null", debeziumRow(3, "c", "null", `{"id":2,`+unchanged),
		debeziumRow(4, "u", `{"id":3,"body":"old"}`, `{"id":3,"body":`+placeholder+`}`),
		debeziumRow(5, "u", "null", `{"id":4,"body":`+placeholder+`}`),
	), "id")
	wantList(t, state(t, store, "public.t"), `{"id":2,"body":"large","blob":"AAEC","tags":["a"]}`,
		`{"id":3,"body":"old"}`, `{"id":4,"body":`+placeholder+`}`)
}

func TestDebeziumPlaceholdersOfEveryType(t *testing.T) {
	const codes = "95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,108,117,101"
	for _, value := range []string{
		`"5f5f646562657a69756d5f756e617661696c61626c655f76616c7565"`,
		`["X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="]`,
		`["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]`,
		`{` + placeholder + `:` + placeholder + `}`,
		`"{\"__debezium_unavailable_value\":\"__debezium_unavailable_value\"}"`,
		"[" + codes + "]",
		"[" + strings.ReplaceAll(codes, ",", ".0,") + ".0]",
	} {
		store := openStore(t)
		load(t, store, stream(debeziumRow(1, "c", "null", `{"id":1,"v":"large"}`), debeziumRow(2, "u", "null", `{"id":1,"v":`+value+`}`)), "id")
		wantList(t, state(t, store, "public.t"), `{"id":1,"v":"large"}`)
	}
}

// setAt gives row id the value n, at a position in PostgreSQL's log.
func setAt(txID, lsn, id, n int) string {
	event := debeziumRow(txID, "u", "null", fmt.Sprintf(`{"id":%d,"n":%d}`, id, n))
	return strings.Replace(event, `"txId"`, fmt.Sprintf(`"lsn":%d,"txId"`, lsn), 1)
}

// A connector that restarts sends its last events again, from wherever it had saved its offset.
func TestDebeziumEventsSentAgainAreSkipped(t *testing.T) {
	events := []string{setAt(1, 10, 1, 1), setAt(1, 20, 1, 2), setAt(1, 30, 2, 1), setAt(2, 40, 1, 3), setAt(3, 50, 3, 1)}
	once := openStore(t)
	load(t, once, stream(events...), "id")
	for from := range events {
		store := openStore(t)
		load(t, store, stream(events[:4]...), "id")
		load(t, store, stream(events[from:]...), "id")
		wantList(t, changes(t, store), changes(t, once)...)
	}
	store := openStore(t)
	load(t, store, stream(events[:4]...)+stream(events[1:]...), "id")
	wantList(t, changes(t, store), changes(t, once)...)
}

func TestDebeziumShorterFileAddsNothing(t *testing.T) {
	events := []string{setAt(1, 10, 1, 1), setAt(1, 20, 1, 2), setAt(1, 30, 1, 3), setAt(2, 40, 1, 4)}
	store := openStore(t)
	load(t, store, stream(events...), "id")
	for count := range events {
		if added := load(t, store, stream(events[:count]...), "id"); added != 0 {
			t.Errorf("the first %d events added %d commits", count, added)
		}
	}
}

// Kafka's partitions can split a transaction, whose pieces may then look alike.
func TestDebeziumEqualChangesAtOtherPositionsAreKept(t *testing.T) {
	store := openStore(t)
	load(t, store, stream(setAt(1, 10, 1, 1), setAt(2, 40, 2, 1), setAt(1, 20, 1, 2), setAt(3, 50, 2, 2), setAt(1, 30, 1, 1)), "id")
	wantList(t, state(t, store, "public.t"), `{"id":1,"n":1}`, `{"id":2,"n":2}`)
}

func TestDebeziumBadLineAndTheOpenTransaction(t *testing.T) {
	next := debeziumRow(2, "c", "null", `{"id":2}`)
	for line, kept := range map[string]bool{
		"Processed a total of 1 messages":            true,
		debeziumRow(2, "d", "null", "null"):          true,
		debeziumRow(2, "x", "null", "null"):          true,
		next[:len(next)-5]:                           true,
		next[:strings.Index(next, `},"op"`)]:         false, // Its txId might have more digits.
		debeziumRow(1, "c", "null", `{"name":2}`):    false,
		debeziumRow(1, "c", "null", `"{\"_id\":1}"`): false,
		`{"id":2,"flattened":true}`:                  false,
	} {
		store := openStore(t)
		_, err := tryLoad(t, store, stream(debeziumRow(1, "c", "null", `{"id":1}`), line), "id")
		wantError(t, err, "line 2: ")
		if got := len(changes(t, store)) == 1; got != kept || strings.Contains(err.Error(), "not stored") == kept {
			t.Errorf("%s: kept = %v, want %v: %v", line, got, kept, err)
		}
	}
}

func TestDebeziumSnapshotIsCutIntoCommits(t *testing.T) {
	var events []string
	for id := range 5 {
		events = append(events, debeziumRow(1, "r", "null", fmt.Sprintf(`{"id":%d,"body":"%s"}`, id, strings.Repeat("x", snapshotCommitBytes/2))))
	}
	store := openStore(t)
	if first, rest := load(t, store, stream(events[:3]...)), load(t, store, stream(events...)); first != 2 || rest != 2 {
		t.Errorf("added %d and %d commits, want 2 and 2", first, rest)
	}
	if rows := len(state(t, store, "public.t")); rows != len(events) {
		t.Errorf("%d rows, want %d", rows, len(events))
	}
}

func TestRowIsFoundHoweverItsTextIsEscaped(t *testing.T) {
	for _, key := range []string{"id", "public.t="} {
		store := openStore(t)
		load(t, store, stream(
			debeziumRow(1, "c", "null", `{"id":"é/"}`), debeziumRow(2, "d", `{"id":"\u00e9\/"}`, "null"),
			debeziumRow(3, "c", "null", `{"id":"\ud800"}`), debeziumRow(4, "c", "null", `{"id":"\ud801"}`),
		), key)
		wantList(t, state(t, store, "public.t"), `{"id":"\ud800"}`, `{"id":"\ud801"}`)
	}
}

func TestKeys(t *testing.T) {
	row := debeziumRow(1, "c", "null", `{"a":1,"\u00e9":2}`)
	for key, want := range map[string]string{
		"é, a": `{"é":2,"a":1}`, "public.t=é": `{"é":2}`, "public.t=": "", "other.t=a": "",
	} {
		store := openStore(t)
		load(t, store, row, key)
		wantList(t, changes(t, store), `public.t 1 insert `+want+`||{"a":1,"é":2}`)
	}
	store := openStore(t)
	load(t, store, sample(t, "full.jsonl"), "nonesuch") // The stream's word counts first, also that there is no key.
	for _, bad := range []string{"", "a,,b", "t=a,"} {
		wantError(t, new(Keys).Set(bad), "want column names")
	}
	var keys Keys
	must(t, keys.Set("a"))
	wantError(t, keys.Set("b"), "twice")
}
