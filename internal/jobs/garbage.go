package jobs

import (
	"slices"

	"github.com/tidemark/tidemark/internal/shape"
)

const (
	// An sstable is swept when this share of it has died since it was written. The share is under a
	// half so that expiring half of a family whose sstables all span its history is enough.
	sweepShare = 3.0 / 8
	// Ordered sstables die whole and in turn, so it pays to wait longer for that.
	orderedSweepShare = 2.0 / 3
	// So do eras. They are swept only while more of the family is dead than any one era should hold.
	eraSweepShare = 1.0 / 5
	// maxInPlaceSSTables bounds the room that one sweep or purge needs, in full sstables.
	maxInPlaceSSTables = 8
)

// Drop returns the job that deletes the sstables which no read can see, or nil: those inside a newer
// deleted range, and those that hold nothing live and hide nothing older.
func Drop(f Family) *Job {
	job, erased := &Job{Reason: ReasonDrop}, erasedSSTables(f.Runs)
	var kept []shape.Run
	for _, run := range f.Runs {
		var left shape.Run
		for _, t := range run.SSTables {
			dead := t.Stamps.AllBelow(f.TideMark) || t.Entries == t.Deletes
			if erased[t] || dead && !shape.Overlaps(kept, t.Bounds) {
				job.Drops = append(job.Drops, t)
			} else {
				left.SSTables = append(left.SSTables, t)
			}
		}
		if len(left.SSTables) > 0 {
			kept = append(kept, left)
		}
	}
	if len(job.Drops) == 0 {
		return nil
	}
	return job
}

func erasedSSTables(runs []shape.Run) map[*shape.SSTable]bool {
	erased := map[*shape.SSTable]bool{}
	for i, run := range runs {
		for _, eraser := range run.SSTables {
			for _, span := range eraser.Erases {
				for _, older := range runs[:i] {
					from, to := older.Within(span)
					for _, t := range older.SSTables[from:to] {
						erased[t] = erased[t] || span.Encloses(t.Bounds)
					}
				}
			}
		}
	}
	return erased
}

// Sweep returns a job that rewrites, in place, some sstables that are largely below the tide mark, or nil.
func Sweep(f Family, layout Layout) *Job {
	if f.TideMark == 0 {
		return nil
	}
	threshold := sweepShare
	if layout.Ordered {
		threshold = orderedSweepShare
	}
	diedSinceWritten := func(t *shape.SSTable) float64 {
		return t.Stamps.ShareBelow(f.TideMark) - t.Stamps.ShareBelow(t.SweptMark)
	}
	due := func(t *shape.SSTable) bool {
		if len(t.Stamps) == 0 { // Only deletes, or written before the family had stamps.
			return t.Entries > t.Deletes
		}
		return t.Stamps.AllBelow(f.TideMark) && t.SweptMark < f.TideMark || diedSinceWritten(t) >= threshold
	}
	var dead, total float64
	for _, t := range shape.SSTables(f.Runs) {
		total += float64(t.Bytes)
		if len(t.Stamps) == 0 && due(t) {
			dead += float64(t.Bytes) // It may well be.
		}
		dead += float64(t.Bytes) * diedSinceWritten(t)
	}
	for i, run := range f.Runs {
		if run.Era != 0 && dead < eraSweepShare*total {
			continue
		}
		if from := slices.IndexFunc(run.SSTables, due); from >= 0 {
			job := inPlace(f, layout, i, from, due)
			job.Reason = ReasonSweep
			return job
		}
	}
	return nil
}

// Purge returns the job that rewrites sstable from of run i without what newer writes hide, along with
// those after it that are wanted.
func Purge(f Family, layout Layout, i, from int, wanted func(*shape.SSTable) bool) *Job {
	job := inPlace(f, layout, i, from, wanted)
	job.Reason, job.Purges = ReasonPurge, true
	return job
}

// inPlace returns a job that rewrites sstable from of run i, and some after it that are wanted.
func inPlace(f Family, layout Layout, i, from int, wanted func(*shape.SSTable) bool) *Job {
	run := f.Runs[i]
	to, size := from+1, run.SSTables[from].Bytes
	for !f.ShortOfRoom && to < len(run.SSTables) && size/maxInPlaceSSTables < layout.SSTableBytes && wanted(run.SSTables[to]) {
		size += run.SSTables[to].Bytes
		to++
	}
	return &Job{Merges: [][]shape.Run{{{SSTables: run.SSTables[from:to]}}}, Into: run, Older: f.Runs[:i], Newer: f.Runs[i+1:]}
}
