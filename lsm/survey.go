package lsm

import (
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/jobs"
	"github.com/tidemark/tidemark/internal/shape"
	"github.com/tidemark/tidemark/internal/views"
	"github.com/tidemark/tidemark/sstable"
)

// Sizes do not show how much of an sstable newer writes have deleted. So a while after a delete, flush or job,
// a survey looks up some of the family's entries, chosen evenly by bytes. If enough of them are garbage,
// purges rewrite the sstables that hold it.
const (
	surveyDelay = time.Second
	// Purging starts when a quarter of the family is garbage, and goes on until under an eighth is.
	startPurgingShare = 1.0 / 4
	keepPurgingShare  = 1.0 / 8
	// A value that a new one of like size replaced counts half. The policy's merges will mostly get to it.
	replacedWeight = 0.5

	bytesPerSample                      = 2 << 10
	minSamples                          = 8
	samplesPerFamily, samplesPerSSTable = 64, 16
)

// noteDelete is called at the first delete since the last survey.
func (f *Family) noteDelete() {
	f.askForSurvey()
	f.db.flusher.noteDelete()
}

// askForSurvey also gives the family a turn, which sets its timer.
func (f *Family) askForSurvey() {
	if f.opts.Ordered == nil {
		dueAt := time.Now().Add(surveyDelay)
		f.compactor.surveyAt.CompareAndSwap(nil, &dueAt)
	}
	f.db.scheduler.wake(f)
}

// pickPurge surveys the family if that is due. It returns a job, or else when to ask again.
func (c *compactor) pickPurge(m views.Moment, described jobs.Family) (*jobs.Job, time.Duration) {
	threshold := keepPurgingShare
	if !c.purging {
		dueAt := c.surveyAt.Load()
		if dueAt == nil {
			return nil, 0
		}
		if wait := time.Until(*dueAt); wait > 0 {
			return nil, wait
		}
		// A delete from now on asks for another survey, so this one must see all before it.
		c.surveyAt.Store(nil)
		missed := c.family.target.WatchForDeletes()
		if missed { // Some may have come after the flusher last looked.
			c.family.db.flusher.noteDelete()
		}
		threshold = startPurgingShare
	}
	now, err := c.family.now()
	if err != nil {
		return nil, 0
	}
	defer now.Release()
	if now.Runs != m.Runs { // A flush or a repack came between, and has woken the family again.
		c.surveyAt.Store(new(time.Time))
		return nil, 0
	}
	job, err := surveyGarbage(now, described, c.family.picker.Layout(), threshold)
	c.purging = job != nil
	if err == nil || errors.Is(err, ErrClosed) {
		return job, 0
	}
	c.family.db.dir.Report("surveying garbage", err)
	if errors.Is(err, ErrCorrupt) {
		return nil, 0 // It would only fail again.
	}
	c.surveyAt.Store(new(time.Time))
	return nil, c.garbageRetry.next(0)
}

// surveyGarbage returns a purge if that share of the family is garbage, and else nil.
func surveyGarbage(m views.Moment, family jobs.Family, layout jobs.Layout, threshold float64) (*jobs.Job, error) {
	all := shape.SSTables(family.Runs)
	hasDeletes := slices.ContainsFunc(all, func(t *shape.SSTable) bool { return t.Deletes > 0 || t.DeletedRanges > 0 })
	if m.Runs.ReadAmplification() <= 1 && m.Active.Bytes()+m.Frozen.Bytes() == 0 && !hasDeletes {
		return nil, nil // Nothing lies over anything else.
	}
	g := garbageSampler{moment: m}
	share, suspects := g.sampleFamily(shape.Bytes(all))
	if share < threshold {
		return nil, g.err
	}
	var job *jobs.Job
	for _, at := range suspects { // Oldest first: deletes are garbage only once what they hide is gone.
		worthPurging := func(t *shape.SSTable) bool { return g.sampleSSTable(at.run, t) >= keepPurgingShare }
		if worthPurging(family.Runs[at.run].SSTables[at.sstable]) {
			job = jobs.Purge(family, layout, at.run, at.sstable, worthPurging)
			break
		}
	}
	if g.err != nil {
		return nil, g.err
	}
	return job, nil
}

