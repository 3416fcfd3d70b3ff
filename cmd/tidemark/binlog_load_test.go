package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidemark/tidemark/binlog"
)

const streamSamples = "internal/changestream/testdata/"

func readText(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func wantSameOutput(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got:\n%.2000s\nwant:\n%.2000s", got, want)
	}
}

type loadedLog struct {
	Log           string
	Commits, Rows int
	AlreadyHeld   int `json:"already_held"`
}

func TestLoadedStateEqualsPostgreSQL(t *testing.T) {
	db, changes := filepath.Join(t.TempDir(), "db"), sharedData(t, "wal2json/changes.jsonl")
	first := jsonLines[loadedLog](t, call(t, "binlog", "load", "--json", db, changes).succeeds())
	again := jsonLines[loadedLog](t, call(t, "binlog", "load", "--json", db, changes).succeeds())
	if len(first) != 5 || len(again) != 5 {
		t.Fatalf("loaded %v and then %v, want 5 logs", first, again)
	}
	for i, loaded := range first {
		if want := (loadedLog{Log: loaded.Log, AlreadyHeld: loaded.Commits}); again[i] != want {
			t.Errorf("the second load gave %v, want %v", again[i], want)
		}
		table := readText(t, sharedData(t, "wal2json/final."+loaded.Log+".jsonl"))
		state := call(t, "binlog", "state", "--json", db, loaded.Log).exits(exitSuccess)
		wantSameOutput(t, state.stdout.String(), table)
		wantSameOutput(t, state.stderr.String(), "")
	}
}

func TestLoadDebeziumFromMySQL(t *testing.T) {
	for _, name := range []string{"exclude", "include"} {
		for _, key := range []string{"--key=id", "--key=inventory.products="} {
			db := filepath.Join(t.TempDir(), "db")
			call(t, "binlog", "load", key, db, sharedData(t, "debezium/debezium-data-schema-"+name+".txt")).succeeds()
			state := call(t, "binlog", "state", "--json", db, "inventory.products").succeeds()
			rows := strings.Split(strings.TrimSpace(state), "\n")
			if len(rows) != 10 {
				t.Fatalf("want 10 rows:\n%s", state)
			}
			for i, row := range rows {
				wantText(t, row, fmt.Sprintf(`{"id":%d,`, 101+i))
			}
			wantText(t, rows[5], `"18oz carpenter hammer"`)
			wantText(t, rows[6], `"weight":5.099999904632568}`)
			wantText(t, rows[9], `"weight":0.5}`)
		}
	}
}

func TestLoadDebeziumWithoutOldValues(t *testing.T) {
	db, changes := filepath.Join(t.TempDir(), "db"), sharedData(t, "debezium/debezium-postgres-data-replica-identity.txt")
	call(t, "binlog", "load", db+"2", changes).exits(exitFailure, "line 10: ", "--key", "names no key")
	call(t, "binlog", "load", "--key", "id", db, changes).exits(exitFailure, "line 16: ", "cannot be identified")
	wantText(t, call(t, "binlog", "state", db, "inventory.products").succeeds(), `"id":111,`, `"weight":5.17}`)
}

func TestInterruptedLoadResumes(t *testing.T) {
	db, text := filepath.Join(t.TempDir(), "db"), readText(t, streamSamples+"full.jsonl")
	reader, writer, err := os.Pipe()
	must(t, err)
	defer writer.Close()
	defer reader.Close()
	loading := call(t, "binlog", "load", db, "-").withStdin(reader).start()
	// More blank lines than the pipe and the program can buffer, so that the first half has been stored.
	half := text[:strings.Index(text, `{"action":"I","xid":744`)]
	_, err = io.WriteString(writer, half+strings.Repeat("\n", 2<<20))
	must(t, err)
	wantText(t, loading.interrupt().exits(exitFailure, "interrupted").stdout.String(), "public.docs_full")
	loaded := jsonLines[loadedLog](t, call(t, "binlog", "load", "--json", db, "-").withStdin(strings.NewReader(text)).succeeds())
	if bag, docs := loaded[0], loaded[1]; bag.Commits != 3 || docs.Commits != 0 || docs.AlreadyHeld != 4 {
		t.Errorf("the second load gave %v", loaded)
	}
	wantSameOutput(t, call(t, "binlog", "state", db, "public.docs").succeeds(), readText(t, streamSamples+"final.public.docs.jsonl"))
}

