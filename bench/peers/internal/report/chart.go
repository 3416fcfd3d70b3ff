package report

import (
	"fmt"
	"html"
	"math"
	"strings"

	"github.com/tidemark/tidemark/bench/peers/internal/workload"
)

// The chart's geometry, in pixels. Bars grow from the line of 1× on a logarithmic scale, so that a loss is as
// long as a win of the same factor.
const (
	chartWidth     = 980
	labelRight     = 400
	evenX          = 530
	doublingPixels = 52
	headPixels     = 78
	barPitch       = 22

	leastRatio, greatestRatio = 0.25, 32
	winColour, lossColour     = "#1b6ca8", "#c8452c"
)

type bar struct {
	label, rival string
	ratio        float64
}

// bars returns each row that is a rate or has a ratio for its target, measured against the best peer of all.
func (r Report) bars() (bars []bar) {
	for _, w := range workload.All {
		for _, row := range w.Rows {
			if !row.Unit.IsRate && (row.Target.Bound == 0 || row.Target.Rival == workload.Ceiling) {
				continue
			}
			row.Target.Rival = workload.BestPeer
			if c := r.compare(w, row); c.ratio(c.rival) > 0 && !c.own.isCapped() && !c.lacksRival {
				bars = append(bars, bar{w.Title + ": " + row.Label, c.nameOf(c.rival) + c.apart(c.rival) + c.fewRuns(), c.ratio(c.rival)})
			}
		}
	}
	return bars
}

func chartX(ratio float64) float64 {
	return evenX + doublingPixels*math.Log2(min(max(ratio, leastRatio), greatestRatio))
}

// SVG draws how many times faster than the best peer Tidemark is on each row.
func (r Report) SVG() string {
	const title = "Tidemark's speed against the best peer on each row"
	bars := r.bars()
	height := headPixels + barPitch*len(bars) + 12
	var svg strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	line(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" height="%[2]d" role="img" `+
		`font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#222">`, chartWidth, height)
	line(`<title>%s</title><rect width="100%%" height="100%%" fill="#fff"/>`, title)
	line(`<text x="16" y="26" font-size="16" font-weight="bold">%s</text>`, title)
	line(`<text x="16" y="45" fill="#555">Ratios of medians at equal durability, on a log scale. Left of 1× is a loss. ` +
		`(n=1): a single run. †: a smaller load. ‡: not interleaved.</text>`)
	for ratio := leastRatio; ratio <= greatestRatio; ratio *= 2 {
		line(`<path d="M%.0f %dV%d" stroke="#e2e2e2"/>`, chartX(ratio), headPixels-4, height-12)
		line(`<text x="%.0f" y="%d" text-anchor="middle" fill="#555">%g×</text>`, chartX(ratio), headPixels-10, ratio)
	}
	for i, b := range bars {
		y, end, colour := headPixels+barPitch*i, chartX(b.ratio), winColour
		if b.ratio < 1 {
			colour = lossColour
		}
		line(`<text x="%d" y="%d" text-anchor="end">%s</text>`, labelRight, y+12, html.EscapeString(b.label))
		line(`<rect x="%.1f" y="%d" width="%.1f" height="15" fill="%s"/>`, min(end, evenX), y, math.Abs(end-evenX), colour)
		line(`<text x="%.1f" y="%d">%s %s</text>`, max(end, evenX)+6, y+12, roundTimes(b.ratio), html.EscapeString(b.rival))
	}
	line(`<path d="M%d %dV%d" stroke="#222"/></svg>`, evenX, headPixels-4, height-12)
	return svg.String()
}
