package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/bench/peers/internal/engine"
	"github.com/tidemark/tidemark/bench/peers/internal/workload"
)

// nearlyLevel is the ratio below which the summary shows a loss on any row.
const nearlyLevel = 0.95

// againstBest compares with the best peer of equal durability, whatever the row's target says. Where there is no
// peer, it compares with the other figure of Tidemark's that the row names.
func (r Report) againstBest(w workload.Workload, row workload.Row) comparison {
	if len(w.Engines) > 1 {
		row.Target.Rival = workload.BestPeer
	}
	return r.compare(w, row)
}

func (c comparison) belongsInSummary(w workload.Workload) bool {
	ratio := c.ratio(c.rival)
	switch {
	case c.own.runs == 0 || w.IsGrowth:
		return false
	case ratio > 0 && ratio < nearlyLevel:
		return true
	case c.Figure == workload.PeakMemory:
		return w.IsHeadline
	}
	return c.Target != workload.Target{}
}

// Summary returns one table of the main figures and of every loss, and the conditions that they were taken under.
func (r Report) Summary() string {
	lines := []string{"|workload|figure|Tidemark|best peer|times better|", "|---|---|--:|--:|--:|"}
	for _, w := range workload.All {
		name := "`" + w.Name + "`"
		for _, row := range w.Rows {
			c := r.againstBest(w, row)
			if !c.belongsInSummary(w) {
				continue
			}
			if name != "" && c.own.size != w.UsualSize() {
				name += fmt.Sprintf(" at %.3g%% of its size", 100*float64(c.own.size)/float64(w.UsualSize()))
			}
			own := number(c.own.median/row.Unit.Size) + c.own.marks()
			lines = append(lines, fmt.Sprintf("|%s|%s, %s|%s|%s|", name, row.Label, row.Unit.Name, own, c.summaryOfRival()))
			name = ""
		}
	}
	return strings.Join(lines, "\n") + "\n\n" + r.conditions() + r.gaps() + "\n"
}

// summaryOfRival returns the last two columns.
func (c comparison) summaryOfRival() string {
	ratio := c.ratio(c.rival)
	if ratio == 0 {
		return "|"
	}
	times := roundTimes(ratio)
	if ratio < 1 {
		times = "**" + times + "**"
	}
	return fmt.Sprintf("%s %s|%s", c.nameOf(c.rival), number(c.rival.median/c.Unit.Size), times+c.apart(c.rival)+c.fewRuns())
}

// gaps names the workloads that lack the figures of an engine.
func (r Report) gaps() string {
	var gaps []string
	for _, w := range workload.All {
		absent := filter(w.Engines, func(name string) bool {
			return len(r.of(w.Name, name)) == 0 && (name == engine.Tidemark || isRival(workload.BestPeer, name))
		})
		switch {
		case slices.Contains(absent, engine.Tidemark):
			gaps = append(gaps, "`"+w.Name+"`")
		case len(absent) > 0:
			gaps = append(gaps, "`"+w.Name+"` on "+strings.Join(distinct(absent, titleOf), " and "))
		}
	}
	if len(gaps) == 0 {
		return ""
	}
	return "\n- Not measured: " + strings.Join(gaps, ", ")
}
