package report

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/bench/peers/internal/engine"
	"github.com/tidemark/tidemark/bench/peers/internal/results"
	"github.com/tidemark/tidemark/bench/peers/internal/workload"
)

var (
	rate = workload.Unit{Size: 1, IsRate: true}
	cost = workload.Unit{Size: 1}
)

func figure(workloadName, engineName string, f workload.Figure, value float64) cell {
	return cell{workload: workloadName, engine: engineName, figure: f, runs: 1, median: value, loaded: 1}
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func TestCellIsTheMedianWithItsSpread(t *testing.T) {
	var runs []results.Result
	for _, value := range []float64{1600, 900, 1000} {
		runs = append(runs, results.Result{
			Job:     workload.Job{Workload: "binlog", Engine: engine.Pebble},
			Outcome: workload.Outcome{Figures: map[workload.Figure]float64{"load/rate": value}},
		})
	}
	if got, want := Summarize(runs).cell("binlog", engine.Pebble, "load/rate").text(rate), "1,000 ±35%"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestComparison(t *testing.T) {
	r := Report{
		figure("w", engine.Tidemark, "x", 100), figure("small", engine.Tidemark, "x", 200.1),
		figure("w", engine.RocksDB, "x", 125), figure("w", engine.Pebble, "x", 40),
		figure("w", engine.GoLevelDB, "x", 50), figure("w", engine.PebbleLean, "x", 110),
		figure("w", engine.Badger, "x", 10),
	}
	r[len(r)-1].loaded = 0.5
	for _, c := range []struct {
		unit             workload.Unit
		target           workload.Target
		against, verdict string
	}{
		{rate, workload.Target{Bound: 1}, "**0.80× RocksDB**", "1×: **missed** (n=1)"},
		{rate, workload.Target{Rival: workload.BestGoPeer, Bound: 2}, "2.00× goleveldb (**0.80× RocksDB**)", "2×: met (n=1)"},
		{rate, workload.Target{Rival: workload.Pebble, Bound: 2}, "2.50× Pebble (**0.80× RocksDB**)", "2×: met (n=1)"},
		{cost, workload.Target{}, "**0.40× Pebble**", ""},
		{cost, workload.Target{Rival: workload.Ceiling, Bound: 100}, "**0.40× Pebble**", "≤ 100: met"},
		{cost, workload.Target{Rival: workload.Ceiling, Bound: 99}, "**0.40× Pebble**", "≤ 99: **missed**"},
		{rate, workload.Target{Rival: workload.Itself, Bound: 0.5, Workload: "small", Figure: "x", Name: "small"},
			"0.49× small (**0.80× RocksDB**)", "0.5×: **missed** (n=1)"},
		{rate, workload.Target{Rival: workload.Itself, Bound: 0.5, Workload: "absent", Figure: "x"},
			"(**0.80× RocksDB**)", "0.5×: not judged"},
	} {
		w := workload.Workload{Name: "w", Engines: engine.Names}
		got := r.compare(w, workload.Row{Figure: "x", Unit: c.unit, Target: c.target})
		if got.against() != c.against || got.targetText() != c.verdict {
			t.Errorf("%+v gives %q and %q, want %q and %q", c.target, got.against(), got.targetText(), c.against, c.verdict)
		}
	}
}

func TestLossesAreListedAndDrawn(t *testing.T) {
	r := Report{
		figure("binlog", engine.Tidemark, "load/rate", 50), figure("binlog", engine.Pebble, "load/rate", 100),
		figure("binlog", engine.Tidemark, "replay/rate", 300), figure("binlog", engine.Pebble, "replay/rate", 100),
	}
	r = append(r,
		figure("binlog", engine.Tidemark, "settle", 2), figure("binlog", engine.RocksDB, "settle", 1),
		figure("binlog", engine.Tidemark, "load/p99", 1), figure("binlog", engine.RocksDB, "load/p99", 2))
	wantText(t, r.Details([]string{"binlog"}, nil), "1 met, 1 missed", "- Binlog: append rows. 0.50× Pebble; the target is 2.5×.")
	wantText(t, r.SVG(), "0.50× Pebble", "3.0× Pebble", lossColour, winColour)
	summary := r.Summary()
	wantText(t, summary, "|Pebble 0.100|**0.50×** (n=1)|", "|flush and settle, s|2.00|RocksDB 1.00|**0.50×**",
		"Not measured: `cq-1k`", "`binlog` on goleveldb and Badger")
	if strings.Contains(summary, "p99") || strings.Contains(summary, "target") {
		t.Errorf("the summary has a minor win, or a target:\n%s", summary)
	}
}

func TestFreshFiguresReplaceOnlyTheirOwn(t *testing.T) {
	own, peer := figure("w", engine.Tidemark, "x", 1), figure("w", engine.Pebble, "x", 2)
	other := figure("other", engine.Tidemark, "x", 3)
	fresh := figure("w", engine.Tidemark, "x", 4)
	smaller, elsewhere := fresh, fresh
	smaller.size = 5
	elsewhere.machine = "another"
	for _, want := range []Report{{peer, other, fresh}, {other, smaller}, {other, elsewhere}} {
		if got := want[len(want)-1:].Over(Report{own, peer, other}); !slices.Equal(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestThePublishedSummaryFollowsFromTheDataFile(t *testing.T) {
	const dir = "../../../../docs/"
	stored, err := Load(dir + "benchmarks.csv")
	if err != nil {
		t.Fatal(err)
	}
	data, err := stored.CSV()
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"csv": string(data), "md": stored.Summary(), "svg": stored.SVG()} {
		text, err := os.ReadFile(dir + "benchmarks." + name)
		if err != nil || !strings.Contains(string(text), want) {
			t.Errorf("benchmarks.%s is out of date (%v); in bench/peers, run: go run . -report -docs ../../docs", name, err)
		}
	}
}

func TestABadDataFileNamesItsFault(t *testing.T) {
	header := strings.Join(columns, ",") + "\n"
	for text, want := range map[string]string{
		"":                "does not start with the columns",
		header + "binlog": "wrong number of fields",
		header + "bolt,append rows,pebble,1,k/s,0,1,1,100,,,,,":     `:2: unknown workload "bolt"`,
		header + "binlog,append rows,pebble,1,M/s,0,1,1,100,,,,,":   `no figure "append rows" in "M/s"`,
		header + "binlog,append rows,pebble,NaN,k/s,0,1,1,100,,,,,": `the median, "NaN", is not a number`,
		header + "binlog,append rows,pebble,1,k/s,0,0,1,100,,,,,":   "at least one run",
	} {
		_, err := parse("figures.csv", []byte(text))
		wantText(t, fmt.Sprint(err), want)
	}
}

func FuzzDataFile(f *testing.F) {
	f.Add("binlog,append rows,tidemark,1e-320,k/s,0,1,1,100,1s,,,,\nbinlog,append rows,pebble,863,k/s,17,3,1,7,1s,,,,")
	f.Fuzz(func(t *testing.T, lines string) {
		r, err := parse("figures.csv", []byte(strings.Join(columns, ",")+"\n"+lines))
		if err != nil {
			return
		}
		written, err := r.CSV()
		if err == nil {
			_, err = parse("written.csv", written)
		}
		if err != nil {
			t.Errorf("what was read cannot be written and read again: %v", err)
		}
	})
}

func TestWhatFlattersTidemarkCanMissButNotMeet(t *testing.T) {
	failed := cell{workload: "w", engine: engine.RocksDB}
	own, peer := figure("w", engine.Tidemark, "x", 100), figure("w", engine.Pebble, "x", 50)
	capped := own
	capped.loaded = 0.5
	for name, r := range map[string]Report{"a failed peer": {own, peer, failed}, "a smaller load": {capped, peer}} {
		for bound, want := range map[float64]verdict{2: unjudged, 3: missed} {
			row := workload.Row{Figure: "x", Unit: rate, Target: workload.Target{Bound: bound}}
			if got := r.compare(workload.Workload{Name: "w", Engines: engine.Names}, row).verdict(); got != want {
				t.Errorf("%s, target %g×: %s, want %s", name, bound, got, want)
			}
		}
	}
}

func TestAPeerWithASmallerLoadCanBeBeatenButProvesNoMiss(t *testing.T) {
	r := Report{figure("w", engine.Tidemark, "x", 100), figure("w", engine.Pebble, "x", 50)}
	r[1].loaded = 0.1
	w := workload.Workload{Name: "w", Engines: engine.Names, PeerShare: 0.1}
	for bound, want := range map[float64]verdict{2: met, 3: unjudged} {
		if got := r.compare(w, workload.Row{Figure: "x", Unit: rate, Target: workload.Target{Bound: bound}}).verdict(); got != want {
			t.Errorf("target %g×: %s, want %s", bound, got, want)
		}
	}
}
