package changestream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
)

func TestABackfillDoesNotHideWhatIsHeld(t *testing.T) {
	store := openStore(t)
	load(t, store, insertAt(1)+insertAt(2))
	load(t, store, `{"op":"r","after":{"id":0},"source":{"schema":"public","table":"t","ts_ms":1}}`, "id")
	if added := load(t, store, insertAt(1)+insertAt(2)); added != 0 {
		t.Errorf("added %d commits", added)
	}
	wantList(t, state(t, store, "public.t"), `{"id":0}`, `{"id":1}`, `{"id":2}`)
}

func TestAnotherServerIsAConflictWhateverHasExpired(t *testing.T) {
	store := openStore(t)
	load(t, store, insertAt(10)+insertAt(20)+insertAt(30))
	must(t, lookup(t, store, "public.t").Expire(3))
	for _, text := range []string{insertAt(5), insertAt(15), walTransaction(10, walRow("I", "", `{"id":99}`))} {
		if _, err := tryLoad(t, store, text); !errors.Is(err, binlog.ErrConflict) {
			t.Errorf("%s: %v, want ErrConflict", text, err)
		}
	}
}

func TestDebeziumChangesAreHeldAfterTheyExpire(t *testing.T) {
	text := stream(at(10, "c", "null", `{"v":1}`), at(20, "c", "null", `{"v":2}`), at(30, "c", "null", `{"v":3}`))
	store := openStore(t)
	load(t, store, text)
	must(t, lookup(t, store, "public.t").Expire(3))
	if added := load(t, store, text); added != 0 {
		t.Errorf("added %d commits", added)
	}
}

func TestHistoryForgetsOnlyWhatRetentionHasPassed(t *testing.T) {
	logs := openStore(t).Binlog()
	family, err := logs.Family(familyName)
	must(t, err)
	log, err := logs.Log("t")
	must(t, err)
	h, r := newHistory(family, "t"), new(record)
	h.keep = 2
	add := func(from, to uint64) {
		for lsn := from; lsn <= to; lsn++ {
			var b lsm.Batch
			h.add(&b, r, historyKey{kind: lsnEntry, place: lsn}, nil, log)
			_, err := logs.Append([]binlog.LogCommit{{Log: log}}, &b)
			must(t, err)
		}
	}
	add(1, 10)
	if r.LSNs.Horizon > log.Floor() {
		t.Fatalf("the horizon is %d, with nothing expired", r.LSNs.Horizon)
	}
	must(t, log.Expire(8))
	add(11, 12)
	for lsn := uint64(1); lsn <= 12; lsn++ {
		_, found, err := h.get(historyKey{kind: lsnEntry, place: lsn})
		if horizon := r.LSNs.Horizon; err != nil || found != (lsn >= horizon) || horizon < 2 || horizon > 8 {
			t.Errorf("LSN %d: found = %v, %v, with the horizon at %d", lsn, found, err, horizon)
		}
	}
}

func TestTheMiddleOfARotatedTransactionIsRefused(t *testing.T) {
	second := lines(walTransaction(2, walRow("I", "", `{"id":2}`), walRow("I", "", `{"id":3}`)))
	for _, before := range []string{insertAt(1), ""} {
		store := openStore(t)
		_, err := tryLoad(t, store, before+stream(second[:2]...))
		wantError(t, err, "has no commit")
		_, err = tryLoad(t, store, stream(second[2]))
		wantError(t, err, "rotated")
		if added := load(t, store, before+stream(second...)); added != 1 {
			t.Errorf("added %d commits, want 1", added)
		}
	}
}

func TestAReceiverKilledInsideALine(t *testing.T) {
	for cut := len(lines(insertAt(2))[0]) + 1; cut < len(insertAt(2)); cut++ {
		store := openStore(t)
		wantWarnings(t, warnings(t, store, insertAt(1)+insertAt(2)[:cut]+insertAt(1)+insertAt(2)+insertAt(3)))
		wantList(t, state(t, store, "public.t"), `{"id":1}`, `{"id":2}`, `{"id":3}`)
	}
	cut := insertAt(2)[:50]
	wantWarnings(t, warnings(t, openStore(t), cut+insertAt(1)), "has not been sent again")
	_, err := tryLoad(t, openStore(t), cut+insertAt(3))
	wantError(t, err, "skips the transaction at LSN 0/2")
}

func TestAnOpenTransactionSentAgainIsStoredOnce(t *testing.T) {
	a, b, c := at(10, "c", "null", `{"v":"a"}`), at(11, "c", "null", `{"v":"b"}`), at(12, "c", "null", `{"v":"c"}`)
	for _, text := range []string{stream(a, b, a, b, c), stream(a, b, c, b), stream(a, b, c, a)} {
		store := openStore(t)
		load(t, store, text)
		wantList(t, state(t, store, "public.t"), `{"v":"a"}`, `{"v":"b"}`, `{"v":"c"}`)
	}
	// PostgreSQL's COPY writes many rows at one position, and equal ones too.
	store := openStore(t)
	wantWarnings(t, warnings(t, store, stream(a, a), "public.t="), "equal changes")
	wantWarnings(t, warnings(t, store, stream(a, a), "public.t="))
	wantList(t, state(t, store, "public.t"), `{"v":"a"}`, `{"v":"a"}`)
}

