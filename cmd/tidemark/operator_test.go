package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/cq"
)

type contentsFunc = func(t *testing.T, dir string) string

// largest returns the largest file in dir that matches pattern.
func largest(t *testing.T, dir, pattern string) (path string) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no %s in %s: %v", pattern, dir, err)
	}
	size := func(path string) int {
		info, err := os.Stat(path)
		must(t, err)
		return int(info.Size())
	}
	return slices.MaxFunc(paths, func(a, b string) int { return size(a) - size(b) })
}

func flipMiddleBit(t *testing.T, path string) {
	data, err := os.ReadFile(path)
	must(t, err)
	data[len(data)/2] ^= 1
	must(t, os.WriteFile(path, data, 0o644))
}

func TestReadingChangesNothing(t *testing.T) {
	skipInShort(t)
	t.Parallel()
	eachFixture(t, func(t *testing.T, dir string, contents contentsFunc) {
		before := fingerprint(t, dir)
		want := contents(t, dir)
		wantText(t, call(t, "check", dir).succeeds(), "is sound")
		wantText(t, call(t, "stats", dir).succeeds(), "L0  █", "read amplification", "write amplification 1.0", "0% expired")
		backup, rescued := newPath(t, "backup"), t.TempDir()
		call(t, "backup", dir, backup).succeeds()
		wantText(t, call(t, "salvage", dir, rescued).succeeds(), "Nothing was lost")
		wantEqual(t, fingerprint(t, dir), before)

		must(t, os.RemoveAll(dir))
		for _, copied := range []string{backup, rescued} {
			call(t, "compact", copied).succeeds()
			wantEqual(t, contents(t, copied), want)
		}
	})
}

func TestCheckFindsDamageAndSalvageStepsOverIt(t *testing.T) {
	skipInShort(t)
	t.Parallel()
	for _, pattern := range []string{"*.sst", "*.wal", "*.manifest"} {
		t.Run(pattern[2:], func(t *testing.T) {
			eachFixture(t, func(t *testing.T, dir string, contents contentsFunc) {
				whole, path, rescued := contents(t, dir), largest(t, dir, pattern), newPath(t, "rescued.db")
				flipMiddleBit(t, path)
				call(t, "check", dir).exits(exitFailure, path, "at offset", "tidemark salvage")
				inspection := call(t, "inspect", path)
				inspection.ended() // Alone, a log cannot always tell damage from a torn tail.
				wantText(t, inspection.stderr.String(), "offset")

				before := fingerprint(t, dir)
				type line struct {
					Type, Message string
					Complete      bool
				}
				lines := jsonLines[line](t, call(t, "salvage", "--json", dir, rescued).succeeds())
				wantEqual(t, fingerprint(t, dir), before)
				wantText(t, lines[0].Message, path)
				call(t, "check", rescued).succeeds()
				kept := contents(t, rescued)
				wantEqual(t, lines[len(lines)-1], line{Type: "summary", Complete: kept == whole})
				wantEqual(t, kept == whole, pattern == "*.manifest")
				wantSubset(t, kept, whole)
			})
		})
	}
}

// wantSubset checks that part has at least a quarter of the lines of whole, and no others.
func wantSubset(t *testing.T, part, whole string) {
	t.Helper()
	known := map[string]bool{}
	for _, line := range strings.Split(whole, "\n") {
		known[line] = true
	}
	lines := strings.Split(part, "\n")
	if i := slices.IndexFunc(lines, func(line string) bool { return !known[line] }); i >= 0 {
		t.Errorf("made up: %s", lines[i])
	}
	if 4*len(lines) < len(known) {
		t.Errorf("only %d lines of %d are left", len(lines), len(known))
	}
}

func TestCopiesNeedAnEmptyFolder(t *testing.T) {
	dir, taken := plainFixture(t), plainFixture(t)
	before := fingerprint(t, dir) + fingerprint(t, taken)
	for _, name := range []string{"backup", "salvage"} {
		call(t, name, dir, taken).exits(exitFailure, "already exists")
		call(t, name, dir, dir).exits(exitFailure, "already exists")
		call(t, name, dir, filepath.Join(dir, "inside")).exits(exitUsage, "outside the database")
		call(t, name, dir, filepath.Join(taken, "typo", "new")).exits(exitFailure, "typo does not exist")
	}
	wantEqual(t, fingerprint(t, dir)+fingerprint(t, taken), before)
}

