package changestream

import (
	"slices"
	"testing"

	"github.com/tidemark/tidemark/binlog"
)

func row(op binlog.Op, key, before, after string) binlog.Row {
	return binlog.Row{Op: op, Key: []byte(key), Before: []byte(before), After: []byte(after)}
}

func tableOf(rows ...binlog.Row) *Table {
	table := new(Table)
	for _, r := range rows {
		table.apply(r)
	}
	return table
}

func TestRowsAreInKeyOrder(t *testing.T) {
	want := []string{
		`{"k":-9007199254740993}`, `{"k":-9007199254740992}`, `{"k":-1.5}`, `{"k":"a","l":2}`, `{"k":"a","l":10}`, `{"k":"a b"}`,
		`{"k":2}`, `{"k":10}`, `{"k":99999999999999999999}`, `{"k":100000000000000000000}`,
	}
	var table Table
	for _, key := range slices.Backward(want) {
		table.apply(row(binlog.Insert, key, "", key))
	}
	wantList(t, rowsOf(&table), want...)
}

func TestKeylessRowsMatchOnTheMostColumns(t *testing.T) {
	table := tableOf(
		row(binlog.Insert, "", "", `{"a":1}`), row(binlog.Insert, "", "", `{"a":1}`), row(binlog.Insert, "", "", `{"a":1,"b":2}`),
		row(binlog.Delete, "", `{"a":1,"b":2}`, ""),
		row(binlog.Update, "", `{"a":1,"b":0}`, `{"a":5,"b":0}`),
		row(binlog.Delete, "", `{"a":9,"b":0}`, ""))
	wantList(t, rowsOf(table), `{"a":5,"b":0}`, `{"a":1}`)
	if table.Unmatched() != 1 {
		t.Errorf("Unmatched = %d, want 1", table.Unmatched())
	}
}

func TestRowsSurviveAChangeOfKeyColumns(t *testing.T) {
	table := tableOf(
		row(binlog.Insert, `{"a":1}`, "", `{"a":1,"b":7}`), row(binlog.Insert, `{"a":2}`, "", `{"a":2,"b":8}`),
		row(binlog.Update, `{"b":7}`, "", `{"a":3,"b":7}`), row(binlog.Delete, `{"b":8}`, "", ""))
	wantList(t, rowsOf(table), `{"a":3,"b":7}`)
}

func TestRowsOfAnyBytes(t *testing.T) {
	table := tableOf(row(binlog.Insert, "b", "", "\xff"), row(binlog.Insert, "a", "", ""), row(binlog.Insert, "", "", "loose"),
		row(binlog.Update, "c", "", "3"), row(binlog.Update, "a", "", "1"), row(binlog.Delete, "b", "", ""))
	wantList(t, rowsOf(table), "loose", "1", "3")
}
