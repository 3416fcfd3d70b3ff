package lsm

import (
	"context"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/jobs"
	"github.com/tidemark/tidemark/internal/lifetime"
	"github.com/tidemark/tidemark/internal/shape"
	"github.com/tidemark/tidemark/internal/views"
)

// Compact flushes, and then rewrites every sstable that overlaps [lower, upper), so that all of the
// range has met the filter and holds nothing deleted or expired. nil is unbounded.
//
// Eras stay apart. So where a key has operands in several, only an [OperandFilter] sees the newer ones.
func (f *Family) Compact(ctx context.Context, lower, upper []byte) error {
	span := base.Span{Lower: lower, Upper: upper}
	return f.withJobLock(ctx, func(ctx context.Context) error {
		if err := f.db.flusher.flush(ctx, always); err != nil || span.Empty() {
			return err
		}
		var pending map[uint64]bool
		return f.compactor.runAll(ctx, func(m views.Moment) (*jobs.Job, error) {
			if pending == nil {
				pending = map[uint64]bool{}
				for _, t := range shape.SSTables(m.Runs.Runs) {
					pending[t.ID] = t.Bounds.Overlaps(span)
				}
			}
			return f.picker.Manual(f.compactor.describe(m), func(t *shape.SSTable) bool { return pending[t.ID] }), nil
		})
	})
}

// Settle does at once the work that the background would do for the family within seconds: the jobs that
// its policy asks for, and those that free the space of deleted and expired data. It does not flush.
func (f *Family) Settle(ctx context.Context) error {
	return f.withJobLock(ctx, func(ctx context.Context) error {
		threshold := startPurgingShare
		err := f.compactor.runAll(ctx, func(m views.Moment) (*jobs.Job, error) {
			described := f.compactor.describe(m)
			if job := jobs.Drop(described); job != nil {
				return job, nil
			}
			if job, _ := f.picker.Due(described); job != nil {
				return job, nil
			}
			if job := jobs.Sweep(described, f.picker.Layout()); job != nil || f.opts.Ordered != nil {
				return job, nil
			}
			job, err := surveyGarbage(m, described, f.picker.Layout(), threshold)
			threshold = keepPurgingShare
			return job, err
		})
		if err != nil {
			return err
		}
		return f.db.packer.pass(ctx, true)
	})
}

// withJobLock runs jobs on the caller's goroutine, and keeps the workers off the family meanwhile.
func (f *Family) withJobLock(ctx context.Context, run func(context.Context) error) error {
	if err := f.db.enterToWrite(); err != nil {
		return err
	}
	defer f.db.life.Leave()
	if err := context.Cause(f.life); err != nil {
		return err
	}
	ctx, cancel := lifetime.Within(ctx, f.life)
	defer cancel()
	if err := f.compactor.lock.Acquire(ctx); err != nil {
		return err
	}
	defer f.db.dir.AwaitRemovals()
	defer f.db.scheduler.wake(f)
	defer f.compactor.lock.Release()
	return run(ctx)
}

// runAll runs jobs for as long as pick returns one.
func (c *compactor) runAll(ctx context.Context, pick func(views.Moment) (*jobs.Job, error)) error {
	for {
		m, err := c.family.now()
		if err != nil {
			return err
		}
		job, err := pick(m)
		if job == nil {
			m.Release()
			return err
		}
		if err := c.run(ctx, m, job, c.family.opts.CompactionFilterFactory); err != nil {
			return err
		}
	}
}
