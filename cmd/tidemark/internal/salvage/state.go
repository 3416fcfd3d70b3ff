package salvage

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/manifest"
	"github.com/tidemark/tidemark/internal/runs"
	"github.com/tidemark/tidemark/internal/shape"
	"github.com/tidemark/tidemark/internal/walchain"
	"github.com/tidemark/tidemark/vfs"
	"github.com/tidemark/tidemark/wal"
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
		j.state = state
		if state.Closed && copyErr != nil {
			j.noteDamage(copyErr)
		}
		// A last record that is damaged looks like one that a crash tore, but its inputs are gone.
		j.report.History = !state.Closed && j.lacksNamedFiles() && len(j.unnamedFiles()) > 0
	case errors.Is(err, manifest.ErrNoDatabase):
		return err
	case copyErr == nil:
		j.noteDamage(err)
		j.state = copied
	default:
		j.noteDamage(err)
		j.report.History = true
		j.state, err = loadIntactPart(j.newestManifest())
		if isDamage(err) {
			j.state = &manifest.State{Families: map[uint32]manifest.Family{}}
		} else if err != nil {
			return err
		}
	}
	j.knownFamilies, j.strayFamilies = j.state.NextFamily, map[uint32]uint32{}
	return j.adoptSSTables()
}

func (j *job) newestManifest() string {
	return base.ManifestFile.Path(j.from, slices.Max(append([]uint64{0}, j.listing[base.ManifestFile]...)))
}

// loadIntactPart reads a manifest as if it ended at its first damage.
func loadIntactPart(path string) (*manifest.State, error) {
	var intact int64
	err := walchain.ReadFile(vfs.OS{}, path, manifest.Format, func(r *wal.Reader, _ int64) error {
		summary, err := r.Scan(func(wal.Record) error { return nil })
		intact = summary.IntactBytes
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
	return j.state.WAL.First != 0 && !j.exists(base.WALFile, j.state.WAL.First) ||
		slices.ContainsFunc(j.state.SSTables(), func(t *shape.SSTable) bool { return !j.exists(base.SSTableFile, t.File) })
}

// unnamedFiles returns the files of sstables that the state does not know.
func (j *job) unnamedFiles() []uint64 {
	named := j.state.Files()
	return slices.DeleteFunc(slices.Clone(j.listing[base.SSTableFile]), func(n uint64) bool { return named[n] > 0 })
}

// adoptsStrays reports whether data whose family is unknown is kept. A store could make no use of it.
func (j *job) adoptsStrays() bool { return j.report.History && j.state.Application == "" }

// adoptSSTables gives each sstable that lost its place a family of its own. Nothing in an sstable says where
// it belongs or how old it is, and in a shared family one could hide another.
func (j *job) adoptSSTables() error {
	if !j.adoptsStrays() {
		return nil
	}
	lastID := max(j.listing.Highest(), j.state.HighestNumber())
	for _, number := range j.unnamedFiles() {
		found, damage, err := splitFile(base.SSTableFile.Path(j.from, number))
		if isDamage(err) {
			damage = err
		} else if err != nil {
			return err
		}
		if damage != nil {
			j.noteDamage(damage)
		}
		for _, t := range found {
			lastID++
			t.ID, t.File = lastID, number
			name := base.SSTableFile.Name(number)
			if t.Offset > 0 {
				name += fmt.Sprint("@", t.Offset)
			}
			j.addFamily(name, shape.Run{ID: 1, SSTables: []*shape.SSTable{t}})
		}
	}
	return nil
}

func splitFile(path string) (found []*shape.SSTable, damage, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, nil, err
	}
	return runs.Split(file, path, info.Size())
}

func (j *job) addFamily(name string, held ...shape.Run) (id uint32) {
	name = unplacedPrefix + name
	for slices.ContainsFunc(j.state.Sorted(), func(f manifest.Family) bool { return string(f.Name) == name }) {
		name += "+" // An earlier salvage took the name.
	}
	id = j.state.NextFamily
	j.state.NextFamily++
	j.state.Families[id] = manifest.Family{
		Info: manifest.Info{ID: id, Name: manifest.Text(name), Policy: compaction.Leveled{}.Name()}, Runs: held,
	}
	j.report.Unplaced = append(j.report.Unplaced, name)
	return id
}