func TestALiveStreamsLastTransactionIsStoredAtAPause(t *testing.T) {
	for _, interrupt := range []bool{false, true} {
		store := openStore(t)
		waited, err := store.Table("public.t")
		must(t, err)
		reader, writer := io.Pipe()
		done := make(chan error)
		go func() {
			_, err := Load(context.Background(), store, reader, Options{Live: true})
			done <- err
		}()
		_, err = io.WriteString(writer, stream(at(10, "c", "null", `{"id":1}`), `{"ts_ms":1}`))
		must(t, err)
		if !interrupt {
			must(t, waited.Log().Wait(context.Background(), 1))
		}
		writer.CloseWithError(context.Canceled)
		if err := <-done; !errors.Is(err, context.Canceled) {
			t.Errorf("%v, want the interrupt", err)
		}
		wantList(t, state(t, store, "public.t"), `{"id":1}`)
	}
}

func TestLinesThatChangeNoRowAndRowsWithNoColumns(t *testing.T) {
	notification := `{"id":"1","type":"STARTED","aggregate_type":"Initial Snapshot","additional_data":{}}`
	store := openStore(t)
	load(t, store, stream("NULL", notification, at(10, "c", "null", `{"id":1}`), "NULL", notification))
	load(t, store, walTransaction(1, `{"action":"I","table":"bare","columns":[]}`), "id")
	wantList(t, changes(t, store), `bare 1 insert ||{}`, `public.t 1 insert ||{"id":1}`)
}

func TestFormsThatCannotBeLoadedAreNamed(t *testing.T) {
	typed := `{"action":"I","table":"t","columns":[{"name":"a","type":%s,"value":1}]}`
	for line, remedy := range map[string]string{
		`{"op":"c","after":"{}","source":{"connector":"mongodb","collection":"c"}}`:           "MongoDB",
		`{"payload":{"op":"d","before":null,"source":{"collection":"c"}}}`:                    "MongoDB",
		`{"specversion":"1.0","source":"/debezium/x","data":{"after":{"id":1}}}`:              "CloudEvents",
		`{"op":"c","after":{"s.public.t.Value":{"id":1}},"source":{"table":"t"}}`:             "Avro",
		`{"op":"d","before":{"s.public.t.Value":{"id":1}},"source":{"table":{"string":"t"}}}`: "Avro",
		fmt.Sprintf(typed, `"App"."Kind"`):                                                    "include-types=0",
		fmt.Sprintf(typed, `"app."Kind""`):                                                    "include-types=0",
		fmt.Sprintf(typed, `"Kind"[]`):                                                        "include-types=0",
	} {
		store := openStore(t)
		_, err := tryLoad(t, store, line)
		wantError(t, err, remedy)
		wantList(t, store.Tables())
	}
}

func TestADroppedTableIsLoadedAfresh(t *testing.T) {
	store := openStore(t)
	load(t, store, insertAt(1)+insertAt(2))
	must(t, store.DropTable("public.t"))
	load(t, store, insertAt(1))
	load(t, store, insertAt(2))
	wantList(t, state(t, store, "public.t"), `{"id":1}`, `{"id":2}`)
}

func TestAnotherFormOfTheStreamGetsAWarning(t *testing.T) {
	store := openStore(t)
	load(t, store, strings.ReplaceAll(insertAt(1), `,"lsn":"0/1"`, ""))
	wantWarnings(t, warnings(t, store, insertAt(2)), "stored twice")
}

// largeRows are enough for two hand-overs, and one row more.
func largeRows() (rows []string) {
	for n := range 5 {
		rows = append(rows, debeziumRow(2, "c", "null", fmt.Sprintf(`{"n":%d,"body":"%s"}`, n, strings.Repeat("x", handOverBytes/2))))
	}
	return rows
}

func TestALargeTransactionsFingerprintsCountOnlyOnceItCommits(t *testing.T) {
	store, rows := openStore(t), largeRows()
	load(t, store, stream(debeziumRow(1, "c", "null", `{"n":-1,"body":""}`)))
	_, err := tryLoad(t, store, stream(append(rows[:4:4], `{"op":`)...))
	wantError(t, err, "is not stored")
	for _, wantCommits := range []int64{1, 0} {
		commits := load(t, store, stream(rows...))
		if held := len(state(t, store, "public.t")); commits != wantCommits || held != 6 {
			t.Fatalf("%d commits leave %d rows, want %d and 6", commits, held, wantCommits)
		}
	}
}

func TestALargeTransactionIsRecognisedInsideItself(t *testing.T) {
	store, rows := openStore(t), largeRows()[:3]
	for i := range rows {
		rows[i] = strings.Replace(rows[i], `"txId"`, fmt.Sprintf(`"lsn":%d,"txId"`, i+1), 1)
	}
	load(t, store, stream(rows[0], rows[1], rows[0], rows[1], rows[2]))
	if held := len(state(t, store, "public.t")); held != 3 {
		t.Fatalf("%d rows, want 3", held)
	}
}
