package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/bench/peers/internal/engine"
	"github.com/tidemark/tidemark/bench/peers/internal/workload"
)

// Details returns the conditions, the targets that were missed, and a table for each named workload that r has
// figures of. The stored figures stand in for engines that were not run, and show how Tidemark's have changed.
func (r Report) Details(workloads []string, stored Report) string {
	all := r.Over(stored)
	shown := filter(workload.All, func(w workload.Workload) bool {
		return slices.Contains(workloads, w.Name) && len(r.of(w.Name, "")) > 0
	})
	chosen := filter(r, func(c cell) bool { return slices.Contains(workloads, c.workload) })
	sections := []string{chosen.conditions(), all.score(shown)}
	for _, w := range shown {
		sections = append(sections, "### "+w.Title, all.caption(w), all.table(w, stored))
	}
	return strings.Join(sections, "\n\n") + "\n"
}

func (r Report) conditions() string {
	list := func(describe func(cell) string) string { return strings.Join(distinct(r, describe), "; ") }
	var engines []string
	for _, name := range engine.Names {
		isVariant := name != engine.Pebble && strings.HasPrefix(name, engine.Pebble)
		versions := distinct(filter(r, func(c cell) bool { return c.engine == name }), func(c cell) string { return c.version })
		switch {
		case isVariant:
		case len(versions) == 1:
			engines = append(engines, titleOf(name)+" "+versions[0])
		case len(versions) > 1:
			engines = append(engines, titleOf(name)+" in several versions")
		}
	}
	text := "- Machine: " + list(func(c cell) string { return c.machine }) +
		"\n- Engines: " + strings.Join(engines, "; ") +
		"\n- Length of a timed phase: " + list(func(c cell) string { return c.phase })
	failed := list(func(c cell) string {
		if c.runs > 0 {
			return ""
		}
		return fmt.Sprintf("`%s` on %s", c.workload, titleOf(c.engine))
	})
	if failed != "" {
		text += "\n- **Failed:** " + failed
	}
	return text
}

func (r Report) score(workloads []workload.Workload) string {
	counts := map[verdict]int{}
	var misses []string
	for _, w := range workloads {
		for _, row := range w.Rows {
			c := r.compare(w, row)
			counts[c.verdict()]++
			if c.verdict() == missed {
				misses = append(misses, fmt.Sprintf("\n- %s: %s. %s", w.Title, row.Label, c.shortfall()))
			}
		}
	}
	text := fmt.Sprintf("Targets: %d met, %d missed, %d not judged.", counts[met], counts[missed], counts[unjudged])
	if len(misses) > 0 {
		text += " Missed:\n" + strings.Join(misses, "")
	}
	return text
}

// caption describes the runs of one workload, and every way in which they fall short of the method.
func (r Report) caption(w workload.Workload) string {
	cells := r.of(w.Name, "")
	size := cells[0].size
	text := fmt.Sprintf("`%s`: %s", w.Name, w.Describe(size))
	if size != w.FullSize {
		text += fmt.Sprintf(" That is %.3g%% of the full size.", 100*float64(size)/float64(w.FullSize))
	}
	var runs, capped []string
	for _, name := range w.Engines {
		c := cell{}
		if own := r.of(w.Name, name); len(own) > 0 {
			c = own[len(own)-1] // Every run has the last figure, its peak memory.
		}
		runs = append(runs, fmt.Sprintf("%s %d", titleOf(name), c.runs))
		if c.isCapped() {
			capped = append(capped, fmt.Sprintf("%s at about %.0f%%", titleOf(name), 100*c.loaded))
		}
	}
	text += " Runs: " + strings.Join(runs, ", ") + "."
	if slices.ContainsFunc(cells, func(c cell) bool { return !c.ranWith(cells[0]) }) {
		text += "\n\n" + apartMark + " The runs come from more than one call of the command, so not all were interleaved."
	}
	if len(capped) > 0 {
		text += "\n\n" + cappedMark + " The load was stopped early: " + strings.Join(capped, ", ") + "."
	}
	return text
}

func (r Report) table(w workload.Workload, stored Report) string {
	engines := filter(w.Engines, func(name string) bool { return len(r.of(w.Name, name)) > 0 })
	header, rule := []string{"", "unit"}, []string{"---", "---"}
	for _, name := range engines {
		header = append(header, titleOf(name))
		rule = append(rule, "---:")
	}
	lines := [][]string{append(header, "times better than", "than stored", "target"), append(rule, "---", "---", "---")}
	for _, row := range w.Rows {
		line := []string{row.Label, row.Unit.Name}
		for _, name := range engines {
			line = append(line, r.cell(w.Name, name, row.Figure).text(row.Unit))
		}
		c := r.compare(w, row)
		lines = append(lines, append(line, c.against(), c.change(stored.cell(w.Name, engine.Tidemark, row.Figure)), c.targetText()))
	}
	return alignColumns(lines)
}

// change compares Tidemark's figure with the one that was stored. A fall by more than a tenth is in bold.
func (c comparison) change(stored cell) string {
	ratio := c.ratio(stored)
	switch {
	case ratio == 0 || c.own.size != stored.size || c.own.machine != stored.machine || c.own.ranWith(stored):
		return ""
	case ratio < 0.9:
		return "**" + timesText(ratio) + "**"
	}
	return timesText(ratio)
}

// alignColumns pads a table, so that it also reads well on a terminal.
func alignColumns(lines [][]string) string {
	widths := make([]int, len(lines[0]))
	for _, line := range lines {
		for i, text := range line {
			widths[i] = max(widths[i], len([]rune(text)))
		}
	}
	var table strings.Builder
	for _, line := range lines {
		for i, text := range line {
			fmt.Fprintf(&table, "| %-*s ", widths[i], text)
		}
		table.WriteString("|\n")
	}
	return strings.TrimSuffix(table.String(), "\n")
}
