package lsm

import (
	"io"
	"path/filepath"
	"slices"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/catalog"
	"github.com/tidemark/tidemark/internal/commit"
	"github.com/tidemark/tidemark/internal/manifest"
	"github.com/tidemark/tidemark/internal/shape"
)

// Ordered describes a family whose keys are set once and sort by a position, as a log's do by version.
// The keys of one position are written in one batch, and positions may come in any order.
//
// Such a family's runs are kept in order of position, and none spans a gap. So its sstables say exactly
// which positions it holds, and can be copied from one database into another. A key's stamp is its position.
type Ordered interface {
	// Position returns the position of a key. It never falls as keys rise.
	Position(key []byte) uint64
	// NeedsFilter reports whether the family's filter would change any key at those positions.
	// If not, compaction moves their sstables without reading them.
	NeedsFilter(first, last uint64) bool
}

// Extent is one sstable of an [Ordered] family. [Snapshot.Extents] lists them, and [Family.Install] adds one.
type Extent struct {
	// The sstable holds every position from First to Last.
	First, Last uint64
	// The sstable is Bytes long, and starts at Offset in the file at Path. That file may hold others too.
	Path          string
	Offset, Bytes int64
	// File reads that file until the snapshot is closed, also if a peek's writer has deleted it. Install ignores it.
	File io.ReaderAt
	// Level and Overlapping are those of its run. Extends is set if the extent before it is in that run too.
	Level                int
	Overlapping, Extends bool
}

// Extents returns the sstables of an [Ordered] family, by position. Their files stay until the
// snapshot is closed. Positions that are in none are in memory, or absent.
func (s *Snapshot) Extents(f *Family) ([]Extent, error) {
	m, err := s.momentOf(f)
	if err != nil || m.View == nil {
		return nil, err
	}
	defer m.Release()
	if err := f.checkOrdered(); err != nil {
		return nil, err
	}
	var extents []Extent
	var path string
	var file uint64
	for _, run := range m.Runs.Runs {
		for i, t := range run.SSTables {
			if t.File != file || path == "" {
				file, path = t.File, f.db.library.Path(t.File)
			}
			extents = append(extents, Extent{
				First: t.Stamps.Oldest(), Last: t.Stamps.Newest(), Path: path, File: m.Runs.File(t), Offset: t.Offset, Bytes: t.Bytes,
				Level: run.Level, Overlapping: run.Overlapping, Extends: i > 0,
			})
		}
	}
	return extents, nil
}

// StagingPath returns a new path in the database's directory, for a file to give to [Family.Install].
// The next Open deletes a file that was left there.
func (f *Family) StagingPath() string { return f.db.library.Path(f.db.dir.NewNumber()) }

// Install adds an sstable to an [Ordered] family, durably. Its file is at a staging path, and synced.
// It must have been written with positions for stamps, and hold just those from First to Last, none of which
// the family has. Install does not read its entries; [github.com/tidemark/tidemark/sstable.Reader.Verify] does.
//
// Unless the path is refused, the file is no longer the caller's, whatever Install returns.
func (f *Family) Install(e Extent) error {
	db := f.db
	fileType, number, _ := base.ParseFileName(filepath.Base(e.Path))
	if fileType != base.SSTableFile || e.Path != db.library.Path(number) {
		return base.Invalid("%s is not a staging path", e.Path)
	}
	file, unused := db.dir.Claim(number)
	if !unused {
		return base.Invalid("%s is not a staging path: the database is using that file", e.Path)
	}
	defer db.dir.AwaitRemovals()
	defer file.Unref() // It deletes the file, unless the family has taken it on.
	if err := db.enterToWrite(); err != nil {
		return err
	}
	defer db.life.Leave()
	if err := f.checkOrdered(); err != nil {
		return err
	}
	t, err := db.library.Describe(number, e.Offset, e.Bytes)
	if err != nil {
		return err
	}
	if len(t.Stamps) == 0 || t.Stamps.Oldest() != e.First || t.Stamps.Newest() != e.Last || t.Deletes > 0 || t.DeletedRanges > 0 {
		return base.Invalid("%s is not an sstable of the positions %d to %d", e.Path, e.First, e.Last)
	}
	if err := db.dir.Sync(); err != nil {
		return err
	}
	return db.committer.Bypass(commit.Edit{Target: &f.target, Spans: []base.Span{t.Bounds}}, func() error {
		return f.edit(catalog.Any, func(stored *manifest.Family) error { return addExtent(stored, e, t) })
	})
}

func addExtent(stored *manifest.Family, e Extent, t *shape.SSTable) error {
	run := shape.Run{ID: shape.NextID(stored.Runs), Level: e.Level, Overlapping: e.Overlapping, SSTables: []*shape.SSTable{t}}
	if err := run.Check(); err != nil {
		return base.Invalid("%v", err)
	}
	if slices.ContainsFunc(stored.Runs, func(held shape.Run) bool { return held.FirstPosition() <= e.Last && e.First <= held.LastPosition() }) ||
		shape.Overlaps(stored.Runs, t.Bounds) {
		return base.Invalid("the family already holds some of the positions %d to %d", e.First, e.Last)
	}
	for i, before := range stored.Runs {
		if e.Extends && before.Level == e.Level && before.LastPosition()+1 == e.First {
			stored.Runs[i].SSTables = slices.Concat(before.SSTables, run.SSTables)
			return nil
		}
	}
	stored.Runs = append(stored.Runs, run)
	return nil
}

func (f *Family) checkOrdered() error {
	if f.opts.Ordered == nil {
		return base.Invalid("family %q is not ordered", f.Name())
	}
	return nil
}
