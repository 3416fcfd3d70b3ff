package lsm

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/catalog"
	"github.com/tidemark/tidemark/internal/runs"
	"github.com/tidemark/tidemark/internal/shape"
	"github.com/tidemark/tidemark/memtable"
)

// Flush writes all memtables to sstables, durably, and deletes the WAL that held them.
func (db *DB) Flush() error {
	if err := db.enterToWrite(); err != nil {
		return err
	}
	defer db.life.Leave()
	defer db.dir.AwaitRemovals()
	return db.flusher.flush(db.life.Context(), always)
}

// StartFlush starts a flush of the writes so far, and waits only for an earlier flush that is under way.
// Later writes go to other sstables, so a writer whose keys rise in stages can keep its sstables from overlapping.
func (db *DB) StartFlush() error {
	if err := db.enterToWrite(); err != nil {
		return err
	}
	defer db.life.Leave()
	defer db.budget.FlushDue.Ring()
	return db.flusher.withLock(db.life.Context(), func() error { return db.flusher.freezeIf(db.life.Context(), always) })
}

func always() bool { return true }

// flush finishes what an earlier flush left, and then flushes the active memtables if they are due.
func (fl *flusher) flush(ctx context.Context, due func() bool) error {
	err := fl.withLock(ctx, func() error {
		if err := fl.freezeIf(ctx, due); err != nil {
			return err
		}
		return fl.writeFrozen(ctx)
	})
	if err != nil {
		fl.db.budget.FlushDue.Ring() // The background goroutine retries until the frozen memtables are written.
	}
	return err
}

// withLock runs work while no flush starts or releases a WAL file.
func (fl *flusher) withLock(ctx context.Context, work func() error) error {
	if err := fl.lock.Acquire(ctx); err != nil {
		return err
	}
	defer fl.lock.Release()
	return work()
}

// freezeIf finishes an earlier flush, and then freezes the memtables if they are due. It and the functions
// below need the lock.
func (fl *flusher) freezeIf(ctx context.Context, due func() bool) error {
	if err := fl.writeFrozen(ctx); err != nil {
		return err
	}
	if err := fl.db.dir.Err(); err != nil || fl.db.budget.ActiveBytes() == 0 || !due() {
		return err
	}
	if err := fl.freeze(); err != nil {
		return fl.noteTry(ctx, err)
	}
	return nil
}

func (fl *flusher) freeze() (err error) {
	fl.frozen, err = fl.db.committer.Freeze()
	return err
}

// writeFrozen writes the frozen memtables, if there are any, into one file.
func (fl *flusher) writeFrozen(ctx context.Context) error {
	if fl.frozen == nil {
		return nil
	}
	db, began := fl.db, time.Now()
	output := db.library.NewOutput()
	written, err := fl.writeFamilies(ctx, output)
	if err == nil {
		err = db.catalog.Edit(catalog.Flush, func(d *catalog.Draft) error { return fl.install(d, written) })
	}
	output.Close()
	if err != nil {
		db.dir.AwaitRemovals() // A full disk needs the room back.
		return fl.noteTry(ctx, err)
	}
	var size int64
	for _, w := range written {
		size += shape.Bytes(slices.Concat(w.runs...))
		w.family.askForSurvey()
	}
	if families := len(fl.frozen.Targets); families > 0 {
		db.flushes.Add(1)
		db.sstableBytes.Add(size)
		db.opts.Logger.Info("flushed", "families", families, "bytes", size, "took", time.Since(began))
	}
	db.wal.Release(fl.frozen.NextWAL)
	fl.frozen.Retire()
	fl.frozen = nil
	db.budget.FreeFrozen()
	return fl.noteTry(ctx, nil)
}

// noteTry tells waiting writers how a flush went.
func (fl *flusher) noteTry(ctx context.Context, err error) error {
	return fl.db.noteTry(ctx, &fl.db.budget.Flushing, "flush", err)
}

// flushed is what a flush wrote for one family.
type flushed struct {
	family *Family
	runs   [][]*shape.SSTable
}

func (fl *flusher) writeFamilies(ctx context.Context, output *runs.Output) (written []flushed, err error) {
	sstables := 0
	for i, target := range fl.frozen.Targets {
		f := fl.db.families.withID(target.Name, target.ID)
		if f == nil {
			continue
		}
		runs, err := f.writeMemtable(ctx, output, fl.frozen.Layers[i].View)
		if err != nil {
			return nil, fmt.Errorf("family %q: %w", f.Name(), err)
		}
		written = append(written, flushed{f, runs})
		sstables += len(runs)
	}
	if sstables == 0 {
		return written, fl.db.dir.Sync() // The manifest is about to name the new WAL file.
	}
	return written, output.Finish()
}

func (f *Family) writeMemtable(ctx context.Context, output *runs.Output, frozen memtable.View) ([][]*shape.SSTable, error) {
	m, exists := f.db.views.Now(f.target.Slot)
	if !exists {
		return nil, nil
	}
	older := m.Runs.Runs
	m.Release()
	r := f.newRewriter(ctx, output, older, base.AppendSpans(nil, frozen.DeletedRanges(nil)))
	if err := frozen.Each(r.add); err != nil {
		return nil, err
	}
	return r.finish()
}

// install adds the runs and moves the start of the WAL in one edit, so that replay never applies a merge twice.
func (fl *flusher) install(d *catalog.Draft, written []flushed) error {
	d.WAL.First, d.WAL.Start = fl.frozen.NextWAL, fl.frozen.NextStart
	for _, w := range written {
		stored := d.Family(w.family.target.ID)
		if stored == nil {
			continue
		}
		firstID := shape.NextID(stored.Runs)
		for i, sstables := range w.runs {
			stored.Runs = append(stored.Runs, shape.Run{ID: firstID + uint64(i), SSTables: sstables})
			stored.FlushedBytes += shape.Bytes(sstables)
		}
		stored.Runs = w.family.picker.Arrange(stored.Runs)
	}
	return nil
}