func TestLoadWarnsOfRepeatsToldByContent(t *testing.T) {
	db := filepath.Join(t.TempDir(), "db")
	call(t, "binlog", "load", db, streamSamples+"defaults.jsonl").exits(exitSuccess, "names no key for public.docs")
	call(t, "binlog", "load", db, streamSamples+"defaults.jsonl").exits(exitSuccess, "include-lsn")
}

func TestLiveLoadIsSyncedWhileItWaits(t *testing.T) {
	store, err := binlog.Open(t.TempDir(), nil)
	must(t, err)
	defer store.Close()
	log, err := store.Log("t")
	must(t, err)
	defer syncEvery(time.Millisecond, store)()
	for range 2 {
		before, deadline := store.Metrics().Syncs, time.Now().Add(time.Minute)
		_, err = log.Append(binlog.Commit{})
		must(t, err)
		for ; store.Metrics().Syncs == before; time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("the commit was never synced")
			}
		}
	}
}

func TestLoadLargeValue(t *testing.T) {
	size := 2 << 20
	if os.Getenv("TIDEMARK_LONG") != "" {
		size = 64 << 20
	}
	db, body := filepath.Join(t.TempDir(), "db"), strings.Repeat("x", size)
	event := `{"op":"%s","after":{"id":1,"body":"%s","n":%d},"source":{"db":"d","table":"t"}}` + "\n"
	text := fmt.Sprintf(event, "c", body, 1) + fmt.Sprintf(event, "u", "__debezium_unavailable_value", 2)
	call(t, "binlog", "load", "--key", "id", db, "-").withStdin(strings.NewReader(text)).succeeds()
	wantSameOutput(t, call(t, "binlog", "state", db, "d.t").succeeds(), `{"id":1,"body":"`+body+`","n":2}`+"\n")
}

func TestWrongCallsOnChangeStreams(t *testing.T) {
	db := filepath.Join(t.TempDir(), "db")
	call(t, "binlog", "load", db, "nonesuch.jsonl").exits(exitFailure, "nonesuch.jsonl does not exist")
	call(t, "binlog", "load", "--key", "a,", db, "-").exits(exitUsage, "--key")
	call(t, "binlog", "read", db, "t").exits(exitFailure, "does not exist")
	call(t, "binlog", "state", db, "t").exits(exitFailure, "does not exist")
	if _, err := os.Stat(db); err == nil {
		t.Error("a wrong call created the database")
	}
	call(t, "binlog", "load", db, "-").exits(exitSuccess, "holds no changes")
	call(t, "binlog", "load", db, streamSamples+"format1.jsonl").exits(exitFailure, "format1.jsonl: line 1: ", "format-version")
	call(t, "binlog", "state", db, "nonesuch").exits(exitFailure, "nonesuch")
	call(t, "binlog", "read", "--mode", "all", db, "t").exits(exitUsage, "min-delta")
	call(t, "binlog", "read", "--from", "-1", db, "t").exits(exitUsage, "want a version")
	call(t, "binlog", "read", "--from", "3", "--to", "2", db, "t").exits(exitUsage, "below")
	call(t, "binlog", "read", "--from", "3", "--since", "2026-01-31", db, "t").exits(exitUsage, "not both")
}

