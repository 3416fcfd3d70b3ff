package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/tidemark/tidemark/bench/peers/internal/engine"
	"github.com/tidemark/tidemark/bench/peers/internal/workload"
)

type options struct {
	workloads, engines []string
	rounds             int
	scale              float64
	phase, timeCap     time.Duration
	within             time.Duration
	full               bool

	results, docs, stored, dir string
	rocksDB, drivers           string
	cpuProfiles, heapProfiles  string
	redo, reportOnly           bool
}

func parseOptions(args []string, stderr io.Writer) (o options, err error) {
	var workloadNames []string
	for _, w := range workload.All {
		workloadNames = append(workloadNames, w.Name)
	}
	flags := flag.NewFlagSet("peers", flag.ContinueOnError)
	flags.SetOutput(stderr)
	workloads := flags.String("workloads", "*", "`names` to run, with commas; a final * matches any ending:\n"+
		strings.Join(workloadNames, " "))
	engines := flags.String("engines", "*", "`names` to run, likewise: "+strings.Join(engine.Names, " "))
	quick := flags.Bool("quick", false, "make the defaults -rounds 1 -scale 0.1 -phase 400ms")
	flags.IntVar(&o.rounds, "rounds", 3, "runs of each workload on each engine")
	flags.Float64Var(&o.scale, "scale", 1, "multiplies the size of every load")
	flags.DurationVar(&o.phase, "phase", time.Second, "length of a phase that runs for a time")
	flags.DurationVar(&o.timeCap, "cap", 3*time.Minute, "stop any load after this long")
	flags.DurationVar(&o.within, "within", 0, "stop after this long, and report the runs that are done")
	flags.BoolVar(&o.full, "full", false, "take none of the short cuts: full sizes, no brief loads, growth in every round")
	flags.StringVar(&o.results, "results", "", "keep results in this `file`, and skip the runs that it holds")
	flags.BoolVar(&o.redo, "redo", false, "first forget the results of the chosen workloads and engines")
	flags.BoolVar(&o.reportOnly, "report", false, "run nothing, and report what the results file holds; with -docs alone, remake the summary")
	flags.StringVar(&o.docs, "docs", "", "merge the chosen workloads into benchmarks.csv in this `directory`, and remake its summary and chart")
	flags.StringVar(&o.stored, "stored", "../../docs/benchmarks.csv", "`file` of figures that stand in for engines that are not run; -docs has its own")
	flags.StringVar(&o.dir, "dir", os.TempDir(), "`directory` for the databases, on the disk to be measured")
	flags.StringVar(&o.rocksDB, "rocksdb", os.Getenv("ROCKSDB_PREFIX"),
		"`directory` that holds RocksDB's include and lib (default $ROCKSDB_PREFIX, else the system's)")
	flags.StringVar(&o.drivers, "drivers", "", "this `program`, built with -tags rocksdb,jetstream, spares building their drivers")
	flags.StringVar(&o.cpuProfiles, "cpuprofile", "", "write a CPU profile of each run into this `directory`")
	flags.StringVar(&o.heapProfiles, "heapprofile", "", "write a profile of each run's largest live heap into this `directory`")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if *quick {
		o.rounds, o.scale, o.phase = 1, 0.1, 400*time.Millisecond
		if err := flags.Parse(args); err != nil { // Again, so that the flags given win.
			return o, err
		}
	}
	if flags.NArg() > 0 {
		return o, fmt.Errorf("unexpected argument %q; choose with -workloads and -engines", flags.Arg(0))
	}
	if o.workloads, err = choose("workload", workloadNames, *workloads); err != nil {
		return o, err
	}
	if o.engines, err = choose("engine", engine.Names, *engines); err != nil {
		return o, err
	}
	return o, o.validate()
}

func (o options) validate() error {
	const most = 1000
	switch {
	case o.rounds < 1 || o.rounds > most:
		return fmt.Errorf("-rounds must be from 1 to %d", most)
	case !(o.scale > 0 && o.scale <= most):
		return fmt.Errorf("-scale must be above 0 and at most %d", most)
	case o.phase <= 0 || o.timeCap <= 0:
		return errors.New("-phase and -cap must be above 0")
	case o.within < 0:
		return errors.New("-within must not be negative")
	case o.redo && o.results == "":
		return errors.New("-redo needs -results")
	case o.reportOnly && o.results == "" && o.docs == "":
		return errors.New("-report needs -results or -docs")
	case o.redo && o.reportOnly:
		return errors.New("-redo and -report exclude each other")
	case !slices.ContainsFunc(o.plan(), o.chooses):
		return errors.New("none of the chosen engines takes part in a chosen workload")
	}
	return nil
}

func choose(kind string, names []string, patterns string) (chosen []string, err error) {
	for pattern := range strings.SplitSeq(patterns, ",") {
		prefix, isPrefix := strings.CutSuffix(pattern, "*")
		before := len(chosen)
		for _, name := range names {
			if name == pattern || isPrefix && strings.HasPrefix(name, prefix) {
				chosen = append(chosen, name)
			}
		}
		if len(chosen) == before {
			return nil, fmt.Errorf("no %s matches %q; there are %s", kind, pattern, strings.Join(names, ", "))
		}
	}
	return chosen, nil
}

func (o options) chooses(job workload.Job) bool {
	return slices.Contains(o.workloads, job.Workload) && slices.Contains(o.engines, job.Engine)
}
