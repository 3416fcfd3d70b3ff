package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/tidemark/tidemark/cmd/tidemark/internal/salvage"
	"github.com/tidemark/tidemark/cmd/tidemark/internal/stores"
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/lsm"
)

func salvageCommand() command {
	return command{
		name:    "salvage",
		args:    "DB NEW_DIR",
		summary: "copy what is readable of a damaged database, and say what was lost",
		details: `DB is only read. The command succeeds if the copy passes 'tidemark check', even if data was
lost, so read what it prints before you use the copy.`,
		example: "tidemark salvage index.db rescued.db",
		json:    true,
		setup:   withoutFlags(salvageDatabase),
	}
}

func salvageDatabase(ctx context.Context, c *console, args []string) error {
	from, to := args[0], args[1]
	if _, err := identify(from); err != nil && !errors.Is(err, base.ErrCorrupt) {
		return err
	}
	var report *salvage.Report
	progress := c.startProgress("salvaging", 0)
	err := fillNewFolder(to, from, func() (err error) {
		report, err = salvage.Run(ctx, from, to, func(done, total int64) {
			progress.done.Store(done)
			progress.total.Store(total)
		})
		return err
	})
	progress.stop()
	if errors.Is(err, lsm.ErrLocked) {
		return explainOpenError(from, err)
	} else if err != nil {
		return err
	}
	for _, finding := range findingsOf(report) {
		if err := c.result(finding, "%s\n", finding.Message); err != nil {
			return err
		}
	}
	result := struct {
		Type     string       `json:"type"`
		Kind     *stores.Kind `json:"kind"`
		Complete bool         `json:"complete"`
	}{"summary", report.Kind, report.Complete()}
	return c.result(result, "%s is a sound %s. %s\n", escapeControls(to), report.Kind.Noun, adviceOn(report))
}

// A finding is one line of a report. Type says which of the optional fields it has.
type finding struct {
	Type    string     `json:"type"`
	Message string     `json:"message"`
	Family  string     `json:"family,omitempty"`
	Keys    *base.Span `json:"keys_base64,omitempty"`
	Log     string     `json:"log,omitempty"`
	Count   int64      `json:"count,omitempty"`
	*rangeJSON
	*queueJSON
}

func findingsOf(r *salvage.Report) (findings []finding) {
	add := func(f finding, format string, args ...any) {
		f.Message = fmt.Sprintf(format, args...)
		findings = append(findings, f)
	}
	for _, err := range r.Damage {
		add(finding{Type: "damage"}, "%s", escapeUnprintable(err.Error()))
	}
	if r.History {
		add(finding{Type: "lost_manifest"}, "lost: part of the manifest, and with it the place of any newer sstables")
	}
	for _, name := range r.Unplaced {
		add(finding{Type: "unplaced", Family: name}, "kept: data of unknown family and age, as family \"%s\"", name)
	}
	for _, lost := range r.Keys {
		add(finding{Type: "lost_keys", Family: lost.Family, Keys: &lost.Span},
			"lost: in family \"%s\", keys %s may be missing or have older values", escape(lost.Family), formatSpan(lost.Span))
	}
	for _, lost := range r.Versions {
		name, _ := stores.LogOfFamily(lost.Family)
		add(finding{Type: "lost_versions", Log: name, rangeJSON: (*rangeJSON)(&lost.Range)},
			"lost: versions %v of log \"%s\"", lost.Range, escape(name))
	}
	for _, cut := range r.Queues {
		queue := describeQueue(cut.Queue)
		add(finding{Type: "cut_queue", queueJSON: &queue, rangeJSON: &rangeJSON{uint64(cut.OldFirst), uint64(cut.First - 1)}},
			"lost: offsets %d to %d of queue %d of topic \"%s\"", cut.OldFirst, cut.First-1, cut.ID, escape(cut.Topic))
	}
	for _, name := range r.Incomplete {
		add(finding{Type: "incomplete_table", Log: name}, "incomplete: table \"%s\" may lack rows, or have older ones", escape(name))
	}
	if r.LostMessages > 0 {
		add(finding{Type: "lost_messages", Count: r.LostMessages}, "lost: the bodies of %s", plural(r.LostMessages, "message", "messages"))
	}
	if r.Writes {
		add(finding{Type: "lost_writes"}, "lost: perhaps some of the newest writes, which were only in the write-ahead log")
	}
	return findings
}

func formatSpan(span base.Span) string {
	if span.Upper == nil {
		return fmt.Sprintf("from \"%s\" on", escape(span.Lower))
	}
	return fmt.Sprintf("from \"%s\" to before \"%s\"", escape(span.Lower), escape(span.Upper))
}

func adviceOn(r *salvage.Report) string {
	if r.Complete() {
		return "Nothing was lost."
	}
	return r.Kind.Advice(r.Loss())
}
