package binlog

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tidemark/tidemark/lsm"
)

// Log is the binlog of one table shard.
type Log struct {
	store  *Store
	name   string
	keys   metaKeys
	marked atomic.Pointer[rangeSet] // a superset of the versions with a delete vector; replaced under writer

	// The locks, in order: history, trimmer.mu, Store.mu, writer, mu. A clone shares history, and Reset
	// takes it. writer orders changes, and is held across their I/O. mu is held only for moments, so
	// that readers wait for no disk.
	history sync.RWMutex
	writer  sync.Mutex
	mu      sync.Mutex

	receipt lsm.Receipt // of the last change; under writer

	// These change under both writer and mu, and are read under either.
	family      *lsm.Family // only Reset changes it, so history guards it too
	held        rangeSet    // at or above floor
	floor       uint64
	addedBytes  int64 // since Open
	lastExpired versionOrigin
	retention   Retention
	cursors     map[string]uint64

	// These are under mu alone.
	unsynced  unsyncedVersions
	closed    bool
	halfReset error         // why the last Reset failed
	changed   chan struct{} // closed to wake Wait, and nil while no one waits

	trimmer trimmer
}

// Rowset is a run of files that holds consecutive versions.
type Rowset struct {
	Range               // the one that holds the start of the log shows First as 0
	Level, Files, Score int
	Bytes               int64
	Overlapping         bool // made by a quick compaction, so its score is its number of files
}

// String describes the rowset. Without it, the embedded range's method would hide the rest.
func (r Rowset) String() string {
	text := fmt.Sprintf("%v level=%d files=%d score=%d bytes=%d", r.Range, r.Level, r.Files, r.Score, r.Bytes)
	if r.Overlapping {
		text += " overlapping"
	}
	return text
}

// loadLog opens a log's family, which the engine makes if it is absent.
func (s *Store) loadLog(name string) (_ *Log, err error) {
	l := &Log{store: s, name: name, keys: newMetaKeys(name), cursors: map[string]uint64{}}
	defer l.annotate(&err)
	l.family, err = s.db.Family(logFamilyPrefix + name)
	if err != nil {
		return nil, err
	}
	l.floor = max(l.family.TideMark(), 1)
	if err := cmp.Or(l.loadHeld(), l.loadMeta()); err != nil {
		return nil, err
	}
	s.logs.Store(name, l)
	return l, nil
}

// loadHeld works out the held versions from the engine's runs, none of which spans a gap. So no
// list is stored, and none can disagree with the rows after a crash.
func (l *Log) loadHeld() error {
	v, err := l.view()
	if err != nil {
		return err
	}
	defer v.close()
	pieces, err := v.piecesOf(rangeSet{{l.floor, maxVersion}})
	if err != nil {
		return err
	}
	for _, p := range pieces {
		if p.extent != nil {
			l.held = l.held.add(p.Range)
		} else if err := l.loadUnflushed(v, p.Range); err != nil {
			return err
		}
	}
	return nil
}

// loadUnflushed adds the versions of r, which no sstable holds, that are in memory.
func (l *Log) loadUnflushed(v *view, r Range) error {
	return v.eachEntry(r, func(key, _ []byte) error {
		version := versionOf(key)
		l.held = l.held.add(Range{version, version})
		return nil
	})
}

// Name returns the log's name.
func (l *Log) Name() string { return l.name }

// Versions returns what the log holds, ascending. More than one range means gaps.
func (l *Log) Versions() []Range {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.held)
}

// Next returns the version that [Log.Append] would now give to a commit of version 0.
func (l *Log) Next() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return nextVersion(l.held, l.floor)
}

// Rowsets returns the log's rowsets, oldest first. Commits that are not yet flushed are in none.
func (l *Log) Rowsets() []Rowset {
	v, err := l.view()
	if err != nil {
		return nil // The log is closed.
	}
	defer v.close()
	extents, err := v.snapshot.Extents(v.family)
	if err != nil {
		return nil
	}
	var rowsets []Rowset
	for _, e := range extents {
		if !e.Extends {
			rowsets = append(rowsets, Rowset{Range: Range{First: e.First}, Level: e.Level, Score: 1, Overlapping: e.Overlapping})
		}
		r := &rowsets[len(rowsets)-1]
		r.Last = e.Last
		r.Files++
		r.Bytes += e.Bytes
		if r.Overlapping {
			r.Score = r.Files
		}
	}
	for len(rowsets) > 0 && rowsets[0].Last < v.floor {
		rowsets = rowsets[1:]
	}
	if len(rowsets) == 0 {
		return nil
	}
	if rowsets[0].First <= v.floor {
		rowsets[0].First = 0
	}
	return rowsets
}

// Compact applies the log's retention, then runs the compaction policy until it picks nothing.
// Both also happen in the background. It does not flush.
func (l *Log) Compact(ctx context.Context) (err error) {
	defer l.annotate(&err)
	if err := l.trim(ctx); err != nil {
		return err
	}
	l.mu.Lock()
	family := l.family
	l.mu.Unlock()
	return family.Settle(ctx)
}

// update changes the log's state and wakes those who wait.
func (l *Log) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

// hold records versions that the engine has stored durably. The caller holds l.writer.
func (l *Log) hold(r Range, bytes int64) {
	l.update(func() {
		l.held = l.held.add(r)
		l.addedBytes += bytes
	})
}

// header returns a held version's header. The caller holds l.writer, so it cannot expire meanwhile.
func (l *Log) header(version uint64) (header, error) {
	value, err := l.family.Get(versionKey(version))
	return foundHeader(version, value, err)
}

// annotate adds the log's name to an error on its way out.
func (l *Log) annotate(err *error) {
	if *err != nil {
		*err = fmt.Errorf("log %q: %w", l.name, *err)
	}
}

func (l *Log) logError(message string, err error) {
	if logger := l.store.logger; logger != nil {
		logger.Error(message, "log", l.name, "error", err)
	}
}

func nextVersion(held rangeSet, floor uint64) uint64 { return max(held.last()+1, floor) }

func expired(version, floor uint64) error {
	return fmt.Errorf("%w: %d is below the floor, %d", ErrExpired, version, floor)
}

func requireHeld(held rangeSet, floor uint64, r Range) error {
	switch {
	case r.First == 0:
		return fmt.Errorf("%w: versions start at 1", ErrMissingVersion)
	case r.First < floor:
		return expired(r.First, floor)
	case !held.covers(r):
		return fmt.Errorf("%w: %v", ErrMissingVersion, held.gaps(r))
	}
	return nil
}
