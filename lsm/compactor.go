package lsm

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/jobs"
	"github.com/tidemark/tidemark/internal/lifetime"
	"github.com/tidemark/tidemark/internal/views"
)

const (
	// fullDiskGrace is how long after Open a full disk's last room is left to the caller, to expire data.
	// A compaction would take all of it for a moment, and so fail the caller's write.
	fullDiskGrace = time.Second
	// After a filter has failed maxFilterFailures jobs in a row, one runs without it. Else a single value
	// that it cannot take would stop the family's compaction, and in the end its writers.
	maxFilterFailures = 5
)

// compactor chooses and runs one family's jobs.
type compactor struct {
	family   *Family
	turn     turnState                 // Guarded by scheduler.mu.
	surveyAt atomic.Pointer[time.Time] // When a survey is due; nil if nothing has happened since the last.

	lock          lifetime.Lock // Held to pick and run a job. It guards the rest.
	opened        time.Time
	lastCompacted map[int]time.Time // By level.
	purging       bool              // The last survey found a purge to do.
	// The policy's jobs and those that collect garbage take turns. Each kind has its own back-off, so that
	// failures of one do not hold up the other.
	policyRetry, garbageRetry backoff
	garbageIsNext             bool
	shortOfRoom               bool
	filterFailures            int
}

func (c *compactor) describe(m views.Moment) jobs.Family {
	return jobs.Family{
		Runs: m.Runs.Runs, TideMark: m.Info.TideMark,
		MustFilter: c.family.opts.CompactionFilterFactory != nil, ShortOfRoom: c.shortOfRoom,
		SinceLast: func(level int) time.Duration {
			if last, ok := c.lastCompacted[level]; ok {
				return time.Since(last)
			}
			return time.Since(c.opened)
		},
	}
}

// takeTurn runs the job that is due, if any. It returns when to come back though nothing changes, or 0.
func (c *compactor) takeTurn() time.Duration {
	m, err := c.family.now()
	if err != nil {
		return 0
	}
	job, retry, later := c.pick(m)
	if job == nil {
		m.Release()
		return later
	}
	factory := c.family.opts.CompactionFilterFactory
	if c.filterFailures >= maxFilterFailures {
		factory = nil
	}
	began := time.Now()
	err = c.run(c.family.life, m, job, factory)
	c.garbageIsNext = retry == &c.policyRetry
	if err == nil {
		*retry = backoff{}
		c.filterFailures = 0
		c.shortOfRoom = c.shortOfRoom && retry != &c.policyRetry
		return 0 // The edit has woken the family again.
	}
	c.shortOfRoom = c.shortOfRoom || base.IsDiskFull(err)
	if errors.As(err, new(filterError)) {
		c.filterFailures++
	}
	wait := retry.next(time.Since(began))
	if job.Reason != jobs.ReasonDrop {
		c.family.db.scheduler.wake(c.family) // A job of the other kind may be due.
	}
	return wait
}

// pick returns the next job and the backoff that goes with it, or else when to ask again.
func (c *compactor) pick(m views.Moment) (job *jobs.Job, retry *backoff, later time.Duration) {
	f, described := c.family, c.describe(m)
	due, later := f.picker.Due(described)
	backlog := 0.0 // With no job due, writers would wait for nothing.
	if due != nil {
		backlog = f.picker.Backlog(described.Runs)
	}
	f.db.budget.SetBacklog(&f.target.Compaction, backlog)

	// A drop never waits, since it writes no sstable: on a full disk it is what makes room.
	if job := jobs.Drop(described); job != nil {
		return job, &c.garbageRetry, 0
	}
	if wait := c.waitBefore(due); wait > 0 {
		due, later = nil, wait
	}
	if due == nil || c.garbageIsNext {
		garbage, wait := c.pickGarbage(m, described)
		if garbage != nil {
			return garbage, &c.garbageRetry, 0
		}
		later = jobs.Sooner(later, wait)
	}
	return due, &c.policyRetry, later
}

// waitBefore returns how long a job of the policy is held back. The job may be nil.
func (c *compactor) waitBefore(job *jobs.Job) time.Duration {
	switch {
	case job == nil:
		return 0
	case len(job.Merges) == 0: // It takes no room.
		return c.policyRetry.left()
	}
	return max(c.policyRetry.left(), time.Until(c.family.db.scheduler.graceEnds))
}

func (c *compactor) pickGarbage(m views.Moment, described jobs.Family) (*jobs.Job, time.Duration) {
	if wait := c.garbageRetry.left(); wait > 0 {
		return nil, wait
	}
	if job := jobs.Sweep(described, c.family.picker.Layout()); job != nil {
		return job, 0
	}
	return c.pickPurge(m, described)
}
