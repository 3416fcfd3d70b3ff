package changestream

import (
	"encoding/json"
	"errors"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/table"
)

// goldenDir is a database as format 2 stored it. It must never be written again.
const goldenDir = "testdata/v2"

var writeGolden = flag.Bool("write", false, "write the golden database; it refuses to replace one")

// A goldenTable is one table of that database.
type goldenTable struct {
	name string
	held string // what was loaded into it
	next string
	want []string // the changes that next adds
}

func goldenTables() []goldenTable {
	const one, two, three = `{"id":1}`, `{"id":2}`, `{"id":3}`
	insert := func(row string) string { return walRow("I", "", row) }
	inserted := func(version, row string) []string { return []string{version + " insert " + row + "||" + row} }
	framed := func(fields, row string) string {
		return stream(`{"action":"B",`+fields+`}`, insert(row), `{"action":"C",`+fields+`}`)
	}
	// Repeats count towards a transaction's size, so this one is large and yet stores one small row.
	wide := stream(strings.Replace(at(10, "c", "null", `{"id":1,"v":"`+strings.Repeat("x", 2000)+`"}`), `"lsn":10`, `"file":"bin.1","pos":10,"row":0`, 1))
	return []goldenTable{
		// It is first, since a new table is refused such a stream once any load has met a begin line.
		{"unframed", stream(insert(one), insert(two)), stream(insert(three)), inserted("3", three)},
		{"lsns", insertAt(1) + insertAt(2), insertAt(3), inserted("3", three)},
		{
			"timed", framed(`"lsn":"0/1","timestamp":"2026-01-31 08:00:00.123456+00"`, one),
			framed(`"lsn":"0/2","timestamp":"2026-01-31 08:00:01.123456+00"`, two), inserted("2", two),
		},
		{"xids", framed(`"xid":1`, one) + framed(`"xid":2`, two), framed(`"xid":3`, three), inserted("3", three)},
		{
			"snapshot", stream(snapshotAt(10, "first", one), snapshotAt(10, "last", two)),
			stream(snapshotAt(20, "true", three)), append([]string{"2 truncate ||"}, inserted("2", three)...),
		},
		// The load ended between the halves of a changed key, and only the deleted row has the value.
		{
			"moved", stream(at(10, "c", "null", `{"id":1,"v":"kept"}`), at(20, "d", one, "null")),
			stream(at(20, "c", "null", `{"id":2,"v":`+placeholder+`}`)), []string{`3 insert {"id":2}||{"id":2,"v":"kept"}`},
		},
		{
			"large", strings.Repeat(wide, 9000),
			stream(at(20, "c", "null", `{"id":2,"v":""}`)), []string{`2 insert {"id":2}||{"id":2,"v":""}`},
		},
		{
			"imported", stream(at(10, "c", "null", one), at(11, "c", "null", two)),
			stream(at(20, "c", "null", three)), inserted("2", three),
		},
	}
}

func (g goldenTable) log() string { return "public." + g.name }

// address points the helpers' events at this table, and names Debezium's connector.
func (g goldenTable) address(events string) string {
	return strings.NewReplacer(`"table":"t"`, `"table":"`+g.name+`"`, `"db":"shop"`, `"name":"east","db":"shop"`).Replace(events)
}

func openDir(t *testing.T, dir string) *table.Store {
	store, err := table.Open(dir, &table.Options{Table: TableOptions})
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return store
}

func openGolden(t *testing.T) *table.Store {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(goldenDir)))
	return openDir(t, dir)
}

func TestWriteGolden(t *testing.T) {
	if !*writeGolden {
		t.Skip("only for a new format, with -write")
	}
	must(t, os.Mkdir(goldenDir, 0o777))
	t.Cleanup(func() { must(t, os.RemoveAll(filepath.Join(goldenDir, "LOCK"))) })
	store := openDir(t, goldenDir)
	for _, g := range goldenTables() {
		load(t, store, g.address(g.held), "id")
		if g.name == "imported" { // A log without a record is imported by the next load.
			family, err := store.Binlog().Family(familyName)
			must(t, err)
			must(t, family.Delete(newHistory(family, g.log()).key(recordEntry)))
			load(t, store, g.address(g.held), "id")
		}
	}
}

