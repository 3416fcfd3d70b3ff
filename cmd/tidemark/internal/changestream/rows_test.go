package changestream

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/table"
)

// at is a change from Debezium's PostgreSQL connector, in the transaction lsn/10.
func at(lsn int, op, before, after string) string {
	return fmt.Sprintf(`{"before":%s,"after":%s,"op":%q,"source":{"db":"shop","schema":"public","table":"t",`+
		`"snapshot":"false","ts_ms":%d,"txId":%d,"lsn":%d}}`, before, after, op, 1700000000000+int64(lsn/10), lsn/10, lsn)
}

func snapshotAt(lsn int, stage, row string) string {
	return strings.Replace(at(lsn, "r", "null", row), `"false"`, `"`+stage+`"`, 1)
}

func keyedBy(columns, line string) string {
	return strings.Replace(line, `[{"name":"id"}]}`, "["+columns+"]}", 1)
}

func netChanges(t *testing.T, store *table.Store, from uint64) (list []string) {
	for c, err := range lookup(t, store, "public.t").Read(binlog.Range{First: from}, binlog.MinDelta) {
		must(t, err)
		list = append(list, fmt.Sprintf("%v %s|%s", c.Op, c.Before, c.After))
	}
	return list
}

func TestRowsAreInKeyOrder(t *testing.T) {
	want := []string{
		`{"k":-9007199254740993}`, `{"k":-9007199254740992}`, `{"k":-1.5}`, `{"k":"a"}`, `{"k":"a b"}`,
		`{"k":2}`, `{"k":10}`, `{"k":99999999999999999999}`, `{"k":100000000000000000000}`,
	}
	store := openStore(t)
	for i, row := range slices.Backward(want) {
		load(t, store, debeziumRow(i, "c", "null", row), "k")
	}
	wantList(t, state(t, store, "public.t"), want...)
}

func TestKeylessRowsMatchOnTheMostColumns(t *testing.T) {
	store := openStore(t)
	told := warnings(t, store, stream(
		at(10, "c", "null", `{"a":1}`), at(20, "c", "null", `{"a":1}`), at(30, "c", "null", `{"a":1,"b":2}`),
		at(40, "d", `{"a":1,"b":2}`, "null"), at(50, "u", `{"a":1,"b":0}`, `{"a":5,"b":0}`), at(60, "d", `{"a":9,"b":0}`, "null"),
	), "public.t=")
	wantList(t, sorted(state(t, store, "public.t")), `{"a":1}`, `{"a":5,"b":0}`)
	wantWarnings(t, told, "columns have changed", "found no row")
}

func TestRowsGetTheTablesNewKey(t *testing.T) {
	byB := func(action, before, after string) string {
		return keyedBy(`{"name":"b"}`, walRow(action, before, after))
	}
	store := openStore(t)
	told := warnings(t, store, walTransaction(1, walRow("I", "", `{"id":1,"b":7}`), walRow("I", "", `{"id":2,"b":8}`))+
		walTransaction(2, walRow("I", "", `{"id":4,"b":9}`), byB("U", `{"b":7}`, `{"id":3,"b":7}`), byB("D", `{"b":8}`, ""), byB("D", `{"b":9}`, "")))
	wantList(t, state(t, store, "public.t"), `{"id":3,"b":7}`)
	wantWarnings(t, told, "key has changed")
}

func TestAForgottenKeyFlagKeepsTheKey(t *testing.T) {
	store := openStore(t)
	load(t, store, at(10, "c", "null", `{"id":1,"n":1}`), "id")
	load(t, store, at(20, "u", "null", `{"id":1,"n":2}`))
	wantList(t, netChanges(t, store, 2), `update {"id":1,"n":1}|{"id":1,"n":2}`)
}

func TestAnUnchangedLargeValueOutlivesRetention(t *testing.T) {
	body := `"` + strings.Repeat("x", 3000) + `"`
	store := openStore(t)
	load(t, store, walTransaction(1, walRow("I", "", `{"id":1,"n":0,"body":`+body+`}`))+walTransaction(2, walRow("I", "", `{"id":2,"n":0,"body":""}`)))
	must(t, lookup(t, store, "public.t").Expire(2))
	wantWarnings(t, warnings(t, store, walTransaction(3, walRow("U", `{"id":1}`, `{"id":1,"n":1}`))))
	wantList(t, netChanges(t, store, 3), `update {"id":1,"n":0,"body":`+body+`}|{"id":1,"n":1,"body":`+body+`}`)
}

