package lsm

import (
	"errors"

	"github.com/tidemark/tidemark/internal/manifest"
)

// Close stops background work, syncs and releases the directory. It does not flush: the next Open
// replays the WAL. If an earlier failure had stopped writes, Close returns it.
func (db *DB) Close() error {
	if !db.life.End() {
		return ErrClosed
	}
	db.life.Wait()
	db.committer.Close()
	var err error
	if !db.opts.ReadOnly {
		err = db.seal()
		db.catalog.Inspect(func(state *manifest.State) {
			live := state.Files()
			db.dir.RemoveShared(func(number uint64) bool { return live[number] > 0 })
		})
	}
	err = errors.Join(err, db.releaseAll())
	if db.peek != nil {
		db.peek.Close()
	}
	return err
}

// seal makes the WAL durable, and has the manifest record its length.
func (db *DB) seal() error {
	if err := db.wal.Sync(); err != nil {
		return err
	}
	if err := db.wal.Trim(); err != nil {
		return err
	}
	db.dir.AwaitRemovals()
	db.dir.Reserve.Drop()
	return db.catalog.Seal()
}

// releaseAll frees whatever Open got as far as taking.
func (db *DB) releaseAll() (err error) {
	db.dir.StopRemoving() // From here on, letting go of a view deletes nothing.
	for _, f := range db.families.all() {
		db.families.remove(f)
	}
	db.committer.Close()
	db.flusher.close()
	db.packer.close()
	if db.wal != nil {
		err = db.wal.Close()
	}
	if db.catalog != nil {
		err = errors.Join(err, db.catalog.Close())
	}
	db.library.Close()
	return errors.Join(err, db.dir.Close())
}
