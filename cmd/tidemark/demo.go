package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tidemark/tidemark/cmd/tidemark/internal/demo"
)

func demoCommand() command {
	return command{
		name:    "demo",
		summary: "run each store in a temporary folder and show what happened",
		details: "Every figure is measured in this run, and the folder is removed afterwards.",
		example: "tidemark demo",
		json:    true,
		setup: func(flags *flag.FlagSet) action {
			messages := flags.Int64("messages", 4_000_000, "index `N` messages, and publish a tenth as many")
			return func(ctx context.Context, c *console, _ []string) error {
				if *messages < 2 {
					return usagef("--messages must be at least 2")
				}
				dir, err := os.MkdirTemp("", "tidemark-demo-")
				if err != nil {
					return err
				}
				return errors.Join(runDemo(ctx, c, dir, *messages), os.RemoveAll(dir))
			}
		},
	}
}

func runDemo(ctx context.Context, c *console, dir string, messages int64) error {
	var repair demo.RepairReport // measured in one run with the binlog
	err := showStep(c, "cq", tellQueues, func() (demo.QueueReport, error) {
		return demo.Queues(ctx, filepath.Join(dir, "queues"), messages)
	})
	if err == nil {
		err = showStep(c, "binlog", tellBinlog, func() (log demo.BinlogReport, err error) {
			log, repair, err = demo.Binlog(ctx, dir)
			return log, err
		})
	}
	if err == nil {
		err = showStep(c, "clone", tellRepair, func() (demo.RepairReport, error) { return repair, nil })
	}
	if err == nil {
		err = showStep(c, "table", tellTable, func() (demo.TableReport, error) { return demo.Table(ctx, dir) })
	}
	if err == nil {
		err = showStep(c, "mq", tellMessages, func() (demo.MessageReport, error) {
			return demo.Messages(ctx, filepath.Join(dir, "messages"), max(messages/10, 2))
		})
	}
	return err
}

func showStep[R any](c *console, name string, tell func(R) string, run func() (R, error)) error {
	progress := c.startProgress("running "+name, 0)
	report, err := run()
	progress.stop()
	if err != nil {
		return err
	}
	return errors.Join(c.result(map[string]R{name: report}, "%s", tell(report)), c.flush())
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

func tellRate(r demo.Rate) string {
	return fmt.Sprintf("in %s: %s a second", formatDuration(seconds(r.Seconds)), formatCount(perSecond(r.Count, seconds(r.Seconds))))
}

func tellQueues(r demo.QueueReport) string {
	var text strings.Builder
	fmt.Fprintf(&text, "1. Consume queue: the index of a broker's commit log\n\n")
	fmt.Fprintf(&text, "   Indexed %s messages of %s queues %s.\n", formatCount(r.Indexed.Count), formatCount(r.Queues), tellRate(r.Indexed))
	fmt.Fprintf(&text, "   Made %s pulls at random offsets (%s entries) %s.\n", formatCount(r.Pulls.Count), formatCount(r.Pulled), tellRate(r.Pulls))
	fmt.Fprintf(&text, "   Expired the older half; the compaction filter dropped %s entries in %s.\n\n",
		formatCount(r.Expired.Count), formatDuration(seconds(r.Expired.Seconds)))
	row := func(label string, bytes, entries int64) []string {
		return []string{
			"   " + label, bar(bytes, max(r.BytesBefore, r.BytesAfter), 30), formatSize(bytes),
			fmt.Sprintf("%.1f bytes an entry", float64(bytes)/float64(entries)),
		}
	}
	return text.String() + alignColumns([][]string{
		row("before", r.BytesBefore, r.Indexed.Count),
		row("after", r.BytesAfter, r.Indexed.Count-r.Expired.Count),
	}, 2)
}

func tellBinlog(r demo.BinlogReport) string {
	var text strings.Builder
	fmt.Fprintf(&text, "\n2. Row binlog: small commits climb the levels into the Base\n\n")
	fmt.Fprintf(&text, "   Each commit has %d rows, and every %d are flushed as one rowset (█).\n\n", r.RowsPerCommit, r.CommitsPerFlush)
	rows := [][]string{{"   commits", "L0", "L1", "L2", "Base"}}
	for _, stage := range r.Stages {
		row := []string{formatCount(stage.Commits)}
		for _, rowsets := range stage.Rowsets {
			row = append(row, strings.Repeat("█", rowsets)+strings.Repeat("·", max(4-rowsets, 0)))
		}
		if stage.BaseLast > 0 {
			row = append(row, fmt.Sprintf("versions 1-%d in %s", stage.BaseLast, plural(stage.BaseFiles, "sstable", "sstables")))
		}
		rows = append(rows, row)
	}
	fmt.Fprintf(&text, "%s\n   Stored %s commits, flushed them %d times and merged them in %s.\n", alignColumns(rows, 0),
		formatCount(r.Commits.Count), r.Commits.Count/int64(r.CommitsPerFlush), formatDuration(seconds(r.Commits.Seconds)))
	fmt.Fprintf(&text, "   Replayed %s rows %s.\n", formatCount(r.Replayed.Count), tellRate(r.Replayed))
	return text.String()
}

func tellRepair(r demo.RepairReport) string {
	var text strings.Builder
	fmt.Fprintf(&text, "\n3. Clone: a replica gets just the versions it missed\n\n")
	fmt.Fprintf(&text, "   The replica was down for versions %d-%d, so a read is refused:\n     %s\n", r.FirstMissing, r.LastMissing, r.Refusal)
	fmt.Fprintf(&text, "   A clone moved %s of the source's %s in %s.\n",
		formatSize(r.BytesCopied+r.BytesLinked), formatSize(r.SourceBytes), formatDuration(seconds(r.Seconds)))
	fmt.Fprintf(&text, "   Both now read the same %s rows.\n", formatCount(r.EqualRows))
	return text.String()
}

func tellTable(r demo.TableReport) string {
	var text strings.Builder
	fmt.Fprintf(&text, "\n4. Table: rows by primary key, which write their own binlog\n\n")
	fmt.Fprintf(&text, "   Made %s upserts %s.\n", formatCount(r.Upserts.Count), tellRate(r.Upserts))
	fmt.Fprintf(&text, "   The log has %s inserts, and %s updates that each carry the old row.\n", formatCount(r.Rows), formatCount(r.Updates))
	fmt.Fprintf(&text, "   With all but %d versions expired, a new replica still got all %s rows, in %s.\n",
		r.KeptVersions, formatCount(r.Cloned.Count), formatDuration(seconds(r.Cloned.Seconds)))
	return text.String()
}

func tellMessages(r demo.MessageReport) string {
	var text strings.Builder
	fmt.Fprintf(&text, "\n5. Message store: bodies, queues and consumer groups in one database\n\n")
	fmt.Fprintf(&text, "   Published %s messages of %d bytes to %d queues %s.\n", formatCount(r.Published.Count), r.BodyBytes, r.Queues, tellRate(r.Published))
	fmt.Fprintf(&text, "   A group consumed %s %s.\n", formatCount(r.Consumed.Count), tellRate(r.Consumed))
	fmt.Fprintf(&text, "   After a restart, its lag is %s.\n", formatCount(r.Lag))
	return text.String()
}
