package binlog

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/lsm"
)

// LogCommit is a commit and the log that it is for.
type LogCommit struct {
	Log    *Log
	Commit Commit
}

// Append stores a commit, whole or not at all, and returns its version. Version 0 means the one
// after the highest held, or the floor if that is higher. Versions may come in any order.
//
// The same rows again add only to the delete vector, whatever their time and origin. Other rows under a
// held version give [ErrConflict], and a version below the floor gives [ErrExpired].
func (l *Log) Append(c Commit) (version uint64, err error) {
	var versions [1]uint64
	receipt, err := l.store.commitWith([]LogCommit{{l, c}}, nil, versions[:])
	if err != nil {
		return 0, err
	}
	if err := l.store.syncIfAsked(receipt); err != nil {
		l.annotate(&err)
		return 0, err
	}
	return versions[0], nil
}

// Append stores commits, each as [Log.Append] does, together with a batch of writes to the caller's
// own families: all of it or nothing. Either may be empty or nil. A log may come more than once, but
// not with the same version. It returns each commit's version.
func (s *Store) Append(commits []LogCommit, own *lsm.Batch) (versions []uint64, err error) {
	versions = make([]uint64, len(commits))
	receipt, err := s.commitWith(commits, own, versions)
	if err == nil {
		err = s.syncIfAsked(receipt)
	}
	if err != nil {
		return nil, err
	}
	return versions, nil
}

// AppendUnsynced is [Store.Append] for a store that is built on this one.
// It does not sync, even with [lsm.Options.SyncWrites], so the caller can release its own lock before it calls
// [Store.Sync]. To save a copy, it adds the commits to batch. So batch must not be nil, and must be reset
// before it is used again, also after an error.
func (s *Store) AppendUnsynced(commits []LogCommit, batch *lsm.Batch) (versions []uint64, err error) {
	if batch == nil {
		return nil, base.Invalid("the batch is nil")
	}
	a := appenders.Get().(*appender)
	defer a.release()
	versions = make([]uint64, len(commits))
	if _, err := a.commit(s, commits, batch, versions); err != nil {
		return nil, err
	}
	return versions, nil
}

// commitWith leaves own, which may be nil, as it is.
func (s *Store) commitWith(commits []LogCommit, own *lsm.Batch, versions []uint64) (lsm.Receipt, error) {
	a := appenders.Get().(*appender)
	defer a.release()
	a.batch.Append(own)
	return a.commit(s, commits, &a.batch, versions)
}

// commit adds the commits to a batch and writes it. It puts each commit's version into versions.
func (a *appender) commit(s *Store, commits []LogCommit, batch *lsm.Batch, versions []uint64) (lsm.Receipt, error) {
	// Compression is most of an append, so it comes before the locks.
	if err := a.encode(s, commits); err != nil {
		return 0, err
	}
	defer a.unlock()
	if err := a.lock(); err != nil {
		return 0, err
	}
	for i := range a.parts {
		if err := a.add(batch, &a.parts[i], &commits[i].Commit); err != nil {
			a.parts[i].log.annotate(&err)
			return 0, err
		}
	}
	receipt, err := s.db.Commit(batch)
	if err != nil {
		if len(commits) == 1 {
			commits[0].Log.annotate(&err)
		}
		return 0, err
	}
	for i := range a.parts {
		a.parts[i].publish(receipt)
		versions[i] = a.parts[i].version
	}
	return receipt, nil
}

// appender is the memory of one append. Appenders are pooled, so that an append allocates nothing.
type appender struct {
	parts  []appendPart
	logs   []*Log // each once, by name
	locked int    // how many of logs
	batch  lsm.Batch

	// taken is the versions that earlier parts have claimed. It is used only if a log comes twice.
	taken map[*Log]rangeSet
}

// appendPart is one commit of an append.
type appendPart struct {
	encoder
	log     *Log
	version uint64
	repeat  bool // the log holds it already
}

// maxPooledBytes bounds the buffers that are kept for the next append.
const maxPooledBytes = 8 << 20

var appenders = sync.Pool{New: func() any { return new(appender) }}

func (a *appender) release() {
	bytes := a.batch.Size()
	for i := range a.parts {
		part := &a.parts[i]
		part.log = nil
		part.header.origin = nil
		bytes += cap(part.values) + cap(part.rows)
	}
	clear(a.logs)
	a.batch.Reset()
	*a = appender{parts: a.parts[:0], logs: a.logs[:0], batch: a.batch}
	if bytes <= maxPooledBytes {
		appenders.Put(a)
	}
}

func (a *appender) encode(s *Store, commits []LogCommit) error {
	a.parts = slices.Grow(a.parts, len(commits))[:len(commits)]
	for i := range commits {
		l, c := commits[i].Log, &commits[i].Commit
		if l == nil || l.store != s {
			return base.Invalid("commit %d is not for a log of this store", i)
		}
		if err := c.check(); err != nil {
			l.annotate(&err)
			return err
		}
		a.parts[i].log = l
		a.parts[i].encode(c)
		a.logs = append(a.logs, l)
	}
	return nil
}

// lock takes the logs' writer locks in order of name, so that two appends cannot deadlock.
func (a *appender) lock() error {
	slices.SortFunc(a.logs, func(x, y *Log) int { return strings.Compare(x.name, y.name) })
	a.logs = slices.Compact(a.logs)
	if len(a.logs) < len(a.parts) {
		a.taken = map[*Log]rangeSet{}
	}
	for _, l := range a.logs {
		if err := l.lockWriter(); err != nil {
			l.annotate(&err)
			return err
		}
		a.locked++
	}
	return nil
}

func (a *appender) unlock() {
	for _, l := range a.logs[:a.locked] {
		l.writer.Unlock()
	}
}

// add gives a commit its version, and puts what the log lacks of it into the batch.
func (a *appender) add(batch *lsm.Batch, part *appendPart, c *Commit) error {
	l, taken := part.log, a.taken[part.log]
	version := c.Version
	if version == 0 {
		version = max(nextVersion(l.held, l.floor), taken.last()+1)
	}
	part.version = version
	part.repeat = l.held.has(version)
	switch {
	case version > maxVersion:
		return fmt.Errorf("%w: version %d, and the limit is %d", lsm.ErrTooLarge, version, maxVersion)
	case version < l.floor:
		return expired(version, l.floor)
	case taken.has(version):
		return base.Invalid("version %d comes twice in one append", version)
	case part.repeat:
		if err := l.requireSameRows(version, &part.header); err != nil {
			return err
		}
	default:
		part.fillBatch(batch, l.family, version)
	}
	if a.taken != nil {
		a.taken[l] = taken.add(Range{version, version})
	}
	return l.addToVector(batch, commitID{version, part.header.digest}, newDeleteVector(c.Deleted))
}

func (l *Log) requireSameRows(version uint64, offered *header) error {
	held, err := l.header(version)
	if err == nil && (held.digest != offered.digest || held.rows != offered.rows) {
		return fmt.Errorf("%w: version %d is held with other rows", ErrConflict, version)
	}
	return err
}

// publish shows readers a commit that the engine has stored.
func (part *appendPart) publish(receipt lsm.Receipt) {
	l := part.log
	l.receipt = receipt
	if part.repeat {
		return
	}
	l.update(func() {
		l.held = l.held.add(Range{part.version, part.version})
		l.addedBytes += part.storedBytes
		l.unsynced.forget(l.store.db.Durable())
		l.unsynced.add(part.version, receipt)
	})
}