// garbageSampler estimates shares of garbage. After an error it finds none.
type garbageSampler struct {
	moment views.Moment
	it     sstable.Iter
	parts  [][]byte
	err    error
}

// suspect locates an sstable in which a sample found garbage.
type suspect struct{ run, sstable int }

// sampleFamily returns the share of garbage, and the sstables in which it found some.
func (g *garbageSampler) sampleFamily(totalBytes int64) (share float64, suspects []suspect) {
	samples := sampleCount(totalBytes, samplesPerFamily)
	stride := totalBytes/samples + 1
	offset := rand.Int64N(stride)
	for i, run := range g.moment.Runs.Runs {
		for j, t := range run.SSTables {
			found := 0.0
			for ; offset < t.Bytes; offset += stride {
				found += g.sample(i, t, offset)
			}
			offset -= t.Bytes
			if found > 0 {
				share += found / float64(samples)
				suspects = append(suspects, suspect{i, j})
			}
		}
	}
	return share, suspects
}

func (g *garbageSampler) sampleSSTable(run int, t *shape.SSTable) (share float64) {
	samples := sampleCount(t.Bytes, samplesPerSSTable)
	stride := t.Bytes/samples + 1
	for offset := rand.Int64N(stride); offset < t.Bytes; offset += stride {
		share += g.sample(run, t, offset) / float64(samples)
	}
	return share
}

func sampleCount(bytes, most int64) int64 { return min(max(bytes/bytesPerSample, minSamples), most) }

// sample returns how much the entry at offset counts as garbage, from 0 to 1.
func (g *garbageSampler) sample(run int, t *shape.SSTable, offset int64) (weight float64) {
	if g.err == nil {
		runs := g.moment.Runs.Runs
		weight, g.err = g.weigh(neighbours{g.moment, runs[:run], runs[run+1:]}, t, offset)
	}
	return weight
}

func (g *garbageSampler) weigh(n neighbours, t *shape.SSTable, offset int64) (float64, error) {
	r, err := g.moment.Runs.Reader(t)
	if err != nil {
		return 0, err
	}
	g.it.Uncached = true
	g.it.Reset(r)
	defer g.it.Reset(nil)
	found := g.it.SeekOffset(offset)
	if err := g.it.Err(); err != nil {
		return 0, err
	}
	if !found {
		return weighRange(n, t, r)
	}
	g.parts, _ = g.it.Parts(g.parts[:0])
	if len(g.parts) == 0 { // A delete is garbage once it has nothing to hide.
		if held, err := n.olderHolds(g.it.Key()); held || err != nil {
			return 0, err
		}
		return 1, nil
	}
	hidden, newerBytes, err := n.newerHides(g.it.Key())
	switch {
	case err != nil || !hidden:
		return 0, err
	case 2*newerBytes > len(g.parts[0]):
		return replacedWeight, nil
	}
	return 1, nil
}

// weighRange weighs a sample that fell after the entries, where deleted ranges lie beside the index and filter.
func weighRange(n neighbours, t *shape.SSTable, r *sstable.Reader) (float64, error) {
	ranges := int64(t.DeletedRanges)
	if ranges == 0 {
		return 0, nil
	}
	var chosen base.Span
	skip := rand.Int64N(ranges)
	for lower, upper := range r.DeletedRanges(nil) {
		if skip == 0 {
			chosen = base.Span{Lower: lower, Upper: upper}
			break
		}
		skip--
	}
	if held, err := n.olderHoldsIn(chosen); held || err != nil {
		return 0, err
	}
	return float64(ranges) / float64(ranges+t.Entries), nil
}
