package postgres

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/table"
)

const (
	// catalogInterval is the shortest time between two looks for new and changed tables.
	catalogInterval = time.Second
	// firstSnapshotWait is how long the stream stands still for another session's open transaction, at the
	// first try for a snapshot. Each further try waits twice as long.
	firstSnapshotWait = 2 * time.Second
	maxSnapshotWait   = time.Hour
)

// A follower is one call of Follow. It works on that call's goroutine alone.
type follower struct {
	source  *Source
	store   *table.Store
	opts    Options
	state   *state
	control conn              // for the catalog and the publication
	warned  map[string]string // the last warning about each table
}

// runUntilError connects, and then follows and copies in turn.
func (f *follower) runUntilError(ctx context.Context) error {
	server, err := f.source.identify(ctx)
	if err != nil {
		return err
	}
	if server.walLevel != "logical" {
		return fmt.Errorf("the server has wal_level=%s: run ALTER SYSTEM SET wal_level = logical, and restart it", server.walLevel)
	}
	f.control, err = f.source.connect(ctx, forQueries)
	if err != nil {
		return err
	}
	defer f.control.close()
	if err := f.control.exec(ctx, lockTimeout(ddlLockWait)); err != nil {
		return err
	}
	if f.opts.Recopy || f.state.source.Name == "" {
		if old := f.state.source; old.Name != "" && old.requireSame(server) != nil {
			f.opts.Logger.Warn("moving to another database; drop the old one's slot if it is still there, since it keeps WAL", "slot", old.Name)
		}
		if err := f.state.adopt(server); err != nil {
			return err
		}
		f.opts.Recopy = false
	}
	if err := f.state.source.requireSame(server); err != nil {
		return err
	}
	if f.state.position == 0 {
		err = f.startOver(ctx)
	} else {
		err = f.resume(ctx, server)
	}
	if err != nil {
		return err
	}
	f.opts.Logger.Info("following", "slot", f.state.source.Name, "from", f.state.position)
	err = f.keepUp(ctx)
	if hasCode(err, undefinedObject, unusableObject) { // The slot may have been lost meanwhile, as during a long copy.
		return cmp.Or(f.control.checkSlot(ctx, f.state), err)
	}
	return err
}

// startOver makes the publication and the slot, and copies every table from the slot's snapshot.
func (f *follower) startOver(ctx context.Context) error {
	name := f.state.source.Name
	if err := f.control.dropSlot(ctx, name); err != nil {
		return err
	}
	if err := f.makePublication(ctx); err != nil {
		return err
	}
	if _, err := f.reviewCatalog(ctx); err != nil {
		return err
	}
	f.opts.Logger.Info("making the slot, which waits for the transactions that are open", "slot", name)
	snap, err := f.source.makeSlot(ctx, name, false, 0)
	if err != nil {
		return err
	}
	defer snap.close()
	if err := f.state.savePosition(snap.position); err != nil {
		return err
	}
	return f.copyStale(ctx, snap)
}

func (f *follower) resume(ctx context.Context, server serverIdentity) error {
	if err := f.control.checkSlot(ctx, f.state); err != nil {
		return err
	}
	if server.walEnd < f.state.position {
		return fmt.Errorf("%w: its WAL ends at %s, before the store's %s, as after a restore", ErrSlotLost, server.walEnd, f.state.position)
	}
	for name := range f.state.tables {
		if _, err := f.openTable(name); err != nil {
			return err
		}
	}
	return f.makePublication(ctx)
}

// keepUp follows the stream, and interrupts it for a copy whenever the catalog calls for one.
func (f *follower) keepUp(ctx context.Context) error {
	wait, pause := firstSnapshotWait, time.Duration(0)
	for {
		if err := f.followUntilStale(ctx, pause); err != nil {
			return err
		}
		name := fmt.Sprintf("%s_%x", f.state.source.Name, time.Now().UnixNano())
		snap, err := f.source.makeSlot(ctx, name, true, wait)
		if hasCode(err, lockNotAvailable, outOfSlots, outOfConnections) {
			f.opts.Logger.Warn("a copy is put off: it needs a free slot, and open transactions to end", "cause", err)
			pause = 5 * wait
			wait = min(2*wait, maxSnapshotWait)
			continue
		}
		if err != nil {
			return err
		}
		if err := f.copyAt(ctx, snap); err != nil {
			return err
		}
		wait = firstSnapshotWait
		pause = catalogInterval
	}
}

// followUntilStale follows for at least pause, and until a table needs a copy.
func (f *follower) followUntilStale(ctx context.Context, pause time.Duration) error {
	nextLook := time.Now().Add(pause)
	return f.follow(ctx, noLimit, func() (bool, error) {
		began := time.Now()
		if began.Before(nextLook) {
			return false, nil
		}
		stale, err := f.reviewCatalog(ctx)
		// With thousands of tables the look takes long, and must stay a small share of the work.
		nextLook = time.Now().Add(max(catalogInterval, 10*time.Since(began)))
		return stale, err
	})
}

// copyAt brings all tables to the snapshot's position: by the stream, and then the stale ones by a copy.
func (f *follower) copyAt(ctx context.Context, snap snapshot) error {
	defer snap.close()
	if err := f.follow(ctx, snap.position, nil); err != nil {
		return err
	}
	return f.copyStale(ctx, snap)
}

// reviewCatalog publishes what is new, and reports whether a copy is due.
func (f *follower) reviewCatalog(ctx context.Context) (stale bool, err error) {
	tables, err := f.control.readCatalog(ctx, f.state.source.Name, allTables)
	if err != nil {
		return false, err
	}
	changed, err := f.publishAll(ctx, tables)
	return changed || slices.ContainsFunc(tables, f.needsCopy) || len(f.goneFrom(tables)) > 0, err
}

func (f *follower) needsCopy(t sourceTable) bool {
	return t.Published && t.Obstacle == "" && t.Definition != f.state.tables[t.storedName()].Definition
}

// goneFrom returns the mirrored tables that the catalog does not have.
func (f *follower) goneFrom(tables []sourceTable) []string {
	gone := maps.Clone(f.state.tables)
	for _, t := range tables {
		delete(gone, t.storedName())
	}
	return slices.Sorted(maps.Keys(gone))
}

func (f *follower) openTable(name string) (*table.Table, error) {
	t, err := f.store.Table(name)
	if err != nil {
		return nil, err
	}
	if want := f.opts.Retention; want != (binlog.Retention{}) && want != t.Log().Retention() {
		return t, t.Log().SetRetention(want)
	}
	return t, nil
}

// warnOnce keeps a lasting condition from filling the log. name is a table's, or empty.
func (f *follower) warnOnce(name, message, cause string) {
	if f.warned[name] == message+cause {
		return
	}
	f.warned[name] = message + cause
	logger := f.opts.Logger
	if name != "" {
		logger = logger.With("table", name)
	}
	logger.Warn(message, "cause", cause)
}
