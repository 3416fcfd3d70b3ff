package main

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/tidemark/tidemark/contrib/postgres/internal/pgtest"
	"github.com/tidemark/tidemark/table"
)

// Each benchmark is one long run: use -benchtime=1x.

const streaming = `SELECT count(*) = 1 FROM pg_stat_replication WHERE flush_lsn IS NOT NULL`

func findNumber(b *testing.B, pattern string, text []byte) float64 {
	match := regexp.MustCompile(pattern).FindSubmatch(text)
	if match == nil {
		b.Fatalf("no %s in:\n%s", pattern, text)
	}
	number, err := strconv.ParseFloat(string(match[1]), 64)
	must(b, err)
	return number
}

func reportPeakMemory(b *testing.B, p *process) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	if err != nil {
		b.Logf("no peak memory on this system: %v", err)
		return
	}
	b.ReportMetric(findNumber(b, `VmHWM:\s*(\d+)`, status)/1024, "peak-MiB")
}

func wantRows(b *testing.B, dir, name string, want int) {
	store, err := table.Open(dir, nil)
	must(b, err)
	defer store.Close()
	t, err := store.Lookup(name)
	must(b, err)
	snapshot, err := t.Snapshot()
	must(b, err)
	defer snapshot.Close()
	rows := 0
	for _, err := range snapshot.Rows(nil, nil) {
		must(b, err)
		rows++
	}
	if rows != want {
		b.Fatalf("%s has %d rows, want %d", name, rows, want)
	}
}

// BenchmarkFirstCopy copies pgbench's ten million accounts.
func BenchmarkFirstCopy(b *testing.B) {
	const rows = 10_000_000
	server, dir := pgtest.Start(b), b.TempDir()
	must(b, server.Pgbench("-i", "-I", "dtGvp", "-s", strconv.Itoa(rows/100_000)).Run())
	b.ResetTimer()
	follower := startProcess(b, dir, server.URL())
	server.Await(streaming)
	b.StopTimer()
	b.ReportMetric(rows/b.Elapsed().Seconds(), "rows/s")
	reportPeakMemory(b, follower)
	follower.interrupt()
	wantRows(b, dir, "public.pgbench_accounts", rows)
}

// BenchmarkLargeTransaction follows one transaction that inserts about a gigabyte.
func BenchmarkLargeTransaction(b *testing.B) {
	const rows = 2_000_000
	server, dir := pgtest.Start(b), b.TempDir()
	server.Exec(`CREATE TABLE t (id int PRIMARY KEY, body text)`)
	follower := startProcess(b, dir, server.URL())
	server.Await(streaming)
	server.Exec(fmt.Sprintf(`INSERT INTO t SELECT n, repeat(md5(n::text), 16) FROM generate_series(1, %d) n`, rows))
	b.ResetTimer()
	server.AwaitSlot()
	b.StopTimer()
	b.ReportMetric(rows/b.Elapsed().Seconds(), "rows/s")
	reportPeakMemory(b, follower)
	follower.interrupt()
	wantRows(b, dir, "public.t", rows)
}

// BenchmarkPgbench follows four clients that run flat out for 20 seconds, on a server that never waits for its disk.
// A follower that keeps up has drained the slot within a sync interval or two of their end.
func BenchmarkPgbench(b *testing.B) {
	server, dir := pgtest.Start(b), b.TempDir()
	must(b, server.Pgbench("-i", "-s", "5").Run())
	follower := startProcess(b, dir, server.URL())
	server.Await(streaming)
	follower.interrupt() // So that the processor time below leaves out the copy.
	server.Await(`SELECT count(*) = 0 FROM pg_stat_replication`)
	follower.start()
	server.Await(streaming)
	report, err := server.Pgbench("-n", "-M", "prepared", "-c", "4", "-T", "20").Output()
	must(b, err)
	ended := time.Now()
	server.AwaitSlot()
	b.ReportMetric(time.Since(ended).Seconds(), "s-to-drain")
	b.ReportMetric(findNumber(b, `tps = ([\d.]+)`, report), "txn/s")
	reportPeakMemory(b, follower)
	state := follower.interrupt()
	transactions := findNumber(b, `actually processed: (\d+)`, report)
	b.ReportMetric(float64((state.UserTime()+state.SystemTime()).Microseconds())/transactions, "cpu-µs/txn")
	wantRows(b, dir, "public.pgbench_history", int(transactions))
}
