package binlog

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/tidemark/tidemark/lsm"
)

// ReadDurable is [Log.Read] of only the commits that a power cut cannot take back. With Last 0 it stops
// before the first that is not yet synced. Any other range that includes one gives [ErrMissingVersion].
func (l *Log) ReadDurable(r Range, m Mode) iter.Seq2[Change, error] {
	return l.changes(r, m, l.resolveDurable)
}

// syncPeeked makes all commits durable under Peek, which cannot tell which of them the writer has synced.
func (s *Store) syncPeeked() error {
	if !s.peek {
		return nil
	}
	return s.Sync()
}

// resolveDurable is the resolver that allows the synced versions. The caller holds l.mu.
func (l *Log) resolveDurable(asked Range, held rangeSet, floor uint64) (Range, error) {
	r, err := resolve(asked, held, floor)
	if err = firstError(err, l.store.syncPeeked()); err != nil {
		return r, err
	}
	l.unsynced.forget(l.store.db.Durable())
	first, found := l.unsynced.firstIn(r)
	switch {
	case !found:
		return r, nil
	case asked.Last == 0:
		return Range{r.First, first.version - 1}, nil
	}
	return r, fmt.Errorf("%w: %d is not yet synced", ErrMissingVersion, first.version)
}

// DurableVersions is [Log.Versions] without the commits that a power cut could take back.
func (l *Log) DurableVersions() []Range {
	if l.store.syncPeeked() != nil {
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
	commit, found := l.unsynced.firstIn(Range{version, version})
	l.mu.Unlock()
	if !found {
		return l.store.syncPeeked()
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

// firstIn returns the commit with the lowest version in r.
func (u *unsyncedVersions) firstIn(r Range) (first unsyncedCommit, found bool) {
	candidates := u.commits
	if !u.shuffled {
		at, _ := slices.BinarySearchFunc(candidates, r.First, func(c unsyncedCommit, version uint64) int {
			return cmp.Compare(c.version, version)
		})
		candidates = candidates[at:min(at+1, len(candidates))]
	}
	for _, c := range candidates {
		if c.version >= r.First && c.version <= r.Last {
			first = c
			found = true
			r.Last = c.version
		}
	}
	return first, found
}
