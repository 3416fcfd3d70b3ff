package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/binlog"
)

func binlogLogsCommand() command {
	return command{
		name:    "binlog logs",
		args:    "DB",
		summary: "list the logs and the versions that each holds",
		details: "More than one range of versions means that a log has gaps, which 'binlog clone' can fill.",
		example: "tidemark binlog logs changes.db",
		json:    true,
		setup:   withoutFlags(listLogs),
	}
}

type rangeJSON struct {
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
}

type logNameJSON struct {
	Log       string `json:"log"`
	LogBase64 []byte `json:"log_base64,omitempty"`
}

func nameLog(log *binlog.Log) logNameJSON { return logNameJSON{log.Name(), unlessText(log.Name())} }

type logJSON struct {
	logNameJSON
	Versions []rangeJSON `json:"versions"`
}

func describeLog(log *binlog.Log) logJSON {
	described := logJSON{nameLog(log), []rangeJSON{}}
	for _, r := range log.Versions() {
		described.Versions = append(described.Versions, rangeJSON(r))
	}
	return described
}

func formatVersions(ranges []binlog.Range) string {
	const most = 4
	var words []string
	for _, r := range ranges[:min(len(ranges), most)] {
		words = append(words, r.String())
	}
	if len(ranges) > most {
		words = append(words, fmt.Sprintf("and %d more", len(ranges)-most))
	}
	return cmp.Or(strings.Join(words, " "), "none")
}

func listLogs(_ context.Context, c *console, args []string) error {
	return withBinlog(c, args[0], readOnly, func(store *binlog.Store) error {
		list := c.startList([]string{"LOG", "VERSIONS", "ROWSETS", "SIZE", "CURSORS"}, 2, 3)
		logs, err := selectLogs(store, nil)
		if err != nil {
			return err
		}
		for _, log := range logs {
			result := struct {
				logJSON
				Floor   uint64            `json:"floor"`
				Rowsets int               `json:"rowsets"`
				Bytes   int64             `json:"bytes"`
				Cursors map[string]uint64 `json:"cursors,omitempty"`
			}{logJSON: describeLog(log), Floor: log.Floor(), Cursors: log.Cursors()}
			for _, rowset := range log.Rowsets() {
				result.Rowsets++
				result.Bytes += rowset.Bytes
			}
			list.add(result, escape(log.Name()), formatVersions(log.Versions()), formatCount(result.Rowsets),
				formatSize(result.Bytes), formatCursors(result.Cursors))
		}
		return list.finish()
	})
}

// selectLogs returns the log that an optional argument names, or else all.
func selectLogs(store *binlog.Store, args []string) (logs []*binlog.Log, err error) {
	if len(args) > 0 {
		log, err := existingLog(store, args[0])
		return []*binlog.Log{log}, err
	}
	for _, name := range store.Logs() {
		log, err := store.Lookup(name)
		if err != nil {
			return nil, err
		}
		logs = append(logs, log)
	}
	return logs, nil
}

func formatCursors(cursors map[string]uint64) string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(cursors)) {
		words = append(words, fmt.Sprintf("%s=%d", escape(name), cursors[name]))
	}
	return strings.Join(words, " ")
}
