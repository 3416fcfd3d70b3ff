package report

import (
	"slices"
	"strings"
	"time"

	"github.com/tidemark/tidemark/bench/peers/internal/results"
	"github.com/tidemark/tidemark/bench/peers/internal/workload"
)

// Report is a set of figures in which each workload has one size and one machine.
type Report []cell

// cell sums up the runs of one figure on one engine. One with no runs says that a run failed.
type cell struct {
	workload, engine string
	figure           workload.Figure

	runs   int
	median float64
	spread float64 // half the range, as a share of the median

	size   int
	loaded float64 // the least share of the size that a run stored; 1 if none was cut short

	// Where the runs differ in one of these, it lists them all.
	phase, version, machine, date string
	call                          string // tells the calls of the command on one date apart
}

func (c cell) isCapped() bool { return c.runs > 0 && c.loaded < 1 }

// ranWith reports whether two cells come from one call of the command, whose runs are interleaved.
func (c cell) ranWith(another cell) bool { return c.date == another.date && c.call == another.call }

// Summarize takes the median of each figure over the rounds.
func Summarize(all []results.Result) (r Report) {
	for _, w := range workload.All {
		for _, name := range w.Engines {
			runs := filter(all, func(x results.Result) bool { return x.Workload == w.Name && x.Engine == name })
			if failed := filter(runs, func(x results.Result) bool { return x.Failed }); len(failed) > 0 {
				r = append(r, conditionsOf(failed))
			}
			for _, row := range w.Rows {
				if c := summarize(runs, row.Figure); c.runs > 0 {
					r = append(r, c)
				}
			}
		}
	}
	return r
}

func summarize(all []results.Result, figure workload.Figure) cell {
	runs := filter(all, func(x results.Result) bool {
		_, ok := x.Figures[figure]
		return ok
	})
	if len(runs) == 0 {
		return cell{}
	}
	c := conditionsOf(runs)
	var values []float64
	for _, run := range runs {
		values = append(values, run.Figures[figure])
		if run.Capped {
			c.loaded = min(c.loaded, float64(run.Loaded)/float64(run.Size))
		}
	}
	slices.Sort(values)
	c.figure, c.runs = figure, len(values)
	c.median = (values[(c.runs-1)/2] + values[c.runs/2]) / 2
	if c.median > 0 {
		c.spread = (values[c.runs-1] - values[0]) / 2 / c.median
	}
	return c
}

func conditionsOf(runs []results.Result) cell {
	list := func(describe func(results.Result) string) string {
		return strings.Join(distinct(runs, describe), " and ")
	}
	return cell{
		workload: runs[0].Workload, engine: runs[0].Engine, size: runs[0].Size, loaded: 1,
		phase:   list(func(x results.Result) string { return x.Phase.String() }),
		version: list(func(x results.Result) string { return x.Version }),
		machine: list(func(x results.Result) string { return x.Machine }),
		date:    list(func(x results.Result) string { return x.Sitting.Format(time.DateOnly) }),
		call:    list(func(x results.Result) string { return x.Sitting.Format("15:04:05.000") }),
	}
}

// Over returns r, and the stored figures that it does not replace. It replaces those of its own workloads and
// engines. Where it has another size or machine it replaces the whole workload, since nothing there would compare.
func (r Report) Over(stored Report) Report {
	kept := filter(stored, func(old cell) bool {
		return !slices.ContainsFunc(r, func(c cell) bool {
			return c.workload == old.workload && (c.engine == old.engine || c.size != old.size || c.machine != old.machine)
		})
	})
	return append(kept, r...)
}

// Publishable returns the figures of the named workloads, but for those in which a run failed. Without a peer's
// figures, such a workload would flatter Tidemark.
func (r Report) Publishable(workloads []string) Report {
	return filter(r, func(c cell) bool { return slices.Contains(workloads, c.workload) && !r.hasFailure(c.workload, "") })
}

// of returns the figures of a workload on an engine, or on every engine if that is "".
func (r Report) of(workloadName, engineName string) Report {
	return filter(r, func(c cell) bool { return c.runs > 0 && c.isOf(workloadName, engineName) })
}

func (r Report) hasFailure(workloadName, engineName string) bool {
	return slices.ContainsFunc(r, func(c cell) bool { return c.runs == 0 && c.isOf(workloadName, engineName) })
}

func (c cell) isOf(workloadName, engineName string) bool {
	return c.workload == workloadName && (engineName == "" || c.engine == engineName)
}

func (r Report) cell(workloadName, engineName string, figure workload.Figure) cell {
	for _, c := range r {
		if c.figure == figure && c.isOf(workloadName, engineName) {
			return c
		}
	}
	return cell{engine: engineName}
}

func filter[S ~[]E, E any](all S, keep func(E) bool) (kept S) {
	for _, x := range all {
		if keep(x) {
			kept = append(kept, x)
		}
	}
	return kept
}

// distinct lists the different texts that describe the items, but for "".
func distinct[E any](all []E, describe func(E) string) (texts []string) {
	for _, x := range all {
		if text := describe(x); text != "" && !slices.Contains(texts, text) {
			texts = append(texts, text)
		}
	}
	return texts
}
