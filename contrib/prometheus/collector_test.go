package tidemarkprom

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/cq"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

type fixed lsm.Metrics

func (f fixed) Metrics() lsm.Metrics { return lsm.Metrics(f) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func scrape(t *testing.T, registry *prometheus.Registry) string {
	t.Helper()
	response := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if response.Code != http.StatusOK {
		t.Fatalf("status %d: %s", response.Code, response.Body)
	}
	return response.Body.String()
}

func scrapeOne(t *testing.T, source Source) string {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	must(t, registry.Register(NewCollector(source)))
	return scrape(t, registry)
}

func wantLines(t *testing.T, page string, starts ...string) {
	t.Helper()
	for _, start := range starts {
		if !strings.Contains(page, "\n"+start) {
			t.Errorf("no line starts with %q in:\n%s", start, page)
		}
	}
}

// Each count that the engine has must show, under its own name.
func TestEveryCountIsReported(t *testing.T) {
	metrics := lsm.Metrics{Families: []lsm.FamilyMetrics{{Name: "f"}}}
	want := map[string]int{}
	for prefix, fields := range map[string]reflect.Value{
		"tidemark": reflect.ValueOf(&metrics).Elem(), "tidemarkfamily": reflect.ValueOf(&metrics.Families[0]).Elem(),
	} {
		for i := range fields.NumField() {
			if field := fields.Field(i); field.CanInt() || field.CanUint() {
				want[prefix+strings.ToLower(fields.Type().Field(i).Name)] = len(want) + 1
				field.Set(reflect.ValueOf(len(want)).Convert(field.Type()))
			}
		}
	}
	metrics.StallTime *= time.Second
	page := strings.NewReplacer("_total", "", "_seconds", "time", "_", "", `{family="f"}`, "").Replace(scrapeOne(t, fixed(metrics)))
	for name, value := range want {
		wantLines(t, page, fmt.Sprintf("%s %d\n", name, value))
	}
}

// failingSyncs is a file system whose files cannot be synced, once it is broken.
type failingSyncs struct {
	vfs.FS
	broken *atomic.Bool
}

type failingFile struct {
	vfs.File
	broken *atomic.Bool
}

func (f failingSyncs) Create(name string) (vfs.File, error) {
	file, err := f.FS.Create(name)
	return failingFile{file, f.broken}, err
}

func (f failingFile) Sync() error {
	if f.broken.Load() {
		return syscall.EIO
	}
	return f.File.Sync()
}

func TestStoppedWritesAreReported(t *testing.T) {
	disk := failingSyncs{vfs.NewMem(), new(atomic.Bool)}
	queues, err := cq.Open("db", &cq.Options{Engine: lsm.Options{FS: disk}})
	must(t, err)
	defer queues.Close()
	must(t, queues.Append([]cq.Record{{Queue: cq.Queue{Topic: "t"}, Entry: cq.Entry{Size: 1}}}))
	wantLines(t, scrapeOne(t, queues), "tidemark_writes_stopped 0\n")
	disk.broken.Store(true)
	if err := queues.Sync(); !errors.Is(err, syscall.EIO) || !errors.Is(queues.Err(), syscall.EIO) {
		t.Errorf("Sync gave %v and Err %v, want the disk's error from both", err, queues.Err())
	}
	wantLines(t, scrapeOne(t, queues), "tidemark_writes_stopped 1\n")
}

func TestRunsAreSummedByLevel(t *testing.T) {
	source := fixed{Families: []lsm.FamilyMetrics{{Name: "f", Policy: "tiered", Runs: []lsm.RunMetrics{
		{Level: 0, Files: 1, Bytes: 10, Entries: 100}, {Level: 2, Files: 7}, {Level: 0, Files: 2, Bytes: 20, Entries: 200},
	}}}}
	wantLines(t, scrapeOne(t, source), `tidemark_family_info{family="f",policy="tiered"} 1`,
		`tidemark_level_runs{family="f",level="0"} 2`, `tidemark_level_files{family="f",level="0"} 3`,
		`tidemark_level_bytes{family="f",level="0"} 30`, `tidemark_level_entries{family="f",level="0"} 300`,
		`tidemark_level_files{family="f",level="2"} 7`)
	if problems, err := testutil.CollectAndLint(NewCollector(source)); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v, %v", problems, err)
	}
}

func TestAnyFamilyNameStaysOneLabel(t *testing.T) {
	db, err := lsm.Open(t.TempDir(), nil)
	must(t, err)
	defer db.Close()
	names := []string{"東京", "\xff", "\xfe", `\xff`, strconv.Quote("\xff"), "a\"} 1\nforged 1"}
	for _, name := range names {
		_, err := db.Family(name)
		must(t, err)
	}
	page := scrapeOne(t, db)
	wantLines(t, page, `tidemark_family_files{family="東京"} 0`, `tidemark_family_files{family="\"\\xff\""} 0`)
	if got := strings.Count(page, "\ntidemark_family_files{"); got != len(names) || strings.Contains(page, "\nforged") {
		t.Errorf("want %d families and no other metric:\n%s", len(names), page)
	}
}

func TestBothStoresInOneRegistry(t *testing.T) {
	queues, err := cq.Open(t.TempDir(), nil)
	must(t, err)
	logs, err := binlog.Open(t.TempDir(), nil)
	must(t, err)
	registry := prometheus.NewPedanticRegistry()
	for name, source := range map[string]Source{"queues": queues, "logs": logs} {
		must(t, prometheus.WrapRegistererWith(prometheus.Labels{"db": name}, registry).Register(NewCollector(source)))
	}
	log, err := logs.Log("orders")
	must(t, err)
	_, err = log.Append(binlog.Commit{})
	must(t, err)
	must(t, logs.Flush())
	wantLines(t, scrape(t, registry), `tidemark_family_files{db="logs",family="log/orders"} 1`, `tidemark_flushes_total{db="queues"} 0`)
	must(t, queues.Close())
	must(t, logs.Close())
	wantLines(t, scrape(t, registry), `tidemark_pending_jobs{db="logs"} 0`) // A scrape may race with shutdown.
}
