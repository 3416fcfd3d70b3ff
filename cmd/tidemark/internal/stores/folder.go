package stores

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/internal/manifest"
	"github.com/tidemark/tidemark/internal/tree"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

// A Folder is what a database's manifest says of it, before it is opened.
type Folder struct {
	Kind *Kind

	dir   string
	state *manifest.State
}

// A NoDatabaseError is about a path where a database could be made.
type NoDatabaseError string

func (e NoDatabaseError) Error() string { return string(e) }

// Identify says what is in dir, or why it cannot be opened.
func Identify(dir string) (Folder, error) {
	if err := checkPath(dir); err != nil {
		return Folder{}, err
	}
	lock, err := vfs.OS{}.Lock(dir, true)
	if err != nil {
		return Folder{}, err
	}
	defer lock.Close()
	state, err := manifest.Load(vfs.OS{}, dir)
	if errors.Is(err, manifest.ErrNoDatabase) {
		return Folder{}, NoDatabaseError(dir + " holds no Tidemark database")
	} else if err != nil {
		return Folder{}, err
	}
	return Folder{Of(string(state.Application)), dir, state}, nil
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
	engine.Application = string(f.state.Application)
	if engine.ReadOnly || f.Kind != Plain {
		return engine, nil
	}
	options := map[string]lsm.FamilyOptions{}
	for _, family := range f.state.Sorted() {
		if needsItsProgram(family) {
			return engine, fmt.Errorf("only the program that made %s can rewrite it: family %q has a merger or stamps",
				f.dir, family.Name)
		}
		if tiered := (compaction.Tiered{}); family.Policy == tiered.Name() {
			options[string(family.Name)] = lsm.FamilyOptions{Policy: tiered}
		}
	}
	engine.Family = func(name string) lsm.FamilyOptions { return options[name] }
	return engine, nil
}

func needsItsProgram(family manifest.Family) bool {
	stamped := slices.ContainsFunc(tree.Tables(family.Runs), func(t *tree.Table) bool { return len(t.Stamps) > 0 })
	return family.Merger != "" || family.TideMark > 0 || stamped
}
