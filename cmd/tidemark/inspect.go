package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/manifest"
	"github.com/tidemark/tidemark/internal/runs"
	"github.com/tidemark/tidemark/internal/shape"
	"github.com/tidemark/tidemark/internal/walchain"
	"github.com/tidemark/tidemark/sstable"
)

func inspectCommand() command {
	return command{
		name:    "inspect",
		args:    "FILE",
		summary: "explain a file of sstables, a write-ahead log or a manifest",
		details: `It checks the file's checksums and needs no other file, nor the database's lock. Damage is a
failure, after all that is readable has been shown. Its output may change between releases.`,
		example: "tidemark inspect index.db/*.manifest",
		json:    true,
		setup: func(flags *flag.FlagSet) action {
			entries := flags.Bool("entries", false, "also print each entry of an sstable, or write of a write-ahead log")
			return func(ctx context.Context, c *console, args []string) error {
				return (&inspector{console: c, path: args[0], entries: *entries}).run(ctx)
			}
		},
	}
}

// An inspector explains one file.
type inspector struct {
	*console
	path    string
	entries bool

	file io.ReaderAt
	size int64
}

func (in *inspector) run(ctx context.Context) error {
	info, err := os.Stat(in.path)
	if err != nil {
		return describePathError(in.path, err)
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a file; 'tidemark stats' describes a whole database", in.path)
	}
	file, err := os.Open(in.path)
	if err != nil {
		return err
	}
	defer file.Close()
	in.file, in.size = file, info.Size()
	switch in.fileType() {
	case base.SSTableFile:
		return in.sstables(ctx)
	case base.WALFile:
		return in.wal(ctx)
	case base.ManifestFile:
		return in.manifest(ctx)
	}
	return fmt.Errorf("%s is not a Tidemark sstable, write-ahead log or manifest", in.path)
}

// fileType goes by content, and by name where damage has left no other sign.
func (in *inspector) fileType() base.FileType {
	var magic [8]byte
	_, _ = in.file.ReadAt(magic[:], 0) // A short file matches nothing.
	switch magic {
	case walchain.Format.Magic:
		return base.WALFile
	case manifest.Format.Magic:
		return base.ManifestFile
	}
	_, _ = in.file.ReadAt(magic[:], in.size-int64(len(magic))-4)
	if string(magic[:]) == base.SSTableMagic {
		return base.SSTableFile
	}
	return base.FileType(filepath.Ext(in.path))
}

type entryJSON struct {
	Type   string  `json:"type"`
	Family *uint32 `json:"family,omitempty"`
	pairJSON
}

// entry prints one write. The family is known only in a WAL.
func (in *inspector) entry(kind string, family *uint32, key, value []byte) error {
	if in.json {
		return in.printJSON(entryJSON{kind, family, describePair(key, value)})
	}
	if family != nil {
		kind = fmt.Sprintf("family %d %s", *family, kind)
	}
	return in.printf("  %s\t%s\t%s\n", kind, escape(key), escape(value))
}

func kindName(kind sstable.Kind) string {
	return [...]string{"merge", "set", "delete", "delete_range"}[kind]
}

// sstables explains each sstable of a file, and goes on past damage.
func (in *inspector) sstables(ctx context.Context) error {
	found, damage, err := runs.Split(in.file, in.path, in.size)
	if err != nil {
		return err
	}
	for _, t := range found {
		err := in.sstable(ctx, t)
		if err != nil && !errors.Is(err, base.ErrCorrupt) {
			return err
		}
		damage = cmp.Or(damage, err)
	}
	return damage
}

func (in *inspector) sstable(ctx context.Context, t *shape.SSTable) error {
	reader, err := runs.OpenAt(in.file, in.path, t.Offset, t.Bytes, nil)
	if err != nil {
		return err
	}
	if err := in.summary(t); err != nil {
		return err
	}
	damage := reader.Verify(func([]byte, [][]byte, sstable.Kind) error { return ctx.Err() })
	if !in.entries {
		return damage
	}
	for lower, upper := range reader.DeletedRanges(nil) {
		if err := in.entry("delete_range", nil, lower, upper); err != nil {
			return err
		}
	}
	show := func(key []byte, parts [][]byte, kind sstable.Kind) error {
		return cmp.Or(ctx.Err(), in.sstableEntry(key, parts, kind))
	}
	err = sstable.Salvage(io.NewSectionReader(in.file, t.Offset, t.Bytes), t.Bytes, in.path, show, func(_, _ []byte, _ error) {})
	return cmp.Or(err, damage)
}

func (in *inspector) summary(t *shape.SSTable) error {
	rows := [][]string{
		{"  entries", fmt.Sprintf("%s, of which %s deleted", formatCount(t.Entries), formatCount(t.Deletes))},
		{"  range deletes", formatCount(t.DeletedRanges)},
		{"  keys", formatSpan(t.Bounds)},
	}
	if len(t.Stamps) > 0 {
		rows = append(rows, []string{"  stamps by eighths", strings.Trim(fmt.Sprint(t.Stamps), "[]")})
	}
	result := struct {
		Type string `json:"type"`
		manifest.Contents
		Offset int64 `json:"offset"`
	}{"table", manifest.ContentsOf(t), t.Offset}
	return in.result(result, "%s is an sstable of %s.\n%s", escapeControls(runs.NameAt(in.path, t.Offset)), formatSize(t.Bytes), alignColumns(rows))
}

// sstableEntry prints a key's parts, newest first. kind is that of the oldest.
func (in *inspector) sstableEntry(key []byte, parts [][]byte, kind sstable.Kind) error {
	if kind == sstable.KindDelete {
		parts = append(parts, nil)
	}
	for i, part := range parts {
		name := kindName(sstable.KindMerge)
		if i == len(parts)-1 {
			name = kindName(kind)
		}
		if err := in.entry(name, nil, key, part); err != nil {
			return err
		}
	}
	return nil
}
