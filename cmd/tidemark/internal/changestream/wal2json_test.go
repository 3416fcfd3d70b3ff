package changestream

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/table"
	"github.com/tidemark/tidemark/vfs"
)

// samples are one run of PostgreSQL, read with different options: see testdata/make.sh.
func samples() []string { return []string{"full.jsonl", "defaults.jsonl", "unframed.jsonl"} }

func TestStateEqualsPostgreSQL(t *testing.T) {
	for _, name := range samples() {
		t.Run(name, func(t *testing.T) {
			store := openStore(t)
			load(t, store, sample(t, name))
			if len(store.Tables()) != 7 {
				t.Fatalf("logs = %q, want 7", store.Tables())
			}
			for _, log := range store.Tables() {
				wantList(t, sorted(state(t, store, log)), sorted(lines(sample(t, "final."+log+".jsonl")))...)
			}
			if added := load(t, store, sample(t, name)); added != 0 {
				t.Errorf("loading again added %d commits", added)
			}
		})
	}
}

func TestNetChangesAddUpToTheTable(t *testing.T) {
	store := openStore(t)
	load(t, store, sample(t, "full.jsonl"))
	for _, name := range store.Tables() {
		replica := openStore(t)
		copied, err := replica.Table(name)
		must(t, err)
		txn, err := replica.Begin()
		must(t, err)
		for c, err := range lookup(t, store, name).Read(binlog.Range{}, binlog.MinDelta) {
			must(t, err)
			_, err = txn.Apply(copied, c.Row)
			must(t, err)
		}
		must(t, txn.Commit(table.Commit{}))
		wantList(t, sorted(state(t, replica, name)), sorted(lines(sample(t, "final."+name+".jsonl")))...)
	}
}

func TestCutLoadResumes(t *testing.T) {
	for _, name := range samples()[:2] {
		text, whole := sample(t, name), openStore(t)
		load(t, whole, text)
		for cut := 0; cut < len(text); cut += 701 {
			store := openStore(t)
			_, _ = tryLoad(t, store, text[:cut]) // Most cuts are errors.
			load(t, store, text)
			wantList(t, changes(t, store), changes(t, whole)...)
		}
	}
}

func TestAPowerCutLeavesWholeTransactionsAndTheNextLoadGoesOn(t *testing.T) {
	for _, name := range samples() {
		text, mem := sample(t, name), vfs.NewMem()
		disk := faultfs.New(mem)
		whole := openStoreOn(t, disk)
		var images []*vfs.Mem
		disk.SetHook(func(op faultfs.Op) error {
			if op.Kind == faultfs.Write {
				images = append(images, mem.Crash(uint64(len(images)%3)))
			}
			return nil
		})
		load(t, whole, text)
		disk.SetHook(nil)
		if len(images) < 20 {
			t.Fatalf("only %d writes", len(images))
		}
		for _, image := range images {
			store := openStoreOn(t, image)
			// One transaction changes both of these.
			all := strings.Join(changes(t, store), "\n")
			if strings.Contains(all, "public.late 1 ") != strings.Contains(all, "reset") {
				t.Fatalf("half of a transaction is stored:\n%.3000s", all)
			}
			load(t, store, text)
			wantList(t, changes(t, store), changes(t, whole)...)
		}
	}
}

func TestEachTransactionInItsOwnLoad(t *testing.T) {
	text, whole, store := sample(t, "full.jsonl"), openStore(t), openStore(t)
	load(t, whole, text)
	for _, transaction := range strings.Split(text, `{"action":"B"`)[1:] {
		load(t, store, `{"action":"B"`+transaction)
	}
	wantList(t, changes(t, store), changes(t, whole)...)
}

func TestChangedKeyIsDeleteAndWholeInsert(t *testing.T) {
	store := openStore(t)
	load(t, store, walTransaction(1, walRow("I", "", `{"id":1,"body":"large","n":0}`))+
		walTransaction(2, walRow("U", `{"id":1}`, `{"id":2,"n":1}`)))
	wantList(t, changes(t, store),
		`public.t 1 insert {"id":1}||{"id":1,"body":"large","n":0}`,
		`public.t 2 delete {"id":1}|{"id":1,"body":"large","n":0}|`,
		`public.t 2 insert {"id":2}||{"id":2,"body":"large","n":1}`)
}

