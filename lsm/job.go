package lsm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/catalog"
	"github.com/tidemark/tidemark/internal/jobs"
	"github.com/tidemark/tidemark/internal/manifest"
	"github.com/tidemark/tidemark/internal/merge"
	"github.com/tidemark/tidemark/internal/runs"
	"github.com/tidemark/tidemark/internal/shape"
	"github.com/tidemark/tidemark/internal/views"
)

// run does a job that was picked at the moment m, which it releases. factory may be nil.
func (c *compactor) run(ctx context.Context, m views.Moment, job *jobs.Job, factory CompactionFilterFactory) error {
	f, db, began := c.family, c.family.db, time.Now()
	output := db.library.NewOutput()
	output.FileBytes = f.picker.Layout().SSTableBytes
	output.FreesRoom = job.Reason == jobs.ReasonSweep || job.Reason == jobs.ReasonPurge
	w := jobWriter{family: f, job: job, output: output}
	if job.Purges {
		defer m.Release()
		w.neighbours = &neighbours{m, job.Older, job.Newer}
	} else { // It keeps its inputs, but not the memtables, which may be flushed long before it ends.
		pinned := m.Runs
		pinned.Ref()
		defer pinned.Unref()
		m.Release()
	}
	written, err := w.write(ctx, factory)
	if err == nil {
		err = f.edit(w.cause(), func(stored *manifest.Family) error {
			stored.Runs = job.Apply(stored.Runs, written)
			stored.CompactedBytes += shape.Bytes(written)
			return nil
		})
	}
	output.Close()
	if err == nil {
		c.noteJob(job, shape.Bytes(written), time.Since(began))
	} else {
		db.dir.AwaitRemovals() // A full disk needs the room back.
	}
	// A filter's own error may be ErrClosed too, from something else that it uses.
	if errors.Is(err, ErrClosed) && (f.target.Slot.IsRemoved() || db.life.Err() != nil) {
		return err
	}
	if err == nil && output.FreesRoom {
		return nil // Writers wait for the policy's jobs, whose last failure this must not clear.
	}
	return db.noteTry(ctx, &f.target.Compaction, fmt.Sprintf("compaction of family %q", f.Name()), err)
}

// edit changes the family's runs or tide mark.
func (f *Family) edit(cause catalog.Cause, change func(*manifest.Family) error) error {
	return f.db.catalog.Edit(cause, func(d *catalog.Draft) error {
		stored := d.Family(f.target.ID)
		if stored == nil {
			return f.errDropped()
		}
		if err := change(stored); err != nil {
			return err
		}
		stored.Runs = f.picker.Arrange(stored.Runs)
		return nil
	})
}

func (c *compactor) noteJob(job *jobs.Job, written int64, took time.Duration) {
	db := c.family.db
	switch job.Reason {
	case jobs.ReasonLevel, jobs.ReasonQuick:
		if c.lastCompacted == nil {
			c.lastCompacted = map[int]time.Time{}
		}
		c.lastCompacted[job.FromLevel] = time.Now()
	case jobs.ReasonDrop, jobs.ReasonSweep, jobs.ReasonPurge:
		db.flusher.noteExpiry()
	}
	if job.Reason != jobs.ReasonPurge { // Expiry and filters leave deletes, and a drop may take what deletes hid.
		c.family.askForSurvey()
	}
	db.compactions.Add(1)
	db.sstableBytes.Add(written)
	db.opts.Logger.Info("compacted", "family", c.family.Name(), "reason", string(job.Reason), "level", job.Into.Level,
		"read", shape.Bytes(job.Rewritten()), "written", written, "linked", shape.Bytes(job.Links),
		"dropped", shape.Bytes(job.Drops), "took", took)
}

// jobWriter writes the sstables of one job.
type jobWriter struct {
	family     *Family
	job        *jobs.Job
	output     *runs.Output
	neighbours *neighbours // nil unless the job purges.
	filtered   bool        // The filter has removed or changed something.
}

// cause says whether the job may have acted on a write that is not yet durable, as a purge or a filter can.
func (w *jobWriter) cause() catalog.Cause {
	if w.job.Purges || w.filtered || len(w.job.Drops) > 0 {
		return catalog.Any
	}
	return catalog.Rearrange
}

// write takes the job's merges through one filter, and returns their sstables, durable.
func (w *jobWriter) write(ctx context.Context, factory CompactionFilterFactory) ([]*shape.SSTable, error) {
	if err := context.Cause(ctx); err != nil || len(w.job.Merges) == 0 {
		return nil, err
	}
	if w.output.FreesRoom {
		w.family.db.dir.AwaitRemovals() // On a full disk, it needs the room that the last such job freed.
	}
	var written []*shape.SSTable
	err := withFilter(factory, CompactionContext{
		Family: w.family.Name(), OutputLevel: w.job.Into.Level,
		Manual: w.job.Reason == jobs.ReasonManual, Bottommost: w.job.Bottommost(),
	}, func(filter jobFilter) error {
		for _, inputs := range w.job.Merges {
			merged, err := w.writeMerge(ctx, inputs, filter)
			if err != nil {
				return err
			}
			written = append(written, merged...)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return written, w.output.Finish()
}

func (w *jobWriter) writeMerge(ctx context.Context, inputs []shape.Run, filter jobFilter) ([]*shape.SSTable, error) {
	library := w.family.db.library
	pinned := library.Pin(inputs)
	defer pinned.Unref()
	deleted, err := pinned.DeletedRanges()
	if err == nil && w.neighbours != nil {
		deleted, err = w.neighbours.neededRanges(deleted)
	}
	if err != nil {
		return nil, err
	}
	r := w.family.newRewriter(ctx, w.output, w.job.Older, deleted)
	r.filter, r.neighbours = filter, w.neighbours

	var sources []merge.Source
	if w.neighbours != nil { // Newer deleted ranges let a purge jump over what they hide.
		newer := library.Pin(w.job.Newer)
		defer newer.Unref()
		if w.job.Bottommost() { // Else a range in memory may be a shortcut over deletes that must stay.
			sources = w.neighbours.moment.AppendMemoryCovers(nil)
		}
		sources = newer.AppendSources(sources, base.Span{}, runs.Uncached)
		for i := range sources {
			sources[i].Cursor = nil
		}
	}
	var it merge.Iter
	it.Init(pinned.AppendSources(sources, base.Span{}, runs.Uncached))
	defer it.Close()
	for found := it.SeekGE(nil); found; found = it.Next() {
		if err := r.add(it.Key(), it.Parts, it.Kind); err != nil {
			return nil, err
		}
	}
	if err := it.Err(); err != nil {
		return nil, err
	}
	w.filtered = w.filtered || r.filter.acted
	built, err := r.finish()
	written := slices.Concat(built...)
	for _, t := range written {
		t.SweptMark = r.resolver.TideMark
	}
	return written, err
}
