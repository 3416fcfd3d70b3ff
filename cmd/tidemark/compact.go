package main

import (
	"context"
	"fmt"

	"github.com/tidemark/tidemark/cmd/tidemark/internal/stores"
)

func compactCommand() command {
	return command{
		name:    "compact",
		args:    "DB",
		summary: "merge sstables now, and drop what has expired or been deleted",
		details: `All is rewritten in full but a binlog, which applies its retention and runs the default policy
until that picks nothing. A database is refused if a family of the program's own has a merger
or stamps, since those are code in that program.`,
		example: "tidemark compact index.db",
		json:    true,
		setup:   withoutFlags(compactDatabase),
	}
}

// sizeChange is the size of a database's sstables before and after some work.
type sizeChange struct {
	Before int64 `json:"bytes_before"`
	After  int64 `json:"bytes_after"`
}

func (s sizeChange) String() string {
	return fmt.Sprintf("The sstables took %s, and now take %s.", formatSize(s.Before), formatSize(s.After))
}

// compactDatabase need not flush: opening a database for writing turns its WAL into sstables.
func compactDatabase(ctx context.Context, c *console, args []string) error {
	return withAnyKind(c, args[0], readWrite, func(_ *stores.Kind, db stores.Database) error {
		before := tableBytes(db.Metrics())
		if err := compact(ctx, c, db); err != nil {
			return err
		}
		result := sizeChange{before, tableBytes(db.Metrics())}
		return c.result(result, "Compacted %s. %v\n", escapeControls(args[0]), result)
	})
}

func compact(ctx context.Context, c *console, db stores.Database) error {
	progress := c.startProgress("compacting", 0)
	defer progress.stop()
	return db.Compact(ctx)
}
