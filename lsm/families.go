package lsm

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/catalog"
	"github.com/tidemark/tidemark/internal/commit"
	"github.com/tidemark/tidemark/internal/manifest"
)

// registry is a database's families.
type registry struct {
	changing sync.Mutex // Held to make or drop one, across the manifest's I/O.

	mu     sync.RWMutex
	byName map[string]*Family
}

// Family returns the family of that name, and makes it, durably, if it is absent.
// A name is any string, and never becomes a path.
func (db *DB) Family(name string) (*Family, error) {
	if err := db.life.Enter(); err != nil {
		return nil, err
	}
	defer db.life.Leave()
	if f := db.families.find(name); f != nil {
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
	db.families.mu.RLock()
	defer db.families.mu.RUnlock()
	return slices.Sorted(maps.Keys(db.families.byName))
}

// DropFamily deletes a family and its data, durably, or gives [ErrNotFound]. Its [Family] gives
// [ErrClosed] from then on, while open snapshots and iterators still read it.
func (db *DB) DropFamily(name string) error {
	if err := db.enterToWrite(); err != nil {
		return err
	}
	defer db.life.Leave()
	defer db.dir.AwaitRemovals()
	db.families.changing.Lock()
	defer db.families.changing.Unlock()
	f := db.families.find(name)
	if f == nil {
		return fmt.Errorf("family %.*q: %w", MaxNameBytes, name, ErrNotFound)
	}
	everyKey := []base.Span{{}}
	err := db.committer.Bypass(commit.Edit{Target: &f.target, Spans: everyKey}, func() error {
		return db.catalog.Edit(catalog.Any, func(d *catalog.Draft) error {
			d.Drop(f.target.ID)
			return nil
		})
	})
	if err != nil {
		return err
	}
	db.families.remove(f)
	db.flusher.noteExpiry()
	return nil
}

func (db *DB) createFamily(name string) (*Family, error) {
	db.families.changing.Lock()
	defer db.families.changing.Unlock()
	if f := db.families.find(name); f != nil {
		return f, nil
	}
	info := manifest.Info{Name: manifest.Text(name)}
	f, err := configureFamily(db, &info)
	if err != nil {
		return nil, err
	}
	err = db.catalog.Edit(catalog.Any, func(d *catalog.Draft) (err error) {
		f.target.ID, err = d.Add(info)
		return err
	})
	if err != nil {
		return nil, err
	}
	db.families.add(f)
	return f, nil
}

// add connects a family to the view that the catalog has given it.
func (r *registry) add(f *Family) {
	f.life, f.end = context.WithCancelCause(f.db.life.Context())
	f.target.Slot = f.db.views.Slot(f.target.ID)
	f.target.Compaction.Life = f.life
	f.target.OnDelete = f.noteDelete
	f.target.WatchForDeletes()
	if f.opts.Merger != nil {
		f.target.Join = f.joinOperands
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.byName[f.Name()] = f
}

func (r *registry) remove(f *Family) {
	r.mu.Lock()
	delete(r.byName, f.Name())
	r.mu.Unlock()
	f.end(f.errDropped())
	f.db.scheduler.wakeAfter(f, 0) // This stops its timer.
}

func (r *registry) find(name string) *Family {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.byName[name]
}

// withID returns the family of that name, unless it was dropped and another has taken the name.
func (r *registry) withID(name string, id uint32) *Family {
	if f := r.find(name); f != nil && f.target.ID == id {
		return f
	}
	return nil
}

func (r *registry) all() []*Family {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(maps.Values(r.byName))
}