func TestBeforeImagesAreTheStoredRows(t *testing.T) {
	create, erase := at(10, "c", "null", `{"id":1,"v":"secret"}`), at(30, "d", `{"id":1,"v":null}`, "null")
	again := at(40, "c", "null", `{"id":1,"v":null}`)
	for want, text := range map[string]string{
		`delete {"id":1,"v":"secret"}|`:                  stream(create, snapshotAt(20, "incremental", `{"id":1,"v":"secret"}`), erase),
		`update {"id":1,"v":"secret"}|{"id":1,"v":null}`: stream(create, erase, again),
		`update {"id":1}|{"id":1,"v":null}`:              stream(at(10, "c", "null", `{"id":2,"v":1}`), erase, again),
	} {
		store := openStore(t)
		load(t, store, text, "id")
		wantList(t, netChanges(t, store, 2), want)
	}
}

func TestAChangedKeyTakesValuesOnlyFromItsOwnDelete(t *testing.T) {
	rows := stream(at(10, "c", "null", `{"id":1,"doc":"one"}`), at(11, "c", "null", `{"id":5,"doc":"five"}`))
	other, erase := at(21, "d", `{"id":5,"doc":null}`, "null"), at(22, "d", `{"id":1,"doc":null}`, "null")
	create := at(22, "c", "null", `{"id":2,"doc":`+placeholder+`}`)
	for _, order := range [][]string{{other, create, erase}, {erase, other, create}, {other, erase, create}} {
		store := openStore(t)
		wantWarnings(t, warnings(t, store, rows+stream(order...)))
		wantList(t, state(t, store, "public.t"), `{"id":2,"doc":"one"}`)
	}
	store := openStore(t)
	load(t, store, rows+stream(other), "id")
	wantWarnings(t, warnings(t, store, create), "placeholder")
	wantList(t, state(t, store, "public.t"), `{"id":1,"doc":"one"}`, `{"id":2,"doc":`+placeholder+`}`)
}

func TestANullInTheOldImageFillsNoPlaceholder(t *testing.T) {
	store := openStore(t)
	wantWarnings(t, warnings(t, store, stream(at(10, "c", "null", `{"id":1,"doc":"big"}`),
		at(20, "u", `{"id":1,"doc":null}`, `{"id":1,"doc":`+placeholder+`}`))))
	wantList(t, state(t, store, "public.t"), `{"id":1,"doc":"big"}`)
}

func TestTheUserIsToldWhereRowsMayDiffer(t *testing.T) {
	insert := walTransaction(1, walRow("I", "", `{"id":1,"a":"x"}`))
	for text, want := range map[string][]string{
		at(10, "u", "null", `{"id":1,"v":`+placeholder+`}`):                 {"placeholder", "found no row"},
		insert + walTransaction(2, walRow("U", `{"id":2}`, `{"id":2}`)):     {"left out", "found no row"},
		insert + walTransaction(2, walRow("U", `{"id":1}`, `{"id":1}`)):     {"dropped or renamed"},
		insert + walTransaction(2, walRow("I", "", `{"id":1,"a":"y"}`)):     {"replaced a row"},
		insert + walTransaction(2, walRow("I", "", `{"id":2,"a":1,"b":1}`)): {"columns have changed"},
		insert + walTransaction(2, walRow("I", "", `{"a":"y","id":2}`)):     nil,
	} {
		wantWarnings(t, warnings(t, openStore(t), text), want...)
	}
	store := openStore(t)
	load(t, store, at(20, "c", "null", `{"id":1,"n":2}`), "id")
	wantWarnings(t, warnings(t, store, at(10, "c", "null", `{"id":1,"n":1}`)), "load files in order")
}

