package lsm

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"slices"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/budget"
	"github.com/tidemark/tidemark/internal/catalog"
	"github.com/tidemark/tidemark/internal/commit"
	"github.com/tidemark/tidemark/internal/files"
	"github.com/tidemark/tidemark/internal/lifetime"
	"github.com/tidemark/tidemark/internal/manifest"
	"github.com/tidemark/tidemark/internal/runs"
	"github.com/tidemark/tidemark/internal/walchain"
)

// Open opens the database in dir, and makes it if there is none. It recovers what a crash left.
// With [Options.MustExist], ReadOnly or Peek, a missing database gives [fs.ErrNotExist].
func Open(dir string, opts *Options) (db *DB, err error) {
	if o := opts.withDefaults(); o.Peek {
		db, err = openPeek(dir, o)
	} else {
		db, err = open(dir, o, nil)
	}
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", dir, err)
	}
	return db, nil
}

func open(dir string, opts Options, peeked *peek) (*DB, error) {
	db := &DB{opts: opts, life: lifetime.New(), peek: peeked}
	var err error
	db.dir, err = files.Open(dir, files.Options{
		FS: db.opts.FS, Logger: db.opts.Logger, MaxOpenFiles: db.opts.MaxOpenFiles,
		ReadOnly: db.opts.ReadOnly, MustExist: db.opts.MustExist,
	})
	if err != nil {
		return nil, err
	}
	db.library = runs.NewLibrary(db.dir, db.opts.CacheBytes)
	db.budget = budget.New(db.life.Context(), db.opts.MemtableBytes, db.dir)
	db.committer = commit.New(&db.views, db.budget, db.checkWritable)
	db.families = registry{byName: map[string]*Family{}}
	db.flusher = flusher{db: db, lock: lifetime.NewLock()}
	db.packer = packer{db: db, lock: lifetime.NewLock()}
	if err := db.open(); err != nil {
		db.life.End()
		db.life.Wait()
		return nil, errors.Join(err, db.releaseAll())
	}
	return db, nil
}

// open changes no file until everything that the manifest names has been found.
func (db *DB) open() error {
	state, err := db.loadManifest()
	if err != nil {
		return err
	}
	if err := db.loadFamilies(state); err != nil {
		return err
	}
	if err := db.replayWAL(walchain.Anchor(state.WAL)); err != nil || db.opts.ReadOnly {
		return err
	}
	if err := db.takeOver(orphans(db.dir, state)); err != nil {
		return err
	}
	families := db.catalog.Families()
	db.packer.keepReserve(families, sstablesByFamily(families))
	db.catalog.OnEdit = db.noteEdit
	db.life.Go(db.flusher.run)
	db.packer.wake()
	db.scheduler.start(db)
	return nil
}

func (db *DB) loadManifest() (*manifest.State, error) {
	wanted := manifest.Text(db.opts.Application)
	state, err := manifest.Load(db.opts.FS, db.dir.Path)
	switch {
	case errors.Is(err, manifest.ErrNoDatabase) && !db.opts.MustExist:
		header := manifest.Header{Application: wanted, WAL: manifest.WAL{Salt: rand.Uint32()}}
		return &manifest.State{Header: header, Families: map[uint32]manifest.Family{}}, checkNamesAreFree(db.dir)
	case err != nil:
		return nil, err
	case state.Application != wanted && (wanted != "" || !db.opts.ReadOnly):
		return nil, fmt.Errorf("%w: it was made by %s, and is being opened by %s",
			ErrIncompatible, describeApplication(state.Application), describeApplication(wanted))
	}
	for file, bytes := range state.Files() {
		if err := db.library.CheckSize(file, bytes); err != nil {
			return nil, err
		}
	}
	db.dir.SkipNumbers(state.HighestNumber())
	return state, nil
}

// checkNamesAreFree keeps a new database from deleting files that have the names of its own.
func checkNamesAreFree(dir *files.Dir) error {
	for _, name := range []string{base.ReserveName, base.ManifestCopyName} {
		path := filepath.Join(dir.Path, name)
		_, err := dir.FS.Stat(path)
		if err == nil {
			return fmt.Errorf("a new database would replace %s: %w", path, fs.ErrExist)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func describeApplication(name manifest.Text) string {
	if name == "" {
		return "plain lsm"
	}
	return fmt.Sprintf("the application %q", name)
}

func (db *DB) loadFamilies(state *manifest.State) error {
	var families []*Family
	for _, stored := range state.Sorted() {
		f, err := configureFamily(db, &stored.Info)
		if err != nil {
			return err
		}
		state.Families[stored.ID] = stored
		families = append(families, f)
	}
	db.catalog = catalog.New(state, db.library, &db.views, db.opts.scaleBytes())
	for _, f := range families {
		db.families.add(f)
	}
	return nil
}

// noteEdit wakes the background work that an edit may have made due.
func (db *DB) noteEdit(changed []manifest.Family) {
	for _, stored := range changed {
		if f := db.families.withID(string(stored.Name), stored.ID); f != nil {
			db.budget.SetBacklog(&f.target.Compaction, f.picker.Backlog(stored.Runs))
			db.scheduler.wake(f)
		}
	}
	db.packer.wake()
}

// replayWAL puts the writes that no sstable holds into memtables.
func (db *DB) replayWAL(anchor walchain.Anchor) error {
	if db.peek != nil {
		anchor.Synced = db.peek.walEnd // All of that was seen, so less is damage.
	}
	targets := map[uint32]*commit.Target{}
	for _, f := range db.families.all() {
		targets[f.target.ID] = &f.target
	}
	replayed, err := walchain.Replay(db.opts.FS, db.dir.Path, anchor, db.dir.Found[base.WALFile], func(record []byte) error {
		return db.committer.Replay(record, targets)
	})
	if err != nil {
		return err
	}
	if replayed.Torn {
		db.opts.Logger.Warn("dropped a torn tail of the WAL, which was never synced", "bytes_with_padding", replayed.DroppedBytes)
	}
	db.wal = walchain.New(db.dir, anchor, replayed)
	db.committer.WAL, db.catalog.WAL = db.wal, db.wal
	return nil
}

// orphans returns the files found at Open that a new manifest of state will not name.
func orphans(dir *files.Dir, state *manifest.State) []string {
	named, paths := state.Files(), []string{filepath.Join(dir.Path, base.ManifestCopyName)}
	for fileType, numbers := range dir.Found {
		for _, number := range numbers {
			live := fileType == base.SSTableFile && named[number] > 0 || fileType == base.WALFile && number >= state.WAL.First
			if !live {
				paths = append(paths, dir.PathOf(fileType, number))
			}
		}
	}
	slices.Sort(paths)
	return paths
}

// takeOver starts a new manifest and WAL file, so that nothing is ever written after a torn tail.
func (db *DB) takeOver(orphans []string) error {
	db.dir.Reserve.Drop()
	if err := db.catalog.Start(); err != nil {
		return err
	}
	db.dir.Remove(orphans...)
	db.dir.AwaitRemovals()
	if err := db.flusher.freeze(); err != nil {
		return err
	}
	// If the process died in a flush that had taken all the room, the next Open could not start its manifest.
	db.dir.Reserve.Keep(0, minEditBytes+db.catalog.Bytes())
	if db.dir.Reserve.Ample() {
		err := db.flusher.writeFrozen(db.life.Context())
		db.dir.AwaitRemovals()
		if err == nil || db.dir.Err() != nil {
			return err
		}
	}
	// Opening must work on a full disk, or nothing could be expired to make room.
	return db.wal.SyncAdopted()
}
