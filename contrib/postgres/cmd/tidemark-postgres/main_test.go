package main

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/contrib/postgres"
	"github.com/tidemark/tidemark/contrib/postgres/internal/pgtest"
)

var must = pgtest.Must

const (
	asCommand = "TIDEMARK_TEST_AS_COMMAND"
	token     = "a-token"
)

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	os.Exit(m.Run())
}

// A process is the command, started any number of times with the same arguments.
type process struct {
	t      testing.TB
	args   []string
	cmd    *exec.Cmd // nil unless it runs
	output bytes.Buffer
}

func startProcess(t testing.TB, args ...string) *process {
	p := &process{t: t, args: args}
	t.Cleanup(func() {
		if p.cmd != nil {
			p.kill()
		}
		if t.Failed() {
			t.Logf("the end of the command's output:\n%s", p.output.Bytes()[max(0, p.output.Len()-5000):])
		}
	})
	p.start()
	return p
}

func (p *process) start() {
	p.cmd = exec.Command(os.Args[0], p.args...)
	p.cmd.Env = append(os.Environ(), asCommand+"=1", "TIDEMARK_TOKEN="+token)
	p.cmd.Stderr = &p.output
	must(p.t, p.cmd.Start())
}

func (p *process) end(signal os.Signal) *os.ProcessState {
	_ = p.cmd.Process.Signal(signal) // If it has ended, its state says how.
	_ = p.cmd.Wait()
	state := p.cmd.ProcessState
	p.cmd = nil
	return state
}

func (p *process) kill() {
	if state := p.end(os.Kill); state.Exited() {
		p.t.Errorf("the command ended by itself: %v", state)
	}
}

func (p *process) interrupt() *os.ProcessState {
	state := p.end(os.Interrupt)
	if !state.Success() {
		p.t.Errorf("the interrupted command: %v", state)
	}
	return state
}

func freeAddress(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

func wantExit(t *testing.T, want int, words string, args ...string) {
	t.Helper()
	var output bytes.Buffer
	got := run(context.Background(), args, &output, &output)
	if got != want || !strings.Contains(output.String(), words) || strings.Contains(output.String(), pgtest.Password) {
		t.Errorf("%q exits with %d, want %d with %q and no password:\n%s", args, got, want, words, &output)
	}
}

func TestMistakesAreNamedAndMakeNothing(t *testing.T) {
	t.Setenv("TIDEMARK_TOKEN", "")
	dir := filepath.Join(t.TempDir(), "db")
	url := "postgres://u:" + pgtest.Password + "@" + freeAddress(t) + "/db"
	wantExit(t, 0, "--listen HOST:PORT", "--help")
	wantExit(t, exitUsage, "got 1", url)
	wantExit(t, exitUsage, "out of place", url, dir)
	wantExit(t, exitUsage, "out of place", dir, "--max-age", url)
	wantExit(t, exitUsage, "malformed", dir, url+"?sslmode=perhaps")
	wantExit(t, exitUsage, "does not go with", dir, url, "--remove", "--recopy")
	wantExit(t, exitUsage, "negative", dir, url, "--max-bytes=-1")
	wantExit(t, exitUsage, "nowhere", dir, url, "--listen", "nowhere")
	wantExit(t, exitUsage, "empty", dir, url, "--listen", freeAddress(t), "--token-file", os.DevNull)
	wantExit(t, exitFailure, "no such file", dir, url, "--remove")
	if _, err := os.Stat(dir); err == nil {
		t.Error("a refused command made the database")
	}
	wantExit(t, exitFailure, "refused", dir, url)
}

func TestLostSlotSaysWhatToDoAndRemoveCleansUp(t *testing.T) {
	server, dir := pgtest.Start(t), t.TempDir()
	server.Exec(`CREATE TABLE t AS SELECT 1 AS n`)
	p := startProcess(t, dir, server.URL())
	server.Await(`SELECT count(*) = 1 FROM pg_stat_replication WHERE flush_lsn IS NOT NULL`)
	p.interrupt()
	if output := p.output.String(); !strings.Contains(output, `copied "public.t": 1 rows`) || strings.Contains(output, pgtest.Password) {
		t.Errorf("the command printed:\n%s", output)
	}
	server.Await(`SELECT NOT active FROM pg_replication_slots`)
	server.Exec(`SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots`)
	wantExit(t, exitFailure, "--recopy", dir, server.URL())
	wantExit(t, 0, "", "--remove", dir, server.URL())
	server.Await(`SELECT count(*) = 0 FROM pg_publication`)
}

func TestProgressGivesWayToTheLogOnATerminal(t *testing.T) {
	var out strings.Builder
	d := &display{out: &out, terminal: true}
	d.showProgress(postgres.Progress{Table: "a\x1b", Rows: 1, Estimate: 3})
	fmt.Fprintln(d, "a warning")
	d.showProgress(postgres.Progress{Table: "a\x1b", Rows: 4, Estimate: 3, Done: true})
	if want := "copying \"a\\x1b\": 1 of about 3 rows\r\x1b[Ka warning\ncopied \"a\\x1b\": 4 rows\n"; out.String() != want {
		t.Errorf("printed %q, want %q", &out, want)
	}
}
