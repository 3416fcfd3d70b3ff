package binlog

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/tidemark/tidemark/lsm"
)

// readSyncer returns a store's syncRead.
func readSyncer(db *lsm.DB, dir string, engine lsm.Options) func() error {
	switch {
	case engine.Peek:
		return db.Sync
	case !engine.ReadOnly:
		return func() error { return nil }
	}
	// A writer that was killed may have left unsynced commits, and only a peek can sync without writing.
	return sync.OnceValue(func() error {
		peek, err := lsm.Open(dir, &lsm.Options{Peek: true, FS: engine.FS, MaxOpenFiles: 1})
		if err != nil {
			return err
		}
		return errors.Join(peek.Sync(), peek.Close())
	})
}

// DurableVersions is [Log.Versions] without the commits that a power cut could take back.
func (l *Log) DurableVersions() []Range {
	if l.store.syncRead() != nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unsynced.forget(l.store.db.Durable())
	var unsynced, durable rangeSet
	for _, c := range l.unsynced.commits {
		unsynced = unsynced.add(Range{c.version, c.version})
	}
	for _, r := range l.held {
		durable = append(durable, unsynced.gaps(r)...)
	}
	return durable
}

// WaitDurable is [Log.Wait], and then waits until the version is synced. It starts no sync: that is
// left to the writer, by [Store.Sync] or SyncWrites, and to flushes.
func (l *Log) WaitDurable(ctx context.Context, version uint64) (err error) {
	defer l.annotate(&err)
	if err := l.wait(ctx, &version); err != nil {
		return err
	}
	l.mu.Lock()
	commit, found := l.unsynced.find(version)
	l.mu.Unlock()
	if !found {
		return l.store.syncRead()
	}
	return l.store.db.WaitDurable(ctx, commit.receipt)
}

// unsyncedVersions is the commits that may not be synced yet. A flush syncs, so they are no more than
// the memtables hold.
type unsyncedVersions struct {
	commits  []unsyncedCommit // by receipt
	shuffled bool             // their versions may not ascend
}

type unsyncedCommit struct {
	version uint64
	receipt lsm.Receipt
}

func (u *unsyncedVersions) add(version uint64, receipt lsm.Receipt) {
	if n := len(u.commits); n > 0 && version < u.commits[n-1].version {
		u.shuffled = true
	}
	u.commits = append(u.commits, unsyncedCommit{version, receipt})
}

// forget drops the commits that are durable.
func (u *unsyncedVersions) forget(durable lsm.Receipt) {
	if n := len(u.commits); n == 0 || u.commits[n-1].receipt <= durable {
		*u = unsyncedVersions{commits: u.commits[:0]}
		return
	}
	for u.commits[0].receipt <= durable {
		u.commits = u.commits[1:]
	}
}

// find returns a version's commit.
func (u *unsyncedVersions) find(version uint64) (unsyncedCommit, bool) {
	at, found := slices.BinarySearchFunc(u.commits, version, func(c unsyncedCommit, version uint64) int {
		return cmp.Compare(c.version, version)
	})
	if u.shuffled {
		at = slices.IndexFunc(u.commits, func(c unsyncedCommit) bool { return c.version == version })
		found = at >= 0
	}
	if !found {
		return unsyncedCommit{}, false
	}
	return u.commits[at], true
}
