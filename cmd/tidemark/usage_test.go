package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/cmd/tidemark/internal/rocketmq/logtest"
	"github.com/tidemark/tidemark/cmd/tidemark/internal/stores"
)

func TestEveryCommandHasHelpAndDocs(t *testing.T) {
	skipInShort(t)
	t.Parallel()
	docs, err := os.ReadFile(filepath.Join("..", "..", "docs", "cli.md"))
	must(t, err)
	list := call(t, "--help").succeeds()
	wantText(t, call(t, "--version").succeeds(), "built with go")
	for _, cmd := range commands() {
		wantText(t, list, "  "+cmd.name+"  ")
		help := call(t, append(strings.Fields(cmd.name), "--help")...).succeeds()
		wantText(t, help, "Example:\n  tidemark "+cmd.name, "--json")
		flags := flag.NewFlagSet(cmd.name, flag.ContinueOnError)
		cmd.setup(flags)
		words := []string{"`" + strings.TrimSpace(cmd.name+" "+cmd.args) + "`"}
		flags.VisitAll(func(f *flag.Flag) { words = append(words, "`--"+f.Name) })
		for _, word := range words {
			if !strings.Contains(string(docs), word) {
				t.Errorf("docs/cli.md lacks %s of %s", word, cmd.name)
			}
		}
	}
}

func TestWrongCalls(t *testing.T) {
	for args, text := range map[string]string{
		"":                         "a command is missing",
		"cq":                       "cq index",
		"frobnicate":               `unknown command "frobnicate"`,
		"dump db":                  `did you mean "cq dump"`,
		"check":                    "DB is missing",
		"check a b":                `unexpected argument "b"`,
		"check --fast db":          "unknown flag --fast",
		"cq pull db t 0 --limit":   "--limit needs a value",
		"cq index --memory 1x a b": "64MiB",
	} {
		wantEqual(t, call(t, strings.Fields(args)...).exits(exitUsage, text, "--help").stdout.String(), "")
	}
}

// callOn fills a command's arguments in, with db as the database and all else in order.
func callOn(t *testing.T, cmd command, db string) *process {
	log := logtest.New(t, 1024)
	log.Fill("t", 0, 0, 1)
	values := map[string]string{
		"DB": db, "COMMITLOG_DIR": log.Dir, "NEW_DIR": newPath(t, "new"), "FILE": "main.go", "SOURCE": "main.go",
	}
	if cmd.name == "binlog export" {
		values["FILE"] = values["NEW_DIR"]
	}
	args := strings.Fields(cmd.name)
	for _, name := range strings.Fields(cmd.args) {
		if value, ok := values[name]; ok {
			args = append(args, value)
		} else if !isOptional(name) || cmd.name == "binlog clone" {
			args = append(args, "0")
		}
	}
	if cmd.name == "binlog serve" {
		args = append(args, "--listen", "127.0.0.1:0")
	}
	return call(t, args...)
}

// kindFor returns the one kind of database that a command takes, if it does not take any.
func kindFor(cmd command) (_ *stores.Kind, isPicky bool) {
	kind, isPicky := map[string]*stores.Kind{
		"cq": stores.Queues, "mq": stores.Messages, "binlog": stores.Logs, "get": stores.Plain, "scan": stores.Plain,
	}[strings.Fields(cmd.name)[0]]
	return kind, isPicky
}

func TestEveryCommandSaysWhatIsWrongWithItsDatabase(t *testing.T) {
	skipInShort(t)
	t.Parallel()
	dirs := map[*stores.Kind]string{stores.Queues: queueFixture(t), stores.Logs: binlogFixture(t, binlog.Range{}), stores.Plain: plainFixture(t), stores.Messages: messageFixture(t)}
	absent, empty := newPath(t, "typo.db"), t.TempDir()
	unchanged := func() string {
		return fingerprint(t, empty) + fingerprint(t, dirs[stores.Queues]) + fingerprint(t, dirs[stores.Logs]) + fingerprint(t, dirs[stores.Plain]) +
			fingerprint(t, dirs[stores.Messages])
	}
	before := unchanged()
	for _, cmd := range commands() {
		if !strings.HasPrefix(cmd.args, "DB") {
			continue
		}
		callOn(t, cmd, "usage_test.go").exits(exitFailure, "is a file")
		if makesIt := cmd.name == "cq index" || cmd.name == "binlog load" || cmd.name == "binlog clone" || cmd.name == "mq publish"; !makesIt {
			callOn(t, cmd, absent).exits(exitFailure, absent+" does not exist")
			callOn(t, cmd, empty).exits(exitFailure, "holds no Tidemark database")
		}
		want, isPicky := kindFor(cmd)
		for found, dir := range dirs {
			if isPicky && found != want {
				callOn(t, cmd, dir).exits(exitFailure, "is a "+found.Noun+", not a "+want.Noun)
			}
		}
	}
	wantAbsent(t, absent)
	wantEqual(t, unchanged(), before)
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]int64{"4096": 4096, "64MiB": 64 << 20, "1.5 GB": 1_500_000_000, "2k": 2048} {
		got, err := parseSize(text)
		wantEqual(t, fmt.Sprint(got, err), fmt.Sprint(want, nil))
	}
	for _, text := range []string{"", "MiB", "-1", "1e3", "1.2.3", "9999999TiB"} {
		if got, err := parseSize(text); err == nil {
			t.Errorf("%q was read as %d", text, got)
		}
	}
	wantEqual(t, formatSize(1023)+formatSize(1<<20-1), "1023 B1.0 MiB")
}

func TestProgressGivesWayToNotes(t *testing.T) {
	var screen strings.Builder
	c, p := newConsole(&screen, &screen), &progress{label: "copying"}
	p.done.Store(1 << 20)
	p.total.Store(4 << 20)
	line := p.line(2 * time.Second)
	wantEqual(t, line, "copying █████···············  25%  1.0 MiB of 4.0 MiB  512.0 KiB/s")
	c.setStatus(line)
	c.warnf("slow")
	wantEqual(t, screen.String(), line+"\r"+strings.Repeat(" ", len([]rune(line)))+"\rwarning: slow\n")
}
