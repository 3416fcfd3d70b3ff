// Package report turns results into medians, keeps those in a CSV file, and shows them: in detail and with verdicts
// for whoever ran them, and as a summary and a chart for the manual.
package report

import (
	"github.com/tidemark/tidemark/bench/peers/internal/engine"
	"github.com/tidemark/tidemark/bench/peers/internal/workload"
)

func titleOf(engineName string) string {
	return map[string]string{
		engine.Tidemark:     "Tidemark",
		engine.RocksDB:      "RocksDB",
		engine.Pebble:       "Pebble",
		engine.PebbleBlob:   "Pebble blob",
		engine.PebbleNoSync: "Pebble NoSync",
		engine.PebbleLean:   "Pebble lean",
		engine.GoLevelDB:    "goleveldb",
		engine.Badger:       "Badger",
		engine.JetStream:    "JetStream",
	}[engineName]
}

type verdict string

const (
	noVerdict verdict = ""
	met       verdict = "met"
	missed    verdict = "**missed**"
	unjudged  verdict = "not judged"
)

// comparison is how Tidemark stands on one row.
type comparison struct {
	workload.Row
	own   cell
	rival cell // what the target is judged against, or for a ceiling the best peer; it may have no runs
	// other is the best of the engines that the target leaves out, if that does better than the rival.
	other      cell
	lacksRival bool // a peer that might have been the rival failed
}

func (r Report) compare(w workload.Workload, row workload.Row) comparison {
	c := comparison{Row: row, own: r.cell(w.Name, engine.Tidemark, row.Figure)}
	for _, name := range w.Engines {
		peer := r.cell(w.Name, name, row.Figure)
		switch {
		case name == engine.Tidemark:
		case (!peer.isCapped() || row.Unit.IsRate && w.PeerShare > 0) && isRival(row.Target.Rival, name):
			c.rival = c.better(c.rival, peer)
			c.lacksRival = c.lacksRival || peer.runs == 0 && r.hasFailure(w.Name, name)
		case !peer.isCapped() || row.Unit.IsRate: // The sizes and times of a smaller load do not compare at all.
			c.other = c.better(c.other, peer)
		}
	}
	if c.better(c.rival, c.other) == c.rival {
		c.other = cell{}
	}
	if row.Target.Rival == workload.Itself {
		c.rival = r.cell(row.Target.Workload, engine.Tidemark, row.Target.Figure)
	}
	return c
}

// isRival leaves out the variants of Pebble that do less than Tidemark does.
func isRival(rival workload.Rival, name string) bool {
	if rival == workload.Itself {
		return false
	}
	switch name {
	case engine.Pebble, engine.PebbleBlob:
		return true
	case engine.RocksDB:
		return rival == workload.BestPeer || rival == workload.Ceiling
	case engine.GoLevelDB, engine.Badger, engine.JetStream:
		return rival != workload.Pebble
	}
	return false
}

func (c comparison) better(a, b cell) cell {
	if b.runs > 0 && (a.runs == 0 || b.median != a.median && c.Unit.IsRate == (b.median > a.median)) {
		return b
	}
	return a
}

// ratio returns how many times better Tidemark does than another, or 0 if that cannot be said.
func (c comparison) ratio(another cell) float64 {
	if c.own.median <= 0 || another.median <= 0 {
		return 0
	}
	if c.Unit.IsRate {
		return c.own.median / another.median
	}
	return another.median / c.own.median
}

func (c comparison) verdict() verdict {
	isCeiling := c.Target.Rival == workload.Ceiling
	switch {
	case c.Target.Bound == 0:
		return noVerdict
	case c.own.runs == 0 || c.own.isCapped() && !c.Unit.IsRate:
		return unjudged
	case isCeiling && c.own.median <= c.Target.Bound:
		return met
	case isCeiling:
		return missed
	case c.ratio(c.rival) == 0:
		return unjudged
	case c.ratio(c.rival) < c.Target.Bound && c.rival.isCapped(): // A smaller load flatters the rival.
		return unjudged
	case c.ratio(c.rival) < c.Target.Bound:
		return missed
	case c.own.isCapped() || c.lacksRival: // Either flatters Tidemark, so only a miss is sure.
		return unjudged
	}
	return met
}
