package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/bench/peers/internal/engine"
	"github.com/tidemark/tidemark/bench/peers/internal/workload"
)

const (
	cappedMark = "†"
	apartMark  = "‡"
	soundRuns  = 3 // a ratio that rests on fewer says so
)

// number keeps three significant digits, and every digit before the point.
func number(x float64) string {
	switch size := math.Abs(x); {
	case size >= 99.95:
		return workload.Count(int(math.Round(x)))
	case size >= 9.995:
		return strconv.FormatFloat(x, 'f', 1, 64)
	case size >= 0.9995:
		return strconv.FormatFloat(x, 'f', 2, 64)
	}
	return strconv.FormatFloat(x, 'f', 3, 64)
}

// timesText rounds down, so that a ratio never seems to reach a target that it misses.
func timesText(ratio float64) string {
	if ratio >= 10 {
		return fmt.Sprintf("%.0f×", math.Floor(ratio))
	}
	return fmt.Sprintf("%.2f×", math.Floor(ratio*100+1e-9)/100)
}

// roundTimes keeps two significant digits, and never rounds a loss up to level.
func roundTimes(ratio float64) string {
	switch {
	case ratio >= 9.95:
		return fmt.Sprintf("%.0f×", ratio)
	case ratio >= 1:
		return fmt.Sprintf("%.1f×", ratio)
	}
	return fmt.Sprintf("%.2f×", min(ratio, 0.99))
}

func (c cell) marks() string {
	if c.isCapped() {
		return cappedMark
	}
	return ""
}

func (c cell) text(unit workload.Unit) string {
	if c.runs == 0 {
		return "–"
	}
	text := number(c.median/unit.Size) + c.marks()
	if c.runs > 1 {
		text += fmt.Sprintf(" ±%.0f%%", 100*c.spread)
	}
	return text
}

func (c comparison) nameOf(another cell) string {
	if another.engine == engine.Tidemark {
		return c.Target.Name
	}
	return titleOf(another.engine) + another.marks()
}

// apart marks a ratio between runs that were not interleaved.
func (c comparison) apart(another cell) string {
	if c.own.ranWith(another) {
		return ""
	}
	return apartMark
}

// against gives the ratio to the rival and, in brackets, to any engine that beats the rival. A loss is in bold.
func (c comparison) against() string {
	var parts []string
	for i, another := range []cell{c.rival, c.other} {
		ratio := c.ratio(another)
		if ratio == 0 {
			continue
		}
		text := timesText(ratio) + c.apart(another) + " " + c.nameOf(another)
		if ratio < 1 && another.engine != engine.Tidemark {
			text = "**" + text + "**"
		}
		if i > 0 {
			text = "(" + text + ")"
		}
		parts = append(parts, text)
	}
	return strings.Join(parts, " ")
}

func (c comparison) targetText() string {
	switch {
	case c.Target.Bound == 0:
		return ""
	case c.Target.Rival == workload.Ceiling:
		return fmt.Sprintf("≤ %.4g: %s", c.Target.Bound/c.Unit.Size, c.verdict())
	}
	return fmt.Sprintf("%g×: %s", c.Target.Bound, c.verdict()) + c.fewRuns()
}

func (c comparison) fewRuns() string {
	if runs := min(c.own.runs, c.rival.runs); runs > 0 && runs < soundRuns {
		return fmt.Sprintf(" (n=%d)", runs)
	}
	return ""
}

// shortfall gives what was measured beside what the target asks for.
func (c comparison) shortfall() string {
	if c.Target.Rival == workload.Ceiling {
		return fmt.Sprintf("%s %s; the target is at most %.4g.",
			number(c.own.median/c.Unit.Size), c.Unit.Name, c.Target.Bound/c.Unit.Size)
	}
	return fmt.Sprintf("%s %s; the target is %g×.", timesText(c.ratio(c.rival)), c.nameOf(c.rival), c.Target.Bound)
}
