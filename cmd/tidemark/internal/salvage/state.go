package salvage

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/manifest"
	"github.com/tidemark/tidemark/internal/sstable"
	"github.com/tidemark/tidemark/internal/tree"
	"github.com/tidemark/tidemark/internal/wal"
	"github.com/tidemark/tidemark/vfs"
)

const unplacedPrefix = "unplaced/"

// loadState finds the best account of the database: its manifest, the copy that a clean close left,
// the manifest as far as it is intact, or nothing.
func (j *job) loadState() error {
	state, err := manifest.Load(vfs.OS{}, j.from)
	if err != nil && !isDamage(err) {
		return err
	}
	copyPath := filepath.Join(j.from, base.ManifestCopyName)
	copied, copyErr := manifest.LoadFile(vfs.OS{}, copyPath)
	if errors.Is(copyErr, fs.ErrNotExist) {
		copyErr = base.Missing(copyPath)
	}
	switch {
	case err == nil:
		if j.state = state; state.Closed && copyErr != nil {
			j.noteDamage(copyErr)
		}
		// A last record that is damaged looks like one that a crash tore, but its inputs are gone.
		j.report.History = !state.Closed && j.lacksNamedFiles() && len(j.unnamedTables()) > 0
	case errors.Is(err, manifest.ErrNoDatabase):
		return err
	case copyErr == nil:
		j.noteDamage(err)
		j.state = copied
	default:
		j.noteDamage(err)
		j.report.History = true
		if j.state, err = loadIntactPart(j.newestManifest()); isDamage(err) {
			j.state = &manifest.State{Families: map[uint32]manifest.Family{}}
		} else if err != nil {
			return err
		}
	}
	j.knownFamilies, j.strayFamilies = j.state.NextFamily, map[uint32]uint32{}
	return j.adoptTables()
}

func (j *job) newestManifest() string {
	return base.ManifestFile.Path(j.from, slices.Max(append([]uint64{0}, j.listing[base.ManifestFile]...)))
}

// loadIntactPart reads a manifest as if it ended at its first damage.
func loadIntactPart(path string) (*manifest.State, error) {
	var intact int64
	err := wal.ReadFile(vfs.OS{}, path, manifest.Format, func(r *wal.Reader) error {
		_, err := r.Records(func(wal.Record) error { return nil })
		intact = r.Intact
		return err
	})
	if err != nil {
		return nil, err
	}
	return manifest.LoadFile(shortened{size: intact}, path)
}

// shortened is the real file system, but every file seems to have the same size.
type shortened struct {
	vfs.OS
	size int64
}

func (s shortened) Stat(name string) (fs.FileInfo, error) {
	info, err := os.Stat(name)
	return shortenedInfo{info, s.size}, err
}

type shortenedInfo struct {
	fs.FileInfo
	size int64
}

func (i shortenedInfo) Size() int64 { return i.size }

func (j *job) exists(t base.FileType, number uint64) bool {
	_, found := slices.BinarySearch(j.listing[t], number)
	return found
}

func (j *job) lacksNamedFiles() bool {
	return j.state.Log.First != 0 && !j.exists(base.LogFile, j.state.Log.First) ||
		slices.ContainsFunc(j.state.Tables(), func(t *tree.Table) bool { return !j.exists(base.TableFile, t.Number) })
}

func (j *job) unnamedTables() []uint64 {
	named := map[uint64]bool{}
	for _, t := range j.state.Tables() {
		named[t.Number] = true
	}
	return slices.DeleteFunc(slices.Clone(j.listing[base.TableFile]), func(n uint64) bool { return named[n] })
}

// adoptsStrays reports whether data whose family is unknown is kept. A store could make no use of it.
func (j *job) adoptsStrays() bool { return j.report.History && j.state.Application == "" }

// adoptTables gives each table that lost its place a family of its own. Nothing in a table says where
// it belongs or how old it is, and in a shared family one could hide another.
func (j *job) adoptTables() error {
	if !j.adoptsStrays() {
		return nil
	}
	for _, number := range j.unnamedTables() {
		table, err := describeTable(j.from, number)
		if isDamage(err) {
			j.noteDamage(err)
			continue
		} else if err != nil {
			return err
		}
		j.addFamily(base.TableFile.Name(number), tree.Run{ID: 1, Tables: []*tree.Table{table}})
	}
	return nil
}

func describeTable(dir string, number uint64) (*tree.Table, error) {
	path := base.TableFile.Path(dir, number)
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	reader, err := sstable.Open(file, info.Size(), path, nil)
	if err != nil {
		return nil, err
	}
	return &tree.Table{Number: number, Properties: reader.Properties()}, nil
}

func (j *job) addFamily(name string, runs ...tree.Run) (id uint32) {
	name = unplacedPrefix + name
	for slices.ContainsFunc(j.state.Sorted(), func(f manifest.Family) bool { return string(f.Name) == name }) {
		name += "+" // An earlier salvage took the name.
	}
	id = j.state.NextFamily
	j.state.NextFamily++
	j.state.Families[id] = manifest.Family{
		Info: manifest.Info{ID: id, Name: manifest.Text(name), Policy: compaction.Leveled{}.Name()}, Runs: runs,
	}
	j.report.Unplaced = append(j.report.Unplaced, name)
	return id
}