func TestANewSnapshotReplacesTheRows(t *testing.T) {
	one, two, three := `{"id":1}`, `{"id":2}`, `{"id":3}`
	first := stream(snapshotAt(50, "first", one), snapshotAt(50, "last", two))
	for _, test := range []struct {
		text           string
		rows, warnings []string
	}{
		{first + snapshotAt(90, "last", one), []string{one}, []string{"replaces"}},
		{stream(snapshotAt(50, "first", two), snapshotAt(90, "first", one)), []string{one}, []string{"replaces"}},
		{stream(at(10, "c", "null", two), snapshotAt(90, "true", one)), []string{one}, []string{"replaces"}},
		{stream(snapshotAt(50, "true", two), snapshotAt(90, "true", one)), []string{one, two}, []string{"remain"}},
		{first + stream(strings.Replace(at(60, "c", "null", one), `"t"`, `"emptied"`, 1), snapshotAt(90, "last", one)),
			[]string{one}, []string{"replaces", "emptied: the new snapshot had none"}},
		// Kafka's partitions may give a snapshot's rows in any order, and later changes among them.
		{stream(snapshotAt(50, "last", two), at(60, "c", "null", three), snapshotAt(50, "first", one)), []string{one, two, three}, nil},
	} {
		for _, key := range []string{"public.t=id", "public.t="} {
			store := openStore(t)
			wantWarnings(t, warnings(t, store, test.text, key), test.warnings...)
			wantWarnings(t, warnings(t, store, test.text, key))
			wantList(t, sorted(state(t, store, "public.t")), test.rows...)
		}
	}
}

func TestAnIncrementalSnapshotKeepsOtherRows(t *testing.T) {
	text := stream(at(10, "c", "null", `{"id":1}`), at(11, "c", "null", `{"id":2}`), snapshotAt(20, "incremental", `{"id":1}`))
	store := openStore(t)
	wantWarnings(t, warnings(t, store, text))
	wantList(t, state(t, store, "public.t"), `{"id":1}`, `{"id":2}`)
	wantWarnings(t, warnings(t, openStore(t), text, "public.t="), "doubled")
}

func TestASnapshotWithNoTransactionIDTakesFewCommits(t *testing.T) {
	var events []string
	for id := range 2000 {
		events = append(events, fmt.Sprintf(`{"op":"r","after":{"id":%d},"source":{"table":"t","snapshot":"incremental","ts_ms":%d}}`, id, id+1))
	}
	store := openStore(t)
	if first, again := load(t, store, stream(events...), "id"), load(t, store, stream(events[500:]...), "id"); first != 1 || again != 0 {
		t.Errorf("added %d and then %d commits, want 1 and 0", first, again)
	}
}

func TestOneNameInTwoDatabasesIsTwoTables(t *testing.T) {
	inUS := func(line string) string { return strings.Replace(line, `"shop"`, `"us"`, 1) }
	store := openStore(t)
	told := warnings(t, store, stream(at(10, "c", "null", `{"k":1,"in":"eu"}`), inUS(at(20, "c", "null", `{"k":1,"in":"us"}`))), "public.t=k")
	wantWarnings(t, told, "us.public.t")
	load(t, store, stream(inUS(at(30, "c", "null", `{"k":2,"in":"us"}`))), "k")
	wantList(t, state(t, store, "public.t"), `{"k":1,"in":"eu"}`)
	wantList(t, state(t, store, "us.public.t"), `{"k":1,"in":"us"}`, `{"k":2,"in":"us"}`)
}

func TestAWideRowKeepsTheOrderOfItsColumns(t *testing.T) {
	whole, odd := `{"id":1`, `{"id":1`
	for i := range 200 {
		column := fmt.Sprintf(`,"c%d":"value %[1]d"`, i)
		whole += column
		if i%2 == 1 {
			odd += column
		}
	}
	store := openStore(t)
	load(t, store, walTransaction(1, walRow("I", "", whole+"}"))+walTransaction(2, walRow("U", `{"id":1}`, odd+"}")))
	wantList(t, state(t, store, "public.t"), whole+"}")
}

func TestATransactionLargerThanTheBufferIsWholeOrAbsent(t *testing.T) {
	var rows []string
	for id := range 5 {
		rows = append(rows, walRow("I", "", fmt.Sprintf(`{"id":%d,"body":"%s"}`, id, strings.Repeat("x", handOverBytes/4))))
	}
	text := walTransaction(1, append(rows, walRow("U", `{"id":0}`, `{"id":9}`))...)
	store := openStore(t)
	_, err := tryLoad(t, store, text[:len(text)-10])
	wantError(t, err, "not stored")
	wantList(t, changes(t, store))
	load(t, store, text+text)
	if rows := state(t, store, "public.t"); len(rows) != 5 || len(rows[4]) != len(rows[0]) {
		t.Errorf("%d rows, or the last has lost its body", len(rows))
	}
}
