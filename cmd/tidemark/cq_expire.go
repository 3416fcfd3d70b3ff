package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/tidemark/tidemark/cq"
)

func cqExpireCommand() command {
	return command{
		name:    "cq expire",
		args:    "DB PHY_OFFSET",
		summary: "drop the entries that point below a physical offset",
		details: "This cannot be undone: the tide mark never falls. Every queue keeps its next offset.\nThe store is then compacted, so the space is back when the command ends.",
		example: "tidemark cq expire index.db 131072",
		json:    true,
		setup:   withoutFlags(expireEntries),
	}
}

func expireEntries(ctx context.Context, c *console, args []string) error {
	mark, err := strconv.ParseInt(args[1], 10, 64)
	if err != nil {
		mark, err = parseSize(args[1])
	}
	if err != nil || mark < 0 {
		return usagef("PHY_OFFSET must be a position in the commit log, such as 131072 or 2GiB, not %q", args[1])
	}
	return withQueues(c, args[0], readWrite, func(store *cq.Store) error {
		// A mistyped mark past the end would also hide messages that are yet to be indexed.
		if end := store.Dispatched(); mark > end {
			return fmt.Errorf("physical offset %d is past the end of the index; %d expires everything", mark, end)
		}
		if current := store.MinPhyOffset(); mark < current {
			c.warnf("the tide mark is already at %d, and never falls", current)
		}
		before := tableBytes(store.Metrics())
		if err := store.Expire(mark); err != nil {
			return err
		}
		// Let the wholly expired sstables be deleted first: on a full disk that makes room to rewrite the rest.
		if err := cmp.Or(settle(ctx, c, store), compact(ctx, c, store)); err != nil {
			return fmt.Errorf("the entries have expired, but not all their space is back: %w", err)
		}
		result := struct {
			MinPhyOffset int64 `json:"min_phy_offset"`
			sizeChange
		}{store.MinPhyOffset(), sizeChange{before, tableBytes(store.Metrics())}}
		return c.result(result, "Entries below physical offset %d have expired. %v\n", result.MinPhyOffset, result.sizeChange)
	})
}
