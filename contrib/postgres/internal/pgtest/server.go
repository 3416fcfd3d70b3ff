// Package pgtest starts PostgreSQL servers for tests, and says what a mirror of one must hold.
package pgtest

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// Password is that of the superuser postgres, which the server asks for.
const Password = "s3cr3t-pw"

// Long reports whether the long forms of the tests are wanted.
func Long() bool { return os.Getenv("TIDEMARK_LONG") == "1" }

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually repeats check until it passes. Its limit only keeps a broken test from hanging.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	patience := time.Minute
	if _, benchmark := t.(*testing.B); benchmark || Long() {
		patience *= 15
	}
	deadline := time.Now().Add(patience)
	for {
		began := time.Now()
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting: %v", err)
		}
		time.Sleep(20*time.Millisecond + 4*time.Since(began))
	}
}

// findPrograms returns the folder of PostgreSQL's programs: $PGBIN, one on the PATH, or Debian's.
func findPrograms(t testing.TB) string {
	if dir := os.Getenv("PGBIN"); dir != "" {
		return dir
	}
	if path, err := exec.LookPath("initdb"); err == nil {
		path, err = filepath.EvalSymlinks(path) // The other programs may have no link.
		Must(t, err)
		return filepath.Dir(path)
	}
	if paths, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(paths) > 0 {
		return filepath.Dir(paths[len(paths)-1])
	}
	if os.Getenv("CI") == "true" {
		t.Fatal("PostgreSQL is not installed")
	}
	t.Skip("PostgreSQL is not installed")
	return ""
}

// A Server listens on loopback, and keeps its files in a temporary folder.
type Server struct {
	t        testing.TB
	programs string
	dir      string
	port     int
	settings []string
	process  *exec.Cmd
	exited   chan struct{}
}

// Start makes a server with the settings, such as "fsync=on". It ends with the test.
func Start(t testing.TB, settings ...string) *Server {
	t.Helper()
	s := &Server{t: t, programs: findPrograms(t), settings: settings}
	var err error
	s.dir, err = os.MkdirTemp("", "tidemark-postgres") // Another user cannot enter t.TempDir.
	Must(t, err)
	t.Cleanup(func() {
		s.Stop()
		if t.Failed() {
			log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
			t.Logf("the end of the server's log:\n%s", log[max(0, len(log)-3000):])
		}
		Must(t, os.RemoveAll(s.dir))
	})
	Must(t, os.WriteFile(filepath.Join(s.dir, "password"), []byte(Password), 0o644))
	initdb := s.command("initdb", "-D", "data", "-U", "postgres", "-A", "password", "--pwfile=password", "-E", "UTF8", "--locale=C", "--no-sync")
	if out, err := initdb.CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	s.port = listener.Addr().(*net.TCPAddr).Port
	Must(t, listener.Close())
	s.Restart()
	return s
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.programs, program), args...)
	attributes, err := serverAttributes(s.dir)
	Must(s.t, err)
	cmd.Dir = s.dir
	cmd.SysProcAttr = attributes
	return cmd
}

// Restart starts the server after Stop or Kill, and waits until it answers.
func (s *Server) Restart() {
	s.t.Helper()
	s.launch()
	Eventually(s.t, func() error {
		select {
		case <-s.exited: // The children of a killed server may still hold its memory.
			s.launch()
		default:
		}
		_, err := s.Try("SELECT")
		return err
	})
}

func (s *Server) launch() {
	args := []string{"-D", "data", "-h", "127.0.0.1", "-p", strconv.Itoa(s.port), "-k", ""}
	for _, setting := range append([]string{"wal_level=logical", "fsync=off"}, s.settings...) {
		args = append(args, "-c", setting)
	}
	log, err := os.OpenFile(filepath.Join(s.dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	Must(s.t, err)
	defer log.Close()
	process, exited := s.command("postgres", args...), make(chan struct{})
	process.Stderr = log
	Must(s.t, process.Start())
	go func() {
		_ = process.Wait() // It is often killed.
		close(exited)
	}()
	s.process = process
	s.exited = exited
}

// Stop shuts the server down in good order.
func (s *Server) Stop() { s.end(os.Interrupt) }

// Kill is kill -9.
func (s *Server) Kill() { s.end(os.Kill) }

func (s *Server) end(signal os.Signal) {
	if s.process != nil {
		_ = s.process.Process.Signal(signal) // It may have ended already.
		<-s.exited
	}
}

// URL leads to the database postgres, as the superuser.
func (s *Server) URL() string { return s.URLOf("postgres", Password, "postgres") }

// URLOf leads to any database as any role.
func (s *Server) URLOf(role, password, database string) string {
	return fmt.Sprintf("postgres://%s:%s@127.0.0.1:%d/%s?sslmode=disable", role, password, s.port, database)
}

// Pgbench returns a command that runs pgbench on the server.
func (s *Server) Pgbench(args ...string) *exec.Cmd {
	return s.command("pgbench", append(args, s.URL())...)
}

// Try runs statements, as one transaction, and returns the first column of the last one's rows.
func (s *Server) Try(sql string) ([]string, error) {
	ctx := context.Background()
	conn, err := pgconn.Connect(ctx, s.URL()+"&TimeZone=UTC")
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx)
	results, err := conn.Exec(ctx, sql).ReadAll()
	if err != nil {
		return nil, fmt.Errorf("%.200s: %w", sql, err)
	}
	var values []string
	for _, row := range results[len(results)-1].Rows {
		if len(row) > 0 {
			values = append(values, string(row[0]))
		}
	}
	return values, nil
}

// Exec is Try for each argument in turn, and ends the test on an error.
func (s *Server) Exec(transactions ...string) (values []string) {
	s.t.Helper()
	for _, sql := range transactions {
		var err error
		values, err = s.Try(sql)
		Must(s.t, err)
	}
	return values
}

// Await waits until a query gives true.
func (s *Server) Await(query string) {
	s.t.Helper()
	Eventually(s.t, func() error {
		values, err := s.Try(query)
		if err == nil && (len(values) != 1 || values[0] != "t") {
			err = fmt.Errorf("%s gives %q", query, values)
		}
		return err
	})
}

// AwaitSlot waits until the one follower has acknowledged all that is committed now.
func (s *Server) AwaitSlot() {
	s.t.Helper()
	end := s.Exec("SELECT pg_current_wal_lsn()")[0]
	s.Await("SELECT least(confirmed_flush_lsn, flush_lsn) >= '" + end + `'
		FROM pg_replication_slots JOIN pg_stat_replication ON pid = active_pid WHERE flush_lsn IS NOT NULL`)
}
