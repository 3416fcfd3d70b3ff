// Package salvage copies what is readable of a damaged database into a new one, and says what was lost.
//
// It works on the files, so it needs no merger or filter. Sound sstables are copied as they are, damaged
// ones are written again without their bad blocks, and every sstable keeps its place in its family. The
// intact records of the WAL become a new WAL. A lost entry may uncover an older value of
// its key, so a [Report] names spans of keys.
//
// A binlog loses whole versions, which leaves gaps that a clone can fill. What else a store needs to be
// sound again, its descriptor does: see [stores.Kind].
package salvage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/cmd/tidemark/internal/stores"
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/files"
	"github.com/tidemark/tidemark/internal/manifest"
	"github.com/tidemark/tidemark/internal/runs"
	"github.com/tidemark/tidemark/vfs"
)

// A Report says what was wrong, and what the copy lacks because of it.
type Report struct {
	Kind *stores.Kind
	// Damage has the first fault of each damaged file. Some damage loses nothing.
	Damage []error

	Keys     []LostKeys
	Versions []LostVersions
	stores.Mended
	// Writes is set if some of the newest writes, which were in no sstable yet, may be lost.
	Writes bool
	// History is set if the manifest's later records are lost, and with them the place of newer sstables.
	History bool
	// Unplaced names the families that hold such sstables and writes. Only a plain database has them.
	Unplaced []string
}

// LostKeys is a span in which keys may be missing, or have older values.
type LostKeys struct {
	Family string
	base.Span
}

// LostVersions are missing from a binlog, whose family is named.
type LostVersions struct {
	Family string
	binlog.Range
}

// Complete reports whether the copy holds everything that the database did.
func (r *Report) Complete() bool { return len(r.Keys)+len(r.Versions) == 0 && !r.Writes && !r.History }

// Loss sums the report up for the store.
func (r *Report) Loss() stores.Loss {
	loss := stores.Loss{Newest: r.Writes || r.History}
	for _, lost := range r.Keys {
		loss.Families = append(loss.Families, lost.Family)
	}
	return loss
}

// A job copies the files of one database.
type job struct {
	from, to string
	listing  base.Listing
	state    *manifest.State
	library  *runs.Library // of the copy
	report   *Report
	progress func(done, total int64)

	knownFamilies uint32            // the state's NextFamily as it was read
	strayFamilies map[uint32]uint32 // from IDs in the WAL that the state never gave, to those in the copy
}

// Run makes a database in to, an empty folder, from the one in from, which it only reads. The copy
// has passed its store's verification. After an error, to is empty again. progress hears of bytes read.
func Run(ctx context.Context, from, to string, progress func(done, total int64)) (_ *Report, err error) {
	lock, err := vfs.OS{}.Lock(from, true)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	work := filepath.Join(to, "partial")
	defer func() { err = errors.Join(err, os.RemoveAll(work)) }()

	j := &job{from: from, to: filepath.Join(work, "files"), report: &Report{}, progress: progress}
	if err := j.copyFiles(ctx); err != nil {
		return nil, err
	}
	mended, err := j.mend(ctx, filepath.Join(work, "mended"))
	if err != nil {
		return nil, fmt.Errorf("mending the %s: %w", j.report.Kind.Noun, err)
	}
	j.report.Mended = mended
	result, err := stores.Identify(mended.Dir)
	if err == nil {
		err = result.Verify(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("verifying the copy: %w", err)
	}
	return j.report, moveFiles(mended.Dir, to)
}

func (j *job) mend(ctx context.Context, scratch string) (stores.Mended, error) {
	if j.report.Kind.Mend == nil || j.report.Complete() {
		return stores.Mended{Dir: j.to}, nil
	}
	copied, err := stores.Identify(j.to)
	if err != nil {
		return stores.Mended{}, err
	}
	return j.report.Kind.Mend(ctx, copied, scratch, j.report.Loss())
}

func (j *job) copyFiles(ctx context.Context) (err error) {
	j.listing, err = base.List(vfs.OS{}, j.from)
	if err != nil {
		return err
	}
	if err := j.loadState(); err != nil {
		return err
	}
	j.report.Kind = stores.OfState(j.state)
	dir, err := files.Open(j.to, files.Options{FS: vfs.OS{}, Logger: slog.New(slog.NewTextHandler(io.Discard, nil)), MaxOpenFiles: 1})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dir.Close()) }()
	dir.SkipNumbers(max(j.listing.Highest(), j.state.HighestNumber()))
	j.library = runs.NewLibrary(dir, 0)
	if err := j.copySSTables(ctx); err != nil {
		return err
	}
	if err := j.copyWAL(ctx); err != nil {
		return err
	}
	j.state.Closed = true
	if err := manifest.Write(vfs.OS{}, filepath.Join(j.to, base.ManifestCopyName), j.state); err != nil {
		return err
	}
	return manifest.Write(vfs.OS{}, base.ManifestFile.Path(j.to, dir.NewNumber()), j.state)
}

// isDamage tells bad bytes, a missing file and a bad sector from an error that says nothing of the
// data, such as a lack of permission. Stepping over one of those would lose sound data.
func isDamage(err error) bool {
	return errors.Is(err, base.ErrCorrupt) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.EIO)
}

func (j *job) noteDamage(err error) { j.report.Damage = append(j.report.Damage, err) }

// moveFiles needs no order: until all that matter have moved, the manifest or a file that it names
// is missing, so a crash cannot leave a part that opens.
func moveFiles(from, to string) error {
	names, err := vfs.OS{}.List(from)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := os.Rename(filepath.Join(from, name), filepath.Join(to, name)); err != nil {
			return err
		}
	}
	return base.SyncDir(vfs.OS{}, to)
}