func TestStatsShowsRowsetsAndTheExpiredShare(t *testing.T) {
	logs := binlogFixture(t, binlog.Range{First: 41, Last: 60})
	wantText(t, call(t, "stats", logs).succeeds(), "log/orders (tiered)", "[0-40]", "[61-180]", "not yet flushed")

	wantText(t, call(t, "stats", tableFixture(t, 100)).succeeds(), `the rows of table "users" at version 200`)
	wantText(t, call(t, "stats", messageFixture(t)).succeeds(), "a message store", "messages: 2000, queues: 1", "consumer groups: 1")

	queues := queueFixture(t)
	store, err := cq.Open(queues, nil)
	must(t, err)
	must(t, errors.Join(store.Expire(900_000), store.Close()))
	for _, stats := range jsonLines[familyStats](t, call(t, "stats", "--json", queues).succeeds()) {
		share := float64(stats.ExpiredBytes) / float64(stats.Bytes)
		if (stats.Family == "entries") != (0.1 < share && share < 0.4) {
			t.Errorf("a quarter of the entries have expired: %+v", stats)
		}
	}
	change := jsonLines[sizeChange](t, call(t, "compact", "--json", queues).succeeds())[0]
	if change.After > change.Before*9/10 {
		t.Errorf("compaction changed the size by %+v", change)
	}
}

func TestInspect(t *testing.T) {
	dir := plainFixture(t)
	table, renamed := largest(t, dir, "*.sst"), newPath(t, "attachment.bin")
	must(t, os.Link(table, renamed))
	wantText(t, call(t, "inspect", renamed).succeeds(), "is an sstable", "901", `from "user0000"`)
	wantEqual(t, strings.Count(call(t, "inspect", "--entries", table).succeeds(), "  set\tuser"), 901)
	wantText(t, call(t, "inspect", "--entries", largest(t, dir, "*.wal")).succeeds(), "set\tuser0999", "99 records")
	for _, path := range []string{largest(t, dir, "*.manifest"), filepath.Join(dir, "manifest.copy")} {
		wantText(t, call(t, "inspect", path).succeeds(), `"users" (leveled)`, "in "+filepath.Base(table), "closed cleanly")
	}
	for _, pattern := range []string{"*.sst", "*.wal", "*.manifest"} {
		lines := jsonLines[struct{ Type string }](t, call(t, "inspect", "--json", "--entries", largest(t, dir, pattern)).succeeds())
		wantEqual(t, fmt.Sprint(pattern, slices.Contains(lines, struct{ Type string }{})), fmt.Sprint(pattern, false))
	}
	call(t, "inspect", dir).exits(exitFailure, "tidemark stats")
	call(t, "inspect", "main.go").exits(exitFailure, "is not a Tidemark sstable")
	call(t, "inspect", "typo.sst").exits(exitFailure, "does not exist")
}

func TestDemo(t *testing.T) {
	skipInShort(t)
	t.Parallel()
	temporary := t.TempDir()
	demo := func(args ...string) *process {
		return call(t, append([]string{"demo"}, args...)...).withEnv("TMPDIR=" + temporary).withEnv("TMP=" + temporary)
	}
	isEmpty := func() bool {
		entries, err := os.ReadDir(temporary)
		return err == nil && len(entries) == 0
	}
	wantText(t, demo("--messages", "20000").succeeds(),
		"Indexed 20,000 messages", "dropped 10,000 entries", "versions 1-", "[501-520]", "Both now read the same 37,125 rows",
		"Made 100,000 upserts", "all but 10 versions expired", "Published 2,000 messages", "its lag is 1,000")
	endless := demo("--messages", "1000000000").start()
	endless.eventually(func() bool { return !isEmpty() })
	endless.interrupt().exits(exitFailure, "interrupted")
	if !isEmpty() {
		t.Error("the temporary folder is left")
	}
}
