package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/tidemark/tidemark/cmd/tidemark/internal/stores"
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/batch"
	"github.com/tidemark/tidemark/internal/manifest"
	"github.com/tidemark/tidemark/internal/walchain"
	"github.com/tidemark/tidemark/wal"
)

// records shows each intact record of a WAL or manifest, and then sums the file up.
func (in *inspector) records(ctx context.Context, format wal.Format, noun string, show func(wal.Record) error) error {
	reader, err := wal.NewReader(in.file, in.size, in.path, format)
	if err != nil {
		return err
	}
	var header [8]byte
	if _, err := in.file.ReadAt(header[:], 0); err == nil && header != format.Magic {
		return base.Corrupt(in.path, 0, "the file has no header: a crash tore it, or it is no "+noun)
	}
	var count int64
	summary, err := reader.Scan(func(record wal.Record) error {
		count++
		return cmp.Or(show(record), ctx.Err())
	})
	if err != nil {
		return err
	}
	result := struct {
		Type        string `json:"type"`
		Bytes       int64  `json:"bytes"`
		IntactBytes int64  `json:"intact_bytes"`
		Records     int64  `json:"records"`
	}{noun, in.size, summary.IntactBytes, count}
	if err := in.result(result, "%s is a %s of %s with %s.\n", escapeControls(in.path), noun, formatSize(in.size),
		plural(count, "record", "records")); err != nil {
		return err
	}
	if summary.Synced > reader.Header.Start+uint64(summary.IntactBytes) {
		return base.Corrupt(in.path, summary.IntactBytes, "a synced record is damaged")
	}
	if summary.Torn {
		in.warnf("the file is unreadable from offset %d: a crash tore it, or it is damaged; "+
			"'tidemark check' tells which", summary.IntactBytes)
	}
	return nil
}

func (in *inspector) wal(ctx context.Context) error {
	return in.records(ctx, walchain.Format, "WAL", func(record wal.Record) error {
		var ops []batch.Op
		if err := batch.Each(record.Payload, func(op *batch.Op) { ops = append(ops, *op) }); err != nil {
			return base.Corrupt(in.path, record.At, err.Error())
		}
		result := struct {
			Type   string `json:"type"`
			Offset int64  `json:"offset"`
			Bytes  int    `json:"bytes"`
			Writes int    `json:"writes"`
		}{"record", record.At, len(record.Payload), len(ops)}
		err := in.result(result, "offset %d: %s in %s\n", record.At, plural(len(ops), "write", "writes"),
			formatSize(int64(len(record.Payload))))
		for i := 0; in.entries && i < len(ops) && err == nil; i++ {
			err = in.entry(kindName(ops[i].Kind), &ops[i].Family, ops[i].Key, ops[i].Value)
		}
		return err
	})
}

func (in *inspector) manifest(ctx context.Context) error {
	return in.records(ctx, manifest.Format, "manifest", func(record wal.Record) error {
		edit, err := manifest.DecodeRecord(record.Payload)
		if err != nil {
			return base.Corrupt(in.path, record.At, err.Error())
		}
		result := struct {
			Type   string          `json:"type"`
			Offset int64           `json:"offset"`
			Edit   manifest.Record `json:"edit"`
		}{"record", record.At, edit}
		return in.result(result, "offset %d: %s", record.At, explainEdit(edit))
	})
}

func explainEdit(edit manifest.Record) string {
	var text strings.Builder
	text.WriteString(stores.Of(string(edit.Application)).Noun)
	if edit.WAL.First != 0 {
		fmt.Fprintf(&text, ", WAL from %s", base.WALFile.Name(edit.WAL.First))
	}
	if edit.Closed {
		text.WriteString(", closed cleanly")
	}
	for _, family := range edit.Families {
		fmt.Fprintf(&text, "\n  family %d \"%s\" (%s): %s", family.ID, escape(string(family.Name)), escape(family.Policy),
			plural(family.Kept+len(family.Order), "run", "runs"))
		if family.TideMark > 0 {
			fmt.Fprintf(&text, ", tide mark %d", family.TideMark)
		}
		for _, run := range family.Runs {
			fmt.Fprintf(&text, "\n    run %d at L%d:", run.ID, run.Level)
			for _, t := range run.Added {
				fmt.Fprintf(&text, " +%d in %s", cmp.Or(t.ID, t.File), base.SSTableFile.Name(t.File))
			}
			for _, id := range run.Removed {
				fmt.Fprintf(&text, " -%d", id)
			}
		}
	}
	for _, id := range edit.Dropped {
		fmt.Fprintf(&text, "\n  family %d dropped", id)
	}
	return text.String() + "\n"
}
