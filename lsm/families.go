package lsm

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/manifest"
	"github.com/tidemark/tidemark/internal/picker"
)

// Family returns the family of that name, and makes it, durably, if it is absent.
// A name is any string, and never becomes a path.
func (db *DB) Family(name string) (*Family, error) {
	if err := db.enter(); err != nil {
		return nil, err
	}
	defer db.calls.Done()
	if f := db.lookup(name); f != nil {
		return f, nil
	}
	if len(name) > MaxNameBytes {
		return nil, base.TooLarge("family name", len(name), MaxNameBytes)
	}
	if db.opts.ReadOnly {
		return nil, fmt.Errorf("family %q: %w, and the %w", name, ErrNotFound, ErrReadOnly)
	}
	return db.createFamily(name)
}

// Families returns the names of all families, sorted.
func (db *DB) Families() []string {
	db.viewMu.RLock()
	defer db.viewMu.RUnlock()
	return slices.Sorted(maps.Keys(db.families))
}

// DropFamily deletes a family and its data, durably, or gives [ErrNotFound]. Its [Family] gives
// [ErrClosed] from then on, while open snapshots and iterators still read it.
func (db *DB) DropFamily(name string) error {
	if err := db.enterToWrite(); err != nil {
		return err
	}
	defer db.calls.Done()
	db.editMu.Lock()
	defer db.editMu.Unlock()
	f := db.lookup(name)
	if f == nil {
		return fmt.Errorf("family %.*q: %w", MaxNameBytes, name, ErrNotFound)
	}
	if err := db.syncLog(); err != nil {
		return err
	}
	if err := db.record(manifest.Edit{Header: db.state.Header, Dropped: []uint32{f.id}}); err != nil {
		return err
	}
	db.commitMu.Lock()
	f.dropped = true
	db.commitMu.Unlock()
	db.removeFamily(f)
	db.flusher.noteExpiry()
	return nil
}

func (db *DB) createFamily(name string) (*Family, error) {
	db.editMu.Lock()
	defer db.editMu.Unlock()
	if f := db.lookup(name); f != nil {
		return f, nil
	}
	edit := manifest.Edit{Header: db.state.Header}
	if edit.NextFamily == math.MaxUint32 {
		return nil, fmt.Errorf("%w: the database has made %d families", ErrTooLarge, edit.NextFamily)
	}
	stored := manifest.Family{Info: manifest.Info{ID: edit.NextFamily, Name: manifest.Text(name)}}
	f, err := db.newFamily(&stored.Info)
	if err != nil {
		return nil, err
	}
	edit.NextFamily, edit.Families = edit.NextFamily+1, []manifest.Family{stored}
	if err := db.syncLog(); err != nil {
		return nil, err
	}
	if err := db.record(edit); err != nil {
		return nil, err
	}
	db.addFamily(f, stored)
	return f, nil
}

// newFamily asks for a family's options, checks them against what is stored, and fills in the rest.
func (db *DB) newFamily(stored *manifest.Info) (*Family, error) {
	f := &Family{db: db, id: stored.ID, name: string(stored.Name)}
	f.jobs.slot, f.jobs.opened = newSlot(), time.Now()
	if err := f.configure(stored); err != nil {
		return nil, fmt.Errorf("family %q: %w", f.name, err)
	}
	return f, nil
}

func (f *Family) configure(stored *manifest.Info) (err error) {
	defer recoverInto(&err)
	f.opts = f.db.opts.Family(f.name)
	if ordered := f.opts.Ordered; ordered != nil {
		tiered, _ := f.opts.Policy.(compaction.Tiered)
		f.opts.Policy = picker.Versioned{Tiered: tiered, Marked: ordered.NeedsFilter}
		f.opts.Stamp = func(key, _ []byte) (uint64, uint64) { return ordered.Position(key), ordered.Position(key) }
	}
	if f.picker, err = picker.New(f.opts.Policy, f.db.opts.scaleBytes()); err != nil {
		return err
	}
	return f.opts.reconcile(stored, f.db.opts.ReadOnly)
}

func (o FamilyOptions) reconcile(stored *manifest.Info, readOnly bool) error {
	policy, merger := compaction.Leveled{}.Name(), manifest.Text("")
	if o.Policy != nil {
		policy = o.Policy.Name()
	} else if readOnly {
		policy = stored.Policy
	}
	if o.Merger != nil {
		merger = manifest.Text(o.Merger.Name())
	} else if readOnly {
		merger = stored.Merger
	}
	switch {
	case o.Merger != nil && merger == "":
		return base.Invalid("the merger, a %T, has an empty name", o.Merger)
	case stored.Policy != "" && stored.Policy != policy:
		return fmt.Errorf("%w: its policy is %q, not %q", ErrIncompatible, stored.Policy, policy)
	case stored.Merger != "" && stored.Merger != merger:
		return fmt.Errorf("%w: its merger is %q, not %q", ErrIncompatible, stored.Merger, merger)
	case stored.TideMark > 0 && o.Stamp == nil && !readOnly:
		return fmt.Errorf("%w: it has a tide mark, and the options have no Stamp", ErrIncompatible)
	}
	stored.Policy, stored.Merger = policy, merger
	return nil
}

func (db *DB) addFamily(f *Family, stored manifest.Family) {
	f.life, f.end = context.WithCancelCause(db.life)
	f.tideMark.Store(stored.TideMark)
	f.view = &view{family: f, version: db.tables.Pin(stored.Runs)}
	f.view.refs.Store(1)
	db.viewMu.Lock()
	defer db.viewMu.Unlock()
	db.families[f.name] = f
}

func (db *DB) removeFamily(f *Family) {
	db.viewMu.Lock()
	last := f.view
	f.view = nil
	delete(db.families, f.name)
	db.viewMu.Unlock()
	last.retire()
	f.end(f.errDropped())
	db.scheduler.wakeAfter(f, 0)
}

func (f *Family) errDropped() error {
	return fmt.Errorf("family %q was dropped: %w", f.name, ErrClosed)
}

func (db *DB) lookup(name string) *Family {
	db.viewMu.RLock()
	defer db.viewMu.RUnlock()
	return db.families[name]
}

// allFamilies returns the families in order of creation.
func (db *DB) allFamilies() []*Family {
	db.viewMu.RLock()
	defer db.viewMu.RUnlock()
	return slices.SortedFunc(maps.Values(db.families), compareFamilies)
}

func compareFamilies(a, b *Family) int { return cmp.Compare(a.id, b.id) }
