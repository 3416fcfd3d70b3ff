package main

import (
	"compress/gzip"
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/tidemark/tidemark/bench/peers/internal/engine"
	"github.com/tidemark/tidemark/bench/peers/internal/results"
	"github.com/tidemark/tidemark/bench/peers/internal/workload"
)

func TestMain(m *testing.M) {
	if job := os.Getenv(jobVariable); job != "" {
		if failing := os.Getenv(failVariable); failing != "" && strings.Contains(job, `"`+failing+`"`) {
			os.Exit(1)
		}
		os.Exit(workerMain(job))
	}
	os.Exit(m.Run())
}

// failVariable names an engine whose workers fail.
const failVariable = "TIDEMARK_PEERS_TEST_FAIL"

// call runs the command with tiny sizes, and with no RocksDB to be found.
func call(t *testing.T, wantCode int, args ...string) (stdout, stderr string) {
	t.Helper()
	tiny := []string{"-quick", "-scale", "0.0001", "-phase", "2ms", "-dir", t.TempDir(), "-rocksdb", t.TempDir()}
	var out, progress strings.Builder
	if code := run(t.Context(), append(tiny, args...), &out, &progress); code != wantCode {
		t.Fatalf("peers %q exited with %d, want %d:\n%s", args, code, wantCode, &progress)
	}
	return out.String(), progress.String()
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

// copyDocs returns a directory with the published page and figures.
func copyDocs(t *testing.T) string {
	dir := t.TempDir()
	for _, name := range []string{"benchmarks.md", "benchmarks.csv"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(readText(t, "../../docs", name)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func readText(t *testing.T, dir, name string) string {
	return string(must(os.ReadFile(filepath.Join(dir, name)))(t))
}

func TestEveryWorkloadReportsEveryRow(t *testing.T) {
	dir := copyDocs(t)
	file := filepath.Join(dir, "results")
	stdout, stderr := call(t, 0, "-results", file, "-docs", dir, "-engines", "tidemark,rocksdb,pebble*,goleveldb,badger")
	wantText(t, stderr, "Going on without RocksDB")
	wantText(t, stdout, "RocksDB 0", "of the full size")
	wantText(t, readText(t, dir, "benchmarks.md"), "`binlog` at 0.06% of its size", "`binlog` on RocksDB", "## Method")
	if err := xml.Unmarshal(must(os.ReadFile(filepath.Join(dir, "benchmarks.svg")))(t), new(struct{})); err != nil {
		t.Error(err)
	}
	all := must(results.Load(file))(t)
	for _, w := range workload.All {
		for _, name := range w.Engines {
			i := slices.IndexFunc(all, func(r results.Result) bool { return r.Workload == w.Name && r.Engine == name })
			if (i < 0) != slices.Contains(taggedEngines, name) {
				t.Fatalf("%s on %s: has a result = %v", w.Name, name, i >= 0)
			}
			if i < 0 || name == engine.PebbleNoSync || all[i].Capped && all[i].Part == 0 {
				continue
			}
			for _, row := range w.Rows {
				if _, ok := all[i].Figures[row.Figure]; !ok {
					t.Errorf("%s on %s has no figure for %q", w.Name, name, row.Label)
				}
			}
		}
	}
}

func TestResumeAndRedo(t *testing.T) {
	file := filepath.Join(t.TempDir(), "results")
	for _, step := range []struct {
		args     string
		wantRuns int
	}{
		{"-engines pebble", 1},
		{"-engines pebble,tidemark", 1},
		{"-engines pebble,tidemark", 0},
		{"-engines tidemark -redo", 1},
		{"-engines tidemark -scale 0.001", 1}, // Another size is another job.
		{"-report", 0},
	} {
		stdout, stderr := call(t, 0, strings.Fields(step.args+" -workloads binlog -results "+file)...)
		if runs := strings.Count(stderr, "round 1"); runs != step.wantRuns {
			t.Errorf("%s made %d runs, want %d", step.args, runs, step.wantRuns)
		}
		if step.args == "-report" {
			wantText(t, stdout, "30 commits", "×‡ Pebble", "not all were interleaved")
		}
	}
	if all := must(results.Load(file))(t); len(all) != 3 {
		t.Errorf("the file holds %d results, want 3", len(all))
	}
}

func TestAPartialRunReplacesOnlyItsRows(t *testing.T) {
	dir := copyDocs(t)
	call(t, 0, "-workloads", "binlog", "-engines", "tidemark,pebble", "-docs", dir)
	before := strings.Split(readText(t, dir, "benchmarks.csv"), "\n")
	stdout, _ := call(t, 0, "-workloads", "binlog", "-engines", "tidemark", "-docs", dir)
	wantText(t, stdout, "×‡ Pebble")
	after := strings.Split(readText(t, dir, "benchmarks.csv"), "\n")
	if len(after) != len(before) {
		t.Fatalf("the file went from %d lines to %d", len(before), len(after))
	}
	for i, line := range after {
		ran := strings.HasPrefix(line, "binlog,") && strings.Contains(line, ",tidemark,")
		if ran == (line == before[i]) {
			t.Errorf("%q became %q", before[i], line)
		}
	}
}

func TestProfilesAreWritten(t *testing.T) {
	dir := t.TempDir()
	call(t, 0, "-workloads", "binlog", "-engines", "tidemark", "-cpuprofile", dir, "-heapprofile", dir)
	for _, name := range []string{"binlog.tidemark.prof", "binlog.tidemark.heap"} {
		profile := must(gzip.NewReader(strings.NewReader(readText(t, dir, name))))(t)
		if len(must(io.ReadAll(profile))(t)) == 0 {
			t.Errorf("%s is empty", name)
		}
	}
}

func TestAFailedRunIsNotPublishedButTriedAgain(t *testing.T) {
	dir := copyDocs(t)
	args := []string{"-workloads", "binlog", "-engines", "tidemark,pebble", "-docs", dir, "-results", filepath.Join(dir, "results")}
	t.Setenv(failVariable, engine.Pebble)
	stdout, _ := call(t, 1, args...)
	wantText(t, stdout, "**Failed:** `binlog` on Pebble", "Pebble 0")
	if readText(t, dir, "benchmarks.csv") != readText(t, "../../docs", "benchmarks.csv") {
		t.Error("the stored figures have changed")
	}
	t.Setenv(failVariable, "")
	stdout, stderr := call(t, 0, args...)
	wantText(t, stderr, "[1/1] round 1, binlog on pebble")
	if strings.Contains(stdout, "Failed") {
		t.Errorf("the failure is still reported:\n%s", stdout)
	}
}

func TestACappedLoadIsMarked(t *testing.T) {
	stdout, _ := call(t, 0, "-workloads", "cq-1k,binlog,plain-random", "-engines", "tidemark", "-cap", "1ns")
	wantText(t, stdout, "† The load was stopped early: Tidemark", "Targets: 0 met, 0 missed")
}

func TestEnginesTakeTurns(t *testing.T) {
	var firsts []string
	for _, job := range must(parseOptions(nil, os.Stderr))(t).plan() {
		if job.Workload == "plain-random" && job.Round > len(firsts) {
			firsts = append(firsts, job.Engine)
		}
	}
	if want := []string{engine.Tidemark, engine.RocksDB, engine.Pebble}; !slices.Equal(firsts, want) {
		t.Errorf("the rounds start with %q, want %q", firsts, want)
	}
}

func TestThePlanPutsWhatMattersMostFirst(t *testing.T) {
	var got []string
	for _, job := range must(parseOptions(nil, os.Stderr))(t).plan() {
		if job.Engine == engine.Tidemark && slices.Contains([]string{"binlog-1k", "binlog", "growth-binlog"}, job.Workload) {
			got = append(got, job.Workload)
		}
	}
	if want := strings.Fields("binlog binlog-1k binlog binlog binlog-1k binlog-1k growth-binlog"); !slices.Equal(got, want) {
		t.Errorf("the order is %q, want %q", got, want)
	}
}

func TestWhenTheTimeIsUpWhatIsDoneIsReported(t *testing.T) {
	args := []string{"-workloads", "binlog", "-results", filepath.Join(t.TempDir(), "results")}
	call(t, 0, append(args, "-engines", "tidemark")...)
	stdout, stderr := call(t, 0, append(args, "-engines", "pebble", "-within", "1ns")...)
	wantText(t, stderr, "1 of 1 runs left")
	wantText(t, stdout, "### Binlog")
}

func TestWrongCallsNameTheirCause(t *testing.T) {
	for args, want := range map[string]string{
		"-workloads cq":                       `no workload matches "cq"`,
		"-engines bolt":                       `no engine matches "bolt"`,
		"-workloads cq-light -engines badger": "none of the chosen engines",
		"-scale NaN":                          "-scale must be",
		"-rounds 0":                           "-rounds must be",
		"-redo":                               "needs -results",
		"binlog":                              "unexpected argument",
	} {
		_, stderr := call(t, 2, strings.Fields(args)...)
		wantText(t, stderr, want)
	}
}

func TestARocksDBThatIsThereButCannotBeUsedIsAnError(t *testing.T) {
	prefix := t.TempDir()
	header := fstest.MapFS{"include/rocksdb/db.h": {}}
	if err := os.CopyFS(prefix, header); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", prefix) // With no compiler to be found, the build fails at once.
	_, stderr := call(t, 1, "-workloads", "binlog", "-rocksdb", prefix)
	wantText(t, stderr, "building the driver of rocksdb")
}

func TestOtherFilesAreLeftAlone(t *testing.T) {
	const text = "# Notes\n"
	dir := t.TempDir()
	page := filepath.Join(dir, "benchmarks.md")
	if err := os.WriteFile(page, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	_, stderr := call(t, 1, "-results", page)
	wantText(t, stderr, "benchmarks.md:1 is not a result")
	_, stderr = call(t, 1, "-docs", dir)
	wantText(t, stderr, "lacks the lines")
	if got := string(must(os.ReadFile(page))(t)); got != text {
		t.Errorf("the file now holds %q", got)
	}
}
