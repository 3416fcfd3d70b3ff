package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/cmd/tidemark/internal/stores"
	"github.com/tidemark/tidemark/lsm"
)

func statsCommand() command {
	return command{
		name:    "stats",
		args:    "DB",
		summary: "draw each family's levels or rowsets, with sizes and amplification",
		details: `Read amplification is the most runs that one read may consult. Write amplification is all
bytes written as sstables, over those written by flushes. The expired share is an estimate.`,
		example: "tidemark stats index.db",
		json:    true,
		setup:   withoutFlags(printStats),
	}
}

type familyStats struct {
	Family             string       `json:"family"`
	FamilyBase64       []byte       `json:"family_base64,omitempty"`
	Holds              string       `json:"holds,omitempty"`
	Policy             string       `json:"policy"`
	Files              int          `json:"files"`
	Bytes              int64        `json:"bytes"`
	ExpiredBytes       int64        `json:"expired_bytes"`
	UnflushedBytes     int64        `json:"unflushed_bytes"`
	TideMark           uint64       `json:"tide_mark"`
	ReadAmplification  int          `json:"read_amplification"`
	WriteAmplification float64      `json:"write_amplification"`
	Levels             []levelStats `json:"levels"`
	Rowsets            []rowsetJSON `json:"rowsets,omitempty"`
}

type levelStats struct {
	Level int   `json:"level"`
	Runs  int   `json:"runs"`
	Files int   `json:"files"`
	Bytes int64 `json:"bytes"`
}

type rowsetJSON struct {
	rangeJSON
	Level       int   `json:"level"`
	Files       int   `json:"files"`
	Bytes       int64 `json:"bytes"`
	Score       int   `json:"score"`
	Overlapping bool  `json:"overlapping"`
}

func printStats(_ context.Context, c *console, args []string) error {
	return withAnyKind(c, args[0], readOnly, func(k *stores.Kind, db stores.Database) error {
		metrics := db.Metrics()
		if !c.json {
			if err := c.printf("%s is %v.\n", escapeControls(args[0]), contentsOf(k, metrics)); err != nil {
				return err
			}
		}
		for _, family := range metrics.Families {
			stats := statsOf(family)
			stats.Rowsets = rowsetsOf(db, family.Name)
			holds, err := stores.Explain(db, family.Name)
			if err != nil {
				return err
			}
			stats.Holds = holds
			if err := c.result(stats, "\n%s%s", stats.heading(), stats.bars()); err != nil {
				return err
			}
		}
		return nil
	})
}

func statsOf(m lsm.FamilyMetrics) familyStats {
	stats := familyStats{
		Family: m.Name, FamilyBase64: unlessText(m.Name), Policy: m.Policy, Files: m.Files, Bytes: m.Bytes,
		ExpiredBytes: m.ExpiredBytes, UnflushedBytes: m.MemtableBytes, TideMark: m.TideMark,
		ReadAmplification: m.ReadAmplification, Levels: []levelStats{},
	}
	if m.FlushedBytes > 0 {
		stats.WriteAmplification = float64(m.FlushedBytes+m.CompactedBytes) / float64(m.FlushedBytes)
	}
	for _, run := range m.Runs {
		i, found := slices.BinarySearchFunc(stats.Levels, run.Level, func(l levelStats, level int) int { return l.Level - level })
		if !found {
			stats.Levels = slices.Insert(stats.Levels, i, levelStats{Level: run.Level})
		}
		level := &stats.Levels[i]
		level.Runs++
		level.Files += run.Files
		level.Bytes += run.Bytes
	}
	return stats
}

// rowsetsOf returns nothing unless the family is a log's.
func rowsetsOf(db stores.Database, family string) (rowsets []rowsetJSON) {
	store, hasLogs := db.(interface {
		Rowsets(family string) []binlog.Rowset
	})
	if !hasLogs {
		return nil
	}
	for _, r := range store.Rowsets(family) {
		rowsets = append(rowsets, rowsetJSON{rangeJSON(r.Range), r.Level, r.Files, r.Bytes, r.Score, r.Overlapping})
	}
	return rowsets
}

func (s familyStats) heading() string {
	text := fmt.Sprintf("%s (%s): %s in %s", escape(s.Family), s.Policy, formatSize(s.Bytes), plural(s.Files, "sstable", "sstables"))
	if s.UnflushedBytes > 0 {
		text += ", and " + formatSize(s.UnflushedBytes) + " not yet flushed"
	}
	if s.Holds != "" {
		text += "\n  " + s.Holds
	}
	if s.Files == 0 {
		return text + "\n"
	}
	text += fmt.Sprintf("\n  read amplification %d", s.ReadAmplification)
	if s.WriteAmplification > 0 { // A log that was only cloned has never flushed.
		text += fmt.Sprintf(", write amplification %.1f", s.WriteAmplification)
	}
	return text + fmt.Sprintf(", %.0f%% expired\n", 100*float64(s.ExpiredBytes)/float64(s.Bytes))
}

func (s familyStats) bars() string {
	const width, mostRowsets = 30, 4
	var rows [][]string
	for _, level := range s.Levels {
		label := fmt.Sprint("  L", level.Level)
		rowsets := slices.DeleteFunc(slices.Clone(s.Rowsets), func(r rowsetJSON) bool { return r.Level != level.Level })
		row := func(bytes int64, files int, what string) {
			rows = append(rows, []string{label, bar(bytes, s.Bytes, width), formatSize(bytes), plural(files, "sstable", "sstables"), what})
		}
		switch {
		case len(rowsets) == 0:
			row(level.Bytes, level.Files, plural(level.Runs, "run", "runs"))
		case len(rowsets) > mostRowsets:
			versions := binlog.Range{First: rowsets[0].First, Last: rowsets[len(rowsets)-1].Last}
			row(level.Bytes, level.Files, fmt.Sprintf("%v in %d rowsets", versions, len(rowsets)))
		default:
			for _, r := range rowsets {
				row(r.Bytes, r.Files, r.label())
			}
		}
	}
	return alignColumns(rows, 2, 3)
}

func (r rowsetJSON) label() string {
	if r.Overlapping {
		return binlog.Range(r.rangeJSON).String() + " overlapping"
	}
	return binlog.Range(r.rangeJSON).String()
}
