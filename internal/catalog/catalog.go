// Package catalog owns the manifest and the state that it describes. [Catalog.Edit] is the one way to
// change either: first on disk, and then in the views.
package catalog

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/manifest"
	"github.com/tidemark/tidemark/internal/runs"
	"github.com/tidemark/tidemark/internal/views"
	"github.com/tidemark/tidemark/internal/walchain"
)

// Catalog is safe for concurrent use.
type Catalog struct {
	// WAL is set once it has been replayed, before the first edit.
	WAL *walchain.Chain
	// OnEdit hears of each edit once reads see it. It is called under the catalog's lock, and set
	// before the catalog is shared.
	OnEdit func(changed []manifest.Family)

	library *runs.Library
	views   *views.Set

	mu       sync.Mutex // Held across the manifest's I/O, so no read may need it.
	state    *manifest.State
	sstables int // In state.
	file     manifestFile
}

// New gives each family of a state its view. scaleBytes is the size of the memtables' budget.
func New(state *manifest.State, library *runs.Library, set *views.Set, scaleBytes int64) *Catalog {
	c := &Catalog{library: library, views: set, state: state, sstables: len(state.SSTables()), OnEdit: func([]manifest.Family) {}}
	c.file = manifestFile{dir: library.Dir, rolloverBytes: min(max(scaleBytes/64, minRolloverBytes), maxRolloverBytes)}
	c.publish(state.Sorted(), nil, false)
	return c
}

// Inspect lets look see the state, which no edit changes meanwhile. It must not change or keep it.
func (c *Catalog) Inspect(look func(state *manifest.State)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	look(c.state)
}

// Families returns the families as they are now, in no order. The caller must not change their runs.
func (c *Catalog) Families() []manifest.Family {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.AppendSeq(make([]manifest.Family, 0, len(c.state.Families)), maps.Values(c.state.Families))
}

// Cause says what an edit is for.
type Cause int

const (
	// Any is an edit that may change what reads find. The WAL is synced first, so that the edit cannot outlive a write
	// that led to it.
	Any Cause = iota
	// Flush replaces the frozen memtables of the families that it changes. Its sstables hold all of the WAL
	// that it drops, so that needs no sync.
	Flush
	// Rearrange moves or merges sstables, and no write in the WAL had a say in their contents. Syncing the WAL for it
	// would put on the disk what the next flush is about to delete.
	Rearrange
)

// Edit lets change describe one atomic change, makes it durable, and shows it to reads. Files that it
// drops are deleted once no read holds them.
func (c *Catalog) Edit(cause Cause, change func(*Draft) error) error {
	if cause == Any {
		if err := c.WAL.Sync(); err != nil {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	draft := &Draft{Header: c.state.Header, state: c.state, changed: map[uint32]*manifest.Family{}}
	if err := change(draft); err != nil {
		return err
	}
	edit := draft.finish()
	edit.WAL.Synced = max(edit.WAL.Synced, c.WAL.Synced())
	added := c.sstablesAddedBy(edit)
	if err := c.file.commit(cause, edit); err != nil {
		return err
	}
	c.sstables += added
	c.publish(edit.Families, edit.Dropped, cause == Flush)
	c.file.replaceIfDue(c.state, c.sstables)
	c.OnEdit(edit.Families)
	return nil
}

func (c *Catalog) sstablesAddedBy(edit manifest.Edit) (added int) {
	count := func(family manifest.Family) (sstables int) {
		for _, run := range family.Runs {
			sstables += len(run.SSTables)
		}
		return sstables
	}
	for _, family := range edit.Families {
		added += count(family) - count(c.state.Families[family.ID])
	}
	for _, id := range edit.Dropped {
		added -= count(c.state.Families[id])
	}
	return added
}

func (c *Catalog) publish(changed []manifest.Family, dropped []uint32, flushed bool) {
	var slots []*views.Slot
	var next []views.Contents
	for _, family := range changed {
		contents := views.Contents{Info: family.Info, Runs: c.library.Pin(family.Runs)}
		defer contents.Runs.Unref()
		if slot := c.views.Slot(family.ID); slot != nil {
			slots = append(slots, slot)
			next = append(next, contents)
		} else {
			c.views.Add(contents)
		}
	}
	c.views.Change(slots, 0, func(i int, view *views.Contents) {
		view.Info, view.Runs = next[i].Info, next[i].Runs
		if flushed {
			view.Frozen = views.Layer{}
		}
	})
	for _, id := range dropped {
		c.views.Remove(id)
	}
}

// Draft is an edit in the making.
type Draft struct {
	manifest.Header

	state   *manifest.State
	changed map[uint32]*manifest.Family
	dropped []uint32
}

// State returns the state before the edit, which must not be changed.
func (d *Draft) State() *manifest.State { return d.state }

// Family returns a family to change, or nil if it was dropped. Its list of runs is a copy, but each
// run's list of sstables is shared, and must be replaced rather than changed.
func (d *Draft) Family(id uint32) *manifest.Family {
	if family, exists := d.state.Families[id]; exists && d.changed[id] == nil {
		family.Runs = slices.Clone(family.Runs)
		d.changed[id] = &family
	}
	return d.changed[id]
}

// Add makes a family with no runs, and returns its ID.
func (d *Draft) Add(info manifest.Info) (uint32, error) {
	if d.NextFamily == math.MaxUint32 {
		return 0, fmt.Errorf("%w: the database has made %d families", base.ErrTooLarge, d.NextFamily)
	}
	info.ID = d.NextFamily
	d.NextFamily++
	d.changed[info.ID] = &manifest.Family{Info: info}
	return info.ID, nil
}

// Drop deletes a family.
func (d *Draft) Drop(id uint32) { d.dropped = append(d.dropped, id) }

func (d *Draft) finish() manifest.Edit {
	edit := manifest.Edit{Header: d.Header, Dropped: d.dropped}
	for _, id := range slices.Sorted(maps.Keys(d.changed)) {
		edit.Families = append(edit.Families, *d.changed[id])
	}
	return edit
}