func TestDroppedColumnIsNotCarriedOver(t *testing.T) {
	store := openStore(t)
	load(t, store, walTransaction(1,
		walRow("I", "", `{"id":1,"count":5,"note":"x"}`), walRow("I", "", `{"id":2,"count":5,"note":"y"}`),
		walRow("U", `{"id":1}`, `{"id":1,"note":"z"}`), // A small number is never left out.
		walRow("I", "", `{"id":3}`), walRow("U", `{"id":2}`, `{"id":2}`)))
	wantList(t, state(t, store, "public.t"), `{"id":1,"note":"z"}`, `{"id":2}`, `{"id":3}`)
}

func TestRowOlderThanTheLog(t *testing.T) {
	store := openStore(t)
	load(t, store, walTransaction(1, walRow("U", `{"id":1}`, `{"id":1,"n":1}`),
		walRow("I", "", `{"id":2,"body":"large","n":0}`), walRow("U", `{"id":1}`, `{"id":1,"n":2}`)))
	load(t, store, walTransaction(2, walRow("U", `{"id":2}`, `{"id":2,"n":3}`)))
	wantList(t, state(t, store, "public.t"), `{"id":1,"n":2}`, `{"id":2,"body":"large","n":3}`)
}

func insertAt(lsn int) string {
	return walTransaction(lsn, walRow("I", "", fmt.Sprintf(`{"id":%d}`, lsn)))
}

func TestOlderTransactionThatTheLogLacksIsRefused(t *testing.T) {
	store := openStore(t)
	load(t, store, insertAt(10)+insertAt(20)+insertAt(30)+insertAt(40))
	for _, lsn := range []int{5, 25} {
		if _, err := tryLoad(t, store, insertAt(lsn)); !errors.Is(err, binlog.ErrConflict) {
			t.Errorf("LSN %d: %v, want ErrConflict", lsn, err)
		}
	}
	must(t, lookup(t, store, "public.t").Expire(3))
	if added := load(t, store, insertAt(30)+insertAt(10)+insertAt(40)+insertAt(50)); added != 1 {
		t.Errorf("added %d commits, want 1", added)
	}
}

func TestRestartedReceiverRepeatsTransactions(t *testing.T) {
	store := openStore(t)
	cut := strings.Join(lines(insertAt(2))[:2], "\n") + "\n"
	load(t, store, insertAt(1)+cut+insertAt(1)+insertAt(2))
	wantList(t, changes(t, store), `public.t 1 insert {"id":1}||{"id":1}`, `public.t 2 insert {"id":2}||{"id":2}`)
}

func TestStreamWithoutPositionsAddsWhatDiffers(t *testing.T) {
	row := func(n int) string { return walRow("I", "", fmt.Sprintf(`{"id":%d}`, n)) }
	first := stream(`{"action":"B"}`, row(1), `{"action":"C"}`)
	second := stream(`{"action":"B"}`, row(1), row(2), `{"action":"C"}`)
	store := openStore(t)
	load(t, store, first)
	load(t, store, second)
	load(t, store, first)
	if got := changes(t, store); len(got) != 3 {
		t.Errorf("changes = %q, want 3", got)
	}
}

func TestRepeatsToldByContentAloneAreReported(t *testing.T) {
	for _, name := range samples() {
		store := openStore(t)
		for _, want := range []bool{false, name == "defaults.jsonl"} {
			told := strings.Join(warnings(t, store, sample(t, name), "public.lines=", "public.bag=", "public.events="), "\n")
			if strings.Contains(told, "include-lsn") != want {
				t.Errorf("%s: %s", name, told)
			}
		}
	}
}

func TestMessageOfAnyBytesIsSkipped(t *testing.T) {
	const message = "{\"action\":\"M\",\"prefix\":\"p\",\"content\":\"\xff\xfe\"}"
	store := openStore(t)
	load(t, store, stream(message)+walTransaction(1, message, walRow("I", "", `{"id":1}`)))
	wantList(t, state(t, store, "public.t"), `{"id":1}`)
}

