package manifest

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/shape"
	"github.com/tidemark/tidemark/internal/walchain"
	"github.com/tidemark/tidemark/vfs"
	"github.com/tidemark/tidemark/wal"
)

// ErrNoDatabase is returned for a directory that holds no data. It is also an [fs.ErrNotExist].
var ErrNoDatabase = fmt.Errorf("no database: %w", fs.ErrNotExist)

// errNoRecord marks a manifest whose first record is unreadable, as a crash while writing it leaves.
var errNoRecord = errors.New("no intact record")

// Load reads the manifest of the database in dir. It takes no lock, and looks at no other file.
// A directory with no data gives ErrNoDatabase; data with no manifest is damage.
func Load(fsys vfs.FS, dir string) (*State, error) {
	listing, err := base.List(fsys, dir)
	if err != nil {
		return nil, err
	}
	damage := base.Missing(filepath.Join(dir, "*"+string(base.ManifestFile)))
	for _, number := range slices.Backward(listing[base.ManifestFile]) {
		state, err := LoadFile(fsys, base.ManifestFile.Path(dir, number))
		if !errors.Is(err, errNoRecord) {
			return state, err
		}
		damage = err
	}
	if len(listing[base.SSTableFile])+len(listing[base.WALFile]) > 0 {
		return nil, damage
	}
	return nil, fmt.Errorf("%s: %w", dir, ErrNoDatabase)
}

// LoadFile reads one manifest.
func LoadFile(fsys vfs.FS, path string) (*State, error) {
	state := &State{Families: map[uint32]Family{}}
	err := walchain.ReadFile(fsys, path, Format, func(r *wal.Reader, _ int64) error {
		records := 0
		summary, err := r.Replay(func(payload []byte) error {
			records++
			return state.replay(payload)
		})
		switch {
		case err != nil:
			return err
		case records == 0:
			return fmt.Errorf("%w: %w", base.Corrupt(path, summary.IntactBytes, "bad manifest"), errNoRecord)
		case !state.distinct():
			return base.Corrupt(path, 0, "an sstable or a family's name occurs twice")
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return state, nil
}

// distinct reports whether every family has its own name, and every sstable its own ID and place.
func (s *State) distinct() bool {
	names, ids, places, sstables := map[Text]bool{}, map[uint64]bool{}, map[shape.Place]bool{}, s.SSTables()
	for _, family := range s.Families {
		names[family.Name] = true
	}
	for _, t := range sstables {
		ids[t.ID] = true
		places[shape.Place{File: t.File, Offset: t.Offset}] = true
	}
	return len(names) == len(s.Families) && len(ids) == len(sstables) && len(places) == len(sstables)
}
