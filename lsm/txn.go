package lsm

import (
	"sync"

	"github.com/tidemark/tidemark/internal/commit"
	"github.com/tidemark/tidemark/internal/views"
	"github.com/tidemark/tidemark/sstable"
)

// Txn is a serializable transaction over any of a database's families. It reads them as they were at
// [DB.Begin], under its own writes, and takes no locks: [Txn.Commit] fails if what it read has changed.
// It is for one goroutine at a time, though any may close it or its iterators.
//
// Until it ends it holds what a [Snapshot] does, and the keys that others write. Once those pass 64 MiB it
// lets go of both, and its reads and Commit give [ErrTooLarge].
type Txn struct {
	db *DB

	mu     sync.Mutex // Its iterators take it too, since they add to what it has read.
	state  commit.Txn
	writes ownWrites
	trails map[*trail]struct{} // Of its open iterators.
}

// Begin starts a transaction, which must be committed or closed.
func (db *DB) Begin() (*Txn, error) {
	t := &Txn{db: db}
	db.committer.Begin(&t.state)
	if err := db.life.Err(); err != nil {
		db.committer.End(&t.state)
		return nil, err
	}
	return t, nil
}

// Get is [Family.Get] in the transaction. A key that is absent counts as read too.
func (t *Txn) Get(f *Family, key []byte) ([]byte, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	m, err := t.momentOf(f)
	if err != nil {
		return nil, err
	}
	defer m.Release()
	reads := t.state.ReadsOf(&f.target)
	parts, kind := t.writes.appendParts(make([][]byte, 0, 4), f, key)
	if kind == sstable.KindMerge { // Else the transaction's own write hides whatever others do to the key.
		reads.AddKey(key)
	}
	return f.getUnder(parts, kind, m, key, reads)
}

// NewIter is [Family.NewIter] in the transaction. It shows the transaction's writes up to now, and no
// later ones. Only the keys and gaps that it moves over count as read. It may outlive the transaction.
func (t *Txn) NewIter(f *Family, lower, upper []byte) (*Iter, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	m, err := t.momentOf(f)
	if err != nil {
		return nil, err
	}
	own := t.writes.sourcesOf(f)
	it := f.newIter(m, lower, upper, own...)
	it.txnMu = &t.mu
	it.trail = &trail{txn: t, reads: t.state.ReadsOf(&f.target), overOwnWrites: len(own) > 0}
	if t.trails == nil {
		t.trails = map[*trail]struct{}{}
	}
	t.trails[it.trail] = struct{}{}
	return it, nil
}

// Set is [Batch.Set]. What is wrong with a write is reported by later reads, and by Commit.
func (t *Txn) Set(f *Family, key, value []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.writes.batch.Set(f, key, value)
}

// Delete is [Batch.Delete].
func (t *Txn) Delete(f *Family, key []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.writes.batch.Delete(f, key)
}

// DeleteRange is [Batch.DeleteRange].
func (t *Txn) DeleteRange(f *Family, lower, upper []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.writes.batch.DeleteRange(f, lower, upper)
}

// Merge is [Batch.Merge]. It reads nothing, so transactions that merge into one key do not conflict.
func (t *Txn) Merge(f *Family, key, operand []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.writes.batch.Merge(f, key, operand)
}

// Commit makes all of the transaction's writes as [DB.Apply] does, or none. It gives [ErrTxnConflict] if
// something that the transaction read has been written, expired or dropped since Begin, even if it has
// no writes. Whatever it returns, the transaction has ended.
func (t *Txn) Commit() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.end()
	if err := t.check(); err != nil {
		return err
	}
	for trail := range t.trails {
		trail.save()
	}
	err := t.state.Validate()
	if closed := t.db.life.Err(); closed != nil { // Close removes the families, which is no conflict.
		return closed
	}
	b := &t.writes.batch
	if err != nil || b.Len() == 0 {
		return err
	}
	b.writes.Txn = &t.state
	return t.db.Apply(b)
}

// Close discards the transaction. It does nothing to one that has ended, and returns nil.
func (t *Txn) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.end()
	return nil
}

func (t *Txn) end() {
	t.db.committer.End(&t.state)
	t.writes, t.trails = ownWrites{}, nil
}

// check returns why the transaction cannot go on.
func (t *Txn) check() error {
	if err := t.db.life.Err(); err != nil {
		return err
	}
	if err := t.state.Err(); err != nil {
		return err
	}
	return t.writes.batch.check(t.db)
}

// momentOf returns a moment for the caller to release.
func (t *Txn) momentOf(f *Family) (views.Moment, error) {
	if err := t.check(); err != nil {
		return views.Moment{}, err
	}
	if f == nil || f.db != t.db {
		return views.Moment{}, errForeignFamily
	}
	return t.db.committer.MomentOf(&t.state, &f.target)
}