func TestReadModesAndRanges(t *testing.T) {
	db := filepath.Join(t.TempDir(), "db")
	event := `{"op":"%s","before":%s,"after":%s,"source":{"db":"d","table":"t","ts_ms":%d000}}` + "\n"
	text := fmt.Sprintf(event, "c", "null", `{"id":1,"n":1.0}`, 1) + fmt.Sprintf(event, "u", `{"id":1}`, `{"id":1,"n":2.0}`, 2) +
		fmt.Sprintf(event, "c", "null", `{"id":2,"n":0}`, 3) + fmt.Sprintf(event, "d", `{"id":2}`, "null", 4)
	wantText(t, call(t, "binlog", "load", "--key", "id", db, "-").withStdin(strings.NewReader(text)).succeeds(), "COMMITS", "d.t")
	type change struct {
		Version int
		Op      string
	}
	for flags, want := range map[string]string{
		"":                          "[{1 insert} {2 update} {3 insert} {4 delete}]",
		"--mode append-only":        "[{1 insert} {3 insert}]",
		"--mode min-delta":          "[{2 insert}]",
		"--mode min-delta --from 2": "[{2 update}]",
		"--since 1500 --to 3":       "[{2 update} {3 insert}]",
		"--since 3500 --to 1":       "[]",
		"--since 2026-01-31":        "[]",
	} {
		output := call(t, append([]string{"binlog", "read", "--json", db, "d.t"}, strings.Fields(flags)...)...).succeeds()
		wantSameOutput(t, fmt.Sprint(jsonLines[change](t, output)), want)
	}
	wantSameOutput(t, call(t, "binlog", "read", "--json", "--to", "1", db, "d.t").succeeds(),
		`{"version":1,"index":0,"time":"1970-01-01T00:00:01.000Z","op":"insert","key":{"id":1},"before":null,"after":{"id":1,"n":1.0}}`+"\n")
	wantSameOutput(t, call(t, "binlog", "read", "--from", "4", db, "d.t").succeeds(),
		`4.0  1970-01-01T00:00:04.000Z  delete  key {"id":2}  before {"id":2,"n":0}`+"\n")
	wantSameOutput(t, call(t, "binlog", "state", "--to", "1", db, "d.t").succeeds(), `{"id":1,"n":1.0}`+"\n")
	call(t, "binlog", "read", "--to", "5", db, "d.t").exits(exitFailure, "5")
}

func TestReadAndStateOfAnyLog(t *testing.T) {
	db := filepath.Join(t.TempDir(), "db")
	store, err := binlog.Open(db, nil)
	must(t, err)
	log, err := store.Log("raw")
	must(t, err)
	for _, version := range []uint64{1, 2, 5} {
		row := binlog.Row{Op: binlog.Update, Key: []byte("\x1b[2J\u009b"), After: []byte{0xff}}
		_, err := log.Append(binlog.Commit{Version: version, Rows: []binlog.Row{row}})
		must(t, err)
	}
	must(t, log.Expire(2))
	must(t, store.Close())
	const gap, key = "the log lacks [3-4]", `"key":"\u001b[2J\u009b"`
	wantText(t, call(t, "binlog", "read", "--json", db, "raw").exits(exitSuccess, gap).stdout.String(), key, `"after_base64":"/w=="`)
	wantText(t, call(t, "binlog", "read", db, "raw").succeeds(), `key \x1b[2J\xc2\x9b  after \xff`)
	state := call(t, "binlog", "state", "--json", db, "raw").exits(exitSuccess, gap, "first versions", "1 update or delete found no row")
	wantSameOutput(t, state.stdout.String(), `{`+key+`,"value_base64":"/w=="}`+"\n")
	wantSameOutput(t, call(t, "binlog", "state", db, "raw").succeeds(), `\x1b[2J\xc2\x9b`+"\t"+`\xff`+"\n")
	call(t, "binlog", "read", "--from", "1", db, "raw").exits(exitFailure, "expired")
	call(t, "binlog", "read", "--since", "2001-01-01", db, "raw").exits(exitSuccess, "starting at version 2; the log lacks")
}

func TestRowsKeepTheirSpellingUnlessATerminalWouldObeyIt(t *testing.T) {
	const plain = "{\"id\":1,\"text\":\"\u00a0\u200d\u2028\"}"
	db, event := filepath.Join(t.TempDir(), "db"), `{"op":"c","after":%s,"source":{"db":"d","table":"t"}}`+"\n"
	text := fmt.Sprintf(event+event+event, plain, "{\"id\":2,\"text\":\"\u009b\"}", "{\"id\":3,\"text\":\"\u202e\"}")
	call(t, "binlog", "load", "--key", "id", db, "-").withStdin(strings.NewReader(text)).succeeds()
	for _, command := range []string{"state", "state --json", "read", "read --json"} {
		output := call(t, append(strings.Fields("binlog "+command), db, "d.t")...).succeeds()
		wantText(t, output, plain, `"\u009b"`, `"\u202e"`)
	}
}