func TestCommitHasTheSourcesTime(t *testing.T) {
	store := openStore(t)
	load(t, store, stream(`{"action":"B","timestamp":"2026-01-31 13:30:00.25+05:30"}`, walRow("I", "", `{"id":1}`), `{"action":"C"}`))
	load(t, store, debeziumRow(1, "c", "null", `{"id":2}`))
	var got []string
	for c, err := range lookup(t, store, "public.t").Read(binlog.Range{}, binlog.Detail) {
		must(t, err)
		got = append(got, c.Time.UTC().Format(time.RFC3339Nano))
	}
	wantList(t, got, "2026-01-31T08:00:00.25Z", "2023-11-14T22:13:20.123Z")
}

func TestTablesNeverShareALog(t *testing.T) {
	store := openStore(t)
	load(t, store, walTransaction(1, `{"action":"T","schema":"a.b","table":"c"}`, `{"action":"T","schema":"a","table":"b.c"}`,
		`{"action":"T","schema":"\u00e9","table":"t"}`, `{"action":"T","schema":"é","table":"t"}`, `{"action":"T","table":"t"}`))
	wantList(t, sorted(store.Tables()), `"a.b".c`, "a.b.c", "t", "é.t")
}

func TestBadLineKeepsOnlyEarlierTransactions(t *testing.T) {
	for line, cause := range map[string]string{
		`{"action":"I","table":"t","colu`: "the line ends",
		`{"action":"I"} x`:                "byte 16",
		`{"action":"X"}`:                  `unknown action "X"`,
		`{"op":"c"}`:                      `no "action"`,
		`{"action":"I","columns":[{"name":"a","value":1}]}`:          `no "table"`,
		`{"action":"I","table":"t"}`:                                 `no "columns"`,
		`{"action":"I","table":"t","columns":[{"name":"a"}]}`:        `lacks its "name" or "value"`,
		`{"action":"I","table":"t","columns":7}`:                     "an array",
		`{"action":"D","table":"t"}`:                                 "cannot be identified",
		`{"action":"C","lsn":"12"}`:                                  "bad lsn",
		`{"action":"C","timestamp":"noon"}`:                          "bad timestamp",
		`{"action":"B","lsn":"0/9"}`:                                 "inside another",
		"{\"action\":\"T\",\"table\":\"caf\xe9\"}":                   "not UTF-8",
		walRow("I", "", `{"name":1}`):                                `no key column "id"`,
		`{"action":"T","x":` + strings.Repeat("[", 5000):             "nested",
		`{"action":"T","table":"` + strings.Repeat("t", 5000) + `"}`: "a name may have",
	} {
		store := openStore(t)
		_, err := tryLoad(t, store, insertAt(1)+walTransaction(2, `{"action":"T","table":"other"}`, walRow("I", "", `{"id":2}`), line))
		wantError(t, err, "line 7: ", cause, "starts at line 4")
		wantList(t, changes(t, store), `public.t 1 insert {"id":1}||{"id":1}`)
		wantList(t, store.Tables(), "public.t")
	}
}

func TestMisframedAndForeignStreams(t *testing.T) {
	for text, cause := range map[string]string{
		sample(t, "format1.jsonl"):                               "format-version",
		`[{"action":"B"}]`:                                       "JSON array",
		"{\n\"action\": \"B\"\n}":                                "one whole line",
		"{\"action\":\"B\"}\r{\"action\":\"C\"}\r":               "CR alone",
		" data \n------\n":                                       "psql",
		"{\"id\":1}\t" + debeziumRow(1, "c", "null", `{"id":1}`): "Kafka key",
		`{"topic":"t","payload":"{\"op\":\"c\"}"}`:               "jq -r .payload",
		`{"id":1}`:      "neither wal2json",
		"\xff\xfe{\x00": "UTF-16",
		"\x1f\x8b\x08":  "gzip",
		stream(`{"action":"T","xid":1,"table":"t"}`, `{"action":"C"}`):                           "without a begin",
		walTransaction(1) + `{"action":"T","table":"t"}`:                                         "outside any transaction",
		stream(`{"action":"B","xid":1}`, `{"action":"T","table":"t"}`, `{"action":"C","xid":2}`): "another transaction",
	} {
		store := openStore(t)
		_, err := tryLoad(t, store, text)
		wantError(t, err, cause)
		wantList(t, store.Tables())
	}
	_, err := tryLoad(t, openStore(t), insertAt(1)+stream(`{"action":"B"}`, walRow("I", "", `{"id":2}`)))
	if wantError(t, err, "line 4: "); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("%v is not ErrUnexpectedEOF", err)
	}
}
