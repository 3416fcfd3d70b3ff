package main

import (
	"context"

	"github.com/tidemark/tidemark/cmd/tidemark/internal/stores"
	"github.com/tidemark/tidemark/lsm"
)

func checkCommand() command {
	return command{
		name:    "check",
		args:    "DB",
		summary: "verify every checksum and invariant",
		details: "It reads the whole database and changes nothing. Damage is a failure that names file and offset.\n" +
			"A table's rows must agree with its log, and a message store must have each message of its queues.",
		example: "tidemark check index.db",
		json:    true,
		setup:   withoutFlags(checkDatabase),
	}
}

// contents is the size of a database of any kind.
type contents struct {
	Kind     *stores.Kind `json:"kind"`
	SSTables int          `json:"tables"`
	Bytes    int64        `json:"bytes"` // of the sstables
	WALBytes int64        `json:"wal_bytes"`
}

func contentsOf(k *stores.Kind, metrics lsm.Metrics) contents {
	result := contents{Kind: k, Bytes: tableBytes(metrics), WALBytes: metrics.WALBytes}
	for _, family := range metrics.Families {
		result.SSTables += family.Files
	}
	return result
}

func (c contents) String() string {
	return "a " + c.Kind.Noun + " with " + formatSize(c.Bytes) + " in " + plural(c.SSTables, "sstable", "sstables") +
		" and " + formatSize(c.WALBytes) + " in the write-ahead log"
}

func tableBytes(metrics lsm.Metrics) (bytes int64) {
	for _, family := range metrics.Families {
		bytes += family.Bytes
	}
	return bytes
}

func checkDatabase(ctx context.Context, c *console, args []string) error {
	return withAnyKind(c, args[0], readOnly, func(k *stores.Kind, db stores.Database) error {
		progress := c.startProgress("checking", 0)
		err := db.Verify(ctx)
		progress.stop()
		if err != nil {
			return err
		}
		result := contentsOf(k, db.Metrics())
		return c.result(result, "%s is sound: %v.\n", escapeControls(args[0]), result)
	})
}
