package jobs

import (
	"bytes"
	"slices"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/shape"
)

// Reason says why a job was picked.
type Reason string

// The reasons for a job.
const (
	ReasonLevel  Reason = "level"  // A level is due.
	ReasonQuick  Reason = "quick"  // Finished runs join the Base.
	ReasonSeal   Reason = "seal"   // Runs become an era.
	ReasonDrop   Reason = "drop"   // Sstables hold nothing that can be read.
	ReasonSweep  Reason = "sweep"  // Sstables are largely below the tide mark.
	ReasonPurge  Reason = "purge"  // Sstables are largely hidden by newer writes.
	ReasonManual Reason = "manual" // The user asked.
)

// Job takes sstables out of runs that are neighbours in age, and puts its output in their place.
type Job struct {
	Reason Reason
	// FromLevel is the level that was due, for ReasonLevel and ReasonQuick.
	FromLevel int

	// Merges are rewritten, each on its own. One is parts of runs, oldest first.
	Merges [][]shape.Run
	// Links join the output as they are.
	Links []*shape.SSTable
	// Drops are deleted unread.
	Drops []*shape.SSTable
	// Seals take the era of Into, and are otherwise left as they are.
	Seals []shape.Run
	// Purges asks the merges to leave out the keys that Newer or a memtable hides, and the deletes that hide
	// nothing in Older. It takes a look-up for each key.
	Purges bool

	// Into is the ID, level, era and label of the run that takes the output. ID 0 makes a new one.
	Into shape.Run
	// Older is the runs that are older than the inputs. Newer is the rest, for a job that rewrites in place.
	Older, Newer []shape.Run
}

// Rewritten returns the sstables that the job reads.
func (j *Job) Rewritten() []*shape.SSTable { return shape.SSTables(slices.Concat(j.Merges...)) }

// Bottommost reports whether no older sstable can hold a key that the job rewrites.
func (j *Job) Bottommost() bool {
	return !slices.ContainsFunc(j.Rewritten(), func(t *shape.SSTable) bool { return shape.Overlaps(j.Older, t.Bounds) })
}

// Apply returns runs as they are after the job, whose merges wrote outputs. It goes by IDs, since an
// sstable may have moved to another file meanwhile.
func (j *Job) Apply(runs []shape.Run, outputs []*shape.SSTable) []shape.Run {
	runs = slices.Clone(runs)
	for _, sealed := range j.Seals {
		runs[slices.IndexFunc(runs, func(run shape.Run) bool { return run.ID == sealed.ID })].Era = j.Into.Era
	}
	taken, linked := map[uint64]bool{}, map[uint64]bool{}
	for _, t := range slices.Concat(j.Rewritten(), j.Links, j.Drops) {
		taken[t.ID] = true
	}
	for _, t := range j.Links {
		linked[t.ID] = true
	}
	isTaken := func(t *shape.SSTable) bool { return taken[t.ID] }
	into, oldest := j.Into, -1
	into.SSTables = slices.Clone(outputs)
	for i, run := range runs {
		if !slices.ContainsFunc(run.SSTables, isTaken) {
			continue
		}
		if oldest < 0 {
			oldest = i
		}
		for _, t := range run.SSTables {
			if linked[t.ID] {
				into.SSTables = append(into.SSTables, t)
			}
		}
		runs[i].SSTables = slices.DeleteFunc(slices.Clone(run.SSTables), isTaken)
	}
	if at := slices.IndexFunc(runs, func(run shape.Run) bool { return run.ID == into.ID }); at >= 0 {
		into.SSTables = append(into.SSTables, runs[at].SSTables...)
		runs[at] = into
	} else if oldest >= 0 {
		into.ID = shape.NextID(runs)
		runs = slices.Insert(runs, oldest, into)
	}
	shape.Sort(into.SSTables)
	return slices.DeleteFunc(runs, func(run shape.Run) bool { return len(run.SSTables) == 0 })
}

// input is an sstable, and the index of its run among a job's inputs.
type input struct {
	*shape.SSTable
	run int
}

// cluster is sstables that overlap each other, directly or through others, and no sstable outside.
type cluster struct {
	inputs []input
	bounds base.Span
}

// clusters groups the sstables of runs, in key order.
func clusters(runs []shape.Run) (found []cluster) {
	var inputs []input
	for i, run := range runs {
		for _, t := range run.SSTables {
			inputs = append(inputs, input{t, i})
		}
	}
	slices.SortFunc(inputs, func(a, b input) int { return bytes.Compare(a.Bounds.Lower, b.Bounds.Lower) })
	for _, in := range inputs {
		if len(found) == 0 || found[len(found)-1].bounds.Above(in.Bounds.Lower) {
			found = append(found, cluster{bounds: in.Bounds})
		}
		last := &found[len(found)-1]
		last.inputs = append(last.inputs, in)
		last.bounds = last.bounds.Union(in.Bounds)
	}
	return found
}

// addMerge adds a merge of inputs, which are in key order.
func (j *Job) addMerge(inputs []input) {
	var runs []shape.Run
	for _, in := range slices.SortedStableFunc(slices.Values(inputs), func(a, b input) int { return a.run - b.run }) {
		if id := uint64(in.run + 1); len(runs) == 0 || runs[len(runs)-1].ID != id {
			runs = append(runs, shape.Run{ID: id})
		}
		runs[len(runs)-1].SSTables = append(runs[len(runs)-1].SSTables, in.SSTable)
	}
	j.Merges = append(j.Merges, runs)
}

// plan shares the sstables of runs between merges and links. An sstable that overlaps no other is linked,
// unless it is small beside small neighbours, must be rewritten, or holds deletes that could now go.
func (j *Job) plan(runs []shape.Run, layout Layout, mustRewrite func(input) bool) {
	linkable := func(inputs []input) bool {
		only := inputs[0]
		return len(inputs) == 1 && !mustRewrite(only) &&
			(only.Deletes == 0 && only.DeletedRanges == 0 || shape.Overlaps(j.Older, only.Bounds))
	}
	add := func(inputs []input) {
		switch {
		case len(inputs) == 0:
		case linkable(inputs):
			j.Links = append(j.Links, inputs[0].SSTable)
		default:
			j.addMerge(inputs)
		}
	}
	var pending []input
	for _, c := range clusters(runs) {
		if c.inputs[0].Bytes < layout.linkBytes() || !linkable(c.inputs) {
			pending = append(pending, c.inputs...)
			continue
		}
		add(pending)
		add(c.inputs)
		pending = nil
	}
	add(pending)
}

// mergeToBottom returns the job that rewrites the pending sstables, and all that overlap them, into the
// oldest run, at level or deeper. It returns nil if none is pending.
func mergeToBottom(runs []shape.Run, pending func(*shape.SSTable) bool, level int) *Job {
	var inputs []input
	for _, c := range clusters(runs) {
		if slices.ContainsFunc(c.inputs, func(in input) bool { return pending(in.SSTable) }) {
			inputs = append(inputs, c.inputs...)
		}
	}
	if len(inputs) == 0 {
		return nil
	}
	job := &Job{Reason: ReasonManual, Into: shape.Run{ID: runs[0].ID, Level: max(level, runs[0].Level)}}
	job.addMerge(inputs)
	return job
}