func TestGoldenDatabaseResumes(t *testing.T) {
	for _, g := range goldenTables() {
		t.Run(g.name, func(t *testing.T) {
			store := openGolden(t)
			before := changes(t, store)
			summaries, err := tryLoad(t, store, g.address(g.held), "id")
			must(t, err)
			if len(summaries) != 1 || summaries[0].Commits != 0 || summaries[0].Repeats == 0 {
				t.Fatalf("loading again gave %+v, want only repeats", summaries)
			}
			wantList(t, changes(t, store), before...)

			load(t, store, g.address(g.next)) // With no key named, the record must supply it.
			want := before
			for _, change := range g.want {
				want = append(want, g.log()+" "+change)
			}
			wantList(t, sorted(changes(t, store)), sorted(want)...)
		})
	}
}

func TestGoldenWitnessesRefuseAnotherServer(t *testing.T) {
	store := openGolden(t)
	other := strings.NewReplacer(`"value":1`, `"value":9`, "08:00:00", "09:00:00")
	for _, g := range goldenTables() {
		if g.name != "lsns" && g.name != "timed" {
			continue
		}
		if _, err := tryLoad(t, store, g.address(other.Replace(g.held))); !errors.Is(err, binlog.ErrConflict) {
			t.Errorf("%s: another transaction at a held LSN gave %v", g.name, err)
		}
	}
}

// A load that finds no record imports the log in silence, so resuming alone would hide a renamed key.
func TestGoldenDatabaseHasEveryKindOfKey(t *testing.T) {
	family, err := openGolden(t).Binlog().Family(familyName)
	must(t, err)
	_, err = family.Get([]byte(framedKey))
	must(t, err)
	it, err := family.NewIter(nil, nil)
	must(t, err)
	kinds := map[byte]bool{}
	for ok := it.First(); ok; ok = it.Next() {
		for _, g := range goldenTables() {
			if rest, ours := strings.CutPrefix(string(it.Key()), string(newHistory(family, g.log()).prefix)); ours {
				kinds[rest[0]] = true
			}
		}
	}
	must(t, errors.Join(it.Err(), it.Close()))
	want := []byte{attemptEntry, deleteEntry, lsnEntry, importedEntry, recordEntry, timeEntry}
	if got := slices.Sorted(maps.Keys(kinds)); !slices.Equal(got, want) {
		t.Errorf("kinds = %q, want %q", got, want)
	}
}

// Some fields take a million commits to be set, so the golden database lacks them.
func TestRecordBytesAreFixed(t *testing.T) {
	const stored = `{"mark":"m","db":"d","server":"s","form":"LSNs","key":"\"id\"","mixed":true,"imported":true,"delete":true,` +
		`"streamed":1,"snapshot":{"id":"?","millis":2,"ended":true,"streamed":true},` +
		`"lsns":{"horizon":3,"newest":4,"since":5,"count":6,"lowest":7},"times":{"newest":8}}`
	want := record{
		Mark: "m", Database: "d", Server: "s", Form: withLSNs, Key: `"id"`, MixedColumns: true, Imported: true, EndsInDelete: true,
		StreamMillis: 1, Snapshot: snapshotState{ID: unknownSnapshot, Millis: 2, Ended: true, Streamed: true},
		LSNs: tally{Horizon: 3, Newest: 4, Since: 5, Count: 6, Lowest: 7}, Times: tally{Newest: 8},
	}
	var got record
	if err := json.Unmarshal([]byte(stored), &got); err != nil || got != want {
		t.Errorf("decoded as %+v, %v", got, err)
	}
	if encoded, err := json.Marshal(want); string(encoded) != stored {
		t.Errorf("encoded as %s, %v", encoded, err)
	}
}

// A record whose mark is not its log's is dropped, and an unknown form brings a false warning.
func TestGoldenRecordsAreRecognised(t *testing.T) {
	store := openGolden(t)
	family, err := store.Binlog().Family(familyName)
	must(t, err)
	forms := map[string]form{"unframed": unframed, "lsns": withLSNs, "timed": withLSNs, "xids": withoutLSNs}
	for _, g := range goldenTables() {
		r, _, err := newHistory(family, g.log()).record()
		must(t, err)
		newest, err := originAt(lookup(t, store, g.log()), 0)
		must(t, err)
		if r.Mark != newest.mark.String() || r.Form != forms[g.name] {
			t.Errorf("%s: the record is %+v, want the mark %q and the form %q", g.name, r, newest.mark, forms[g.name])
		}
	}
}
