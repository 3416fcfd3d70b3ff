package stores

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/internal/manifest"
	"github.com/tidemark/tidemark/internal/shape"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

// A Folder is what a database's manifest says of it, before it is opened.
type Folder struct {
	Kind *Kind
	Dir  string

	state *manifest.State // nil if the database is yet to be made
}

// A NoDatabaseError is about a path where a database could be made.
type NoDatabaseError string

func (e NoDatabaseError) Error() string { return string(e) }

// Identify says what is in dir, or why it cannot be opened. It takes no lock, which could turn a writer away.
func Identify(dir string) (Folder, error) {
	if err := checkPath(dir); err != nil {
		return Folder{}, err
	}
	state, err := loadManifest(dir)
	if errors.Is(err, manifest.ErrNoDatabase) {
		return Folder{}, NoDatabaseError(dir + " holds no Tidemark database")
	} else if err != nil {
		return Folder{}, err
	}
	return Folder{OfState(state), dir, state}, nil
}

// loadManifest tries a few times, since a writer may replace the manifest while it is being read.
func loadManifest(dir string) (*manifest.State, error) {
	const longestPause = 32 * time.Millisecond
	for pause := time.Millisecond; ; pause *= 2 {
		state, err := manifest.Load(vfs.OS{}, dir)
		if err == nil || errors.Is(err, manifest.ErrNoDatabase) || pause > longestPause {
			return state, err
		}
		time.Sleep(pause)
	}
}

// OfState returns the kind of the database that a manifest describes.
func OfState(state *manifest.State) *Kind {
	return Of(string(state.Application), familyNames(state)...)
}

func familyNames(state *manifest.State) (names []string) {
	for _, family := range state.Sorted() {
		names = append(names, string(family.Name))
	}
	return names
}

// checkPath refuses a path that cannot be a Tidemark database, and says what it is.
func checkPath(dir string) error {
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return NoDatabaseError(dir + " does not exist")
	case err != nil:
		return err
	case !info.IsDir():
		return fmt.Errorf("%s is a file, and a database is a folder", dir)
	}
	if _, err := os.Lstat(filepath.Join(dir, "CURRENT")); err == nil {
		return fmt.Errorf("%s is not a Tidemark database: it looks like RocksDB's, LevelDB's or Pebble's", dir)
	}
	return nil
}

// Complete adds to engine what the manifest records: the application and, for writing, the policies
// of the program's own families. It refuses to write where such a family depends on the program's
// code, since a rewrite without that would leave operands unmerged and lose stamps.
func (f Folder) Complete(engine lsm.Options) (lsm.Options, error) {
	if f.state == nil {
		return engine, nil
	}
	engine.Application = string(f.state.Application)
	if engine.ReadOnly {
		return engine, nil
	}
	options := map[string]lsm.FamilyOptions{}
	for _, family := range f.state.Sorted() {
		name, isOwn := f.Kind.ownName(string(family.Name))
		if !isOwn {
			continue
		}
		if needsItsProgram(family) {
			return engine, fmt.Errorf("only the program that made the database can rewrite it: family %q has a merger or stamps", name)
		}
		if tiered := (compaction.Tiered{}); family.Policy == tiered.Name() {
			options[name] = lsm.FamilyOptions{Policy: tiered}
		}
	}
	engine.Family = func(name string) lsm.FamilyOptions { return options[name] }
	return engine, nil
}

func needsItsProgram(family manifest.Family) bool {
	stamped := slices.ContainsFunc(shape.SSTables(family.Runs), func(t *shape.SSTable) bool { return len(t.Stamps) > 0 })
	return family.Merger != "" || family.TideMark > 0 || stamped
}
