package main

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tidemark/tidemark/binlog"
)

func binlogCursorsCommand() command {
	return command{
		name:    "binlog cursors",
		args:    "DB [LOG]",
		summary: "list the consumers' cursors, and how far behind each is",
		details: "A cursor is the next version that a consumer needs. It holds back retention by age and by versions.",
		example: "tidemark binlog cursors changes.db",
		json:    true,
		setup:   withoutFlags(listCursors),
	}
}

func binlogDropCursorCommand() command {
	return command{
		name:    "binlog drop-cursor",
		args:    "DB LOG CURSOR",
		summary: "forget a consumer, so that it holds retention back no more",
		example: "tidemark binlog drop-cursor changes.db public.items search",
		json:    true,
		setup:   withoutFlags(dropCursor),
	}
}

type cursorJSON struct {
	logNameJSON
	Cursor       string `json:"cursor"`
	CursorBase64 []byte `json:"cursor_base64,omitempty"`
	Next         uint64 `json:"next"`
	Behind       uint64 `json:"behind"` // versions
}

func describeCursor(log *binlog.Log, name string, next uint64) cursorJSON {
	return cursorJSON{nameLog(log), name, unlessText(name), next, log.Next() - min(next, log.Next())}
}

func listCursors(_ context.Context, c *console, args []string) error {
	return withBinlog(c, args[0], readOnly, func(store *binlog.Store) error {
		list := c.startList([]string{"LOG", "CURSOR", "NEXT", "BEHIND"}, 2, 3)
		logs, err := selectLogs(store, args[1:])
		if err != nil {
			return err
		}
		for _, log := range logs {
			cursors := log.Cursors()
			for _, name := range slices.Sorted(maps.Keys(cursors)) {
				line := describeCursor(log, name, cursors[name])
				list.add(line, escape(log.Name()), escape(name), fmt.Sprint(line.Next), formatCount(line.Behind))
			}
		}
		return list.finish()
	})
}

func dropCursor(_ context.Context, c *console, args []string) error {
	return withBinlog(c, args[0], readWrite, func(store *binlog.Store) error {
		log, err := existingLog(store, args[1])
		if err != nil {
			return err
		}
		cursors := log.Cursors()
		name, err := existingName(args[2], "cursor", slices.Sorted(maps.Keys(cursors)))
		if err != nil {
			return err
		}
		if err := log.DeleteCursor(name); err != nil {
			return err
		}
		return c.result(describeCursor(log, name, cursors[name]), "Dropped the cursor \"%s\" of %s, at version %d.\n",
			escape(name), escape(log.Name()), cursors[name])
	})
}
