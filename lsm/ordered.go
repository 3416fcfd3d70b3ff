package lsm

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/manifest"
	"github.com/tidemark/tidemark/internal/tree"
)

// Ordered describes a family whose keys are set once, never deleted, and sort by a position.
type Ordered interface {
	// Position returns the position of a key. It never falls as keys rise.
	Position(key []byte) uint64
	// NeedsFilter reports whether the family's filter would change any key at those positions.
	NeedsFilter(first, last uint64) bool
}

// Extent is one sstable of an [Ordered] family.
type Extent struct {
	// It holds every position from First to Last.
	First, Last uint64
	// It is the Bytes bytes from Offset in the file at Path.
	Path          string
	Offset, Bytes int64
	// Level and Overlapping are those of its run. Extends is set if the extent before it is in that run too.
	Level                int
	Overlapping, Extends bool
}

// Extents returns the sstables of an [Ordered] family, by position. Their files stay until the
// snapshot is closed. Positions that are in none are in memory, or absent.
func (s *Snapshot) Extents(f *Family) ([]Extent, error) {
	m, err := s.momentOf(f)
	if err != nil || m.view == nil {
		return nil, err
	}
	defer m.release()
	var extents []Extent
	for _, run := range m.version.Runs {
		for i, t := range run.Tables {
			extents = append(extents, Extent{
				First: t.Versions().First, Last: t.Versions().Last, Path: f.db.tables.Path(t), Bytes: t.Bytes,
				Level: run.Level, Overlapping: run.Overlapping, Extends: i > 0,
			})
		}
	}
	return extents, nil
}

// StagingPath returns a new path in the database's directory, for a file to give to [Family.Install].
// The next Open deletes a file that was left there.
func (f *Family) StagingPath() string { return f.db.tables.NewPath() }

// Install adds an sstable to an [Ordered] family, durably. Its file is at a staging path, and synced.
func (f *Family) Install(e Extent) (err error) {
	if filepath.Dir(e.Path) != f.db.dir {
		return base.Invalid("%s is not a staging path", e.Path)
	}
	defer func() {
		if err != nil {
			f.db.tables.Remove(e.Path)
		}
	}()
	if err := f.db.enterToWrite(); err != nil {
		return err
	}
	defer f.db.calls.Done()
	table, err := f.db.tables.Describe(e.Path)
	if err != nil {
		return err
	}
	if err := f.db.syncDir(); err != nil {
		return err
	}
	return f.edit(func(stored *manifest.Family) error {
		run := tree.Run{ID: tree.NextID(stored.Runs), Level: e.Level, Overlapping: e.Overlapping, Tables: []*tree.Table{table}}
		if err := run.Check(); err != nil {
			return err
		}
		if tree.Overlaps(stored.Runs, table.Bounds) {
			return errors.New("the table to install overlaps a run")
		}
		for i, before := range stored.Runs {
			if e.Extends && before.Level == e.Level && before.Versions().Last+1 == table.Versions().First {
				stored.Runs[i].Tables = slices.Concat(before.Tables, run.Tables)
				return nil
			}
		}
		stored.Runs = append(stored.Runs, run)
		return nil
	})
}

// Settle runs the family's compactions until none is due. It does not flush.
func (f *Family) Settle(ctx context.Context) error {
	return f.withJobSlot(ctx, func(ctx context.Context) error {
		for job, _ := f.nextJob(); job != nil; job, _ = f.nextJob() {
			if err := f.runJob(ctx, job); err != nil {
				return err
			}
		}
		return nil
	})
}
