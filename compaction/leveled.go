package compaction

import (
	"math"
	"sort"

	"github.com/tidemark/tidemark/internal/base"
)

const (
	// Level 0 waits until it rewrites at most maxRewriteRatio times its own size, or only a little.
	maxRewriteRatio   = 4
	cheapRewriteBytes = 32 << 10
)

// Leveled keeps the runs that flushes make at level 0, and one run at each level below.
// Each level may be ten times the size of the one above. Zero or negative fields mean the defaults.
type Leveled struct {
	// L0Runs is how many runs at level 0 start a merge. The default is 4.
	// Writers slow down at three times as many, and wait at six times.
	L0Runs int
	// L1Bytes is the size of level 1. The default is twice the database's MemtableBytes.
	L1Bytes int64
	// TableBytes is the size at which an sstable is cut. The default is a quarter of MemtableBytes.
	TableBytes int64
	// Eras keeps data of different ages apart, so that it expires by deleting whole files. The newest
	// runs are sealed as an era when they reach a sixth of the family, and each era becomes one run.
	// A read may then look at about eight runs.
	Eras bool
}

// LeveledRun describes one run to [Leveled.Pick].
type LeveledRun struct {
	Level int
	// Era is 0 for the newest runs, which are not yet sealed.
	Era      uint64
	SSTables []SSTable // in key order
}

// SSTable describes one sstable, whose keys are in [Lower, Upper). A nil Upper is unbounded.
type SSTable struct {
	Lower, Upper []byte
	Bytes        int64
}

// Step is what [Leveled.Pick] asks for.
type Step struct {
	// Inputs are parts of runs that are neighbours, oldest first.
	Inputs []Input
	// Level is where the merged inputs go: into the first input's run if that is at this level or is
	// taken whole, and else into a new run under it.
	Level int
	// Era, if it is not 0, says to merge nothing, and to give the inputs' runs that era.
	Era uint64
}

// Input is the sstables [From, To) of the run with that index.
type Input struct{ Run, From, To int }

// Name returns "leveled".
func (Leveled) Name() string { return "leveled" }

func (Leveled) sealed() {}

// Pick returns the next step for a family whose runs are given oldest first, or false if none is due.
// Its defaults are those of a database with the default MemtableBytes.
func (l Leveled) Pick(runs []LeveledRun) (Step, bool) {
	l.L0Runs, l.L1Bytes, l.TableBytes = base.LeveledDefaults(l.L0Runs, l.L1Bytes, l.TableBytes, base.DefaultMemtableBytes)
	open := len(runs)
	for open > 0 && runs[open-1].Era == 0 {
		open--
	}
	eras := sealedEras(runs[:open])
	for _, e := range eras {
		if runs[e.to-1].Level == 0 { // It holds up writers, and so comes first.
			return l.consolidate(runs, e), true
		}
	}
	if l.Eras {
		return l.pickInEras(runs, open, eras)
	}
	return l.pickLevel(runs, open)
}

// pickLevel takes the level that is furthest over its size, among the runs from open on.
func (l Leveled) pickLevel(runs []LeveledRun, open int) (Step, bool) {
	first := firstAtLevel0(runs, open, len(runs))
	at, highest := -1, 1.0
	for i := open; i < first; i++ {
		if score := float64(bytesOf(runs[i:i+1])) / base.LevelBytes(l.L1Bytes, runs[i].Level); score >= highest {
			at, highest = i, score
		}
	}
	if float64(len(runs)-first)/float64(l.L0Runs) >= highest {
		if step, due := l.pickLevel0(runs, open, first); due {
			return step, true
		}
	}
	if at < 0 {
		return Step{}, false
	}
	below := -1
	if at > open && runs[at-1].Level == runs[at].Level+1 {
		below = at - 1
	}
	return l.push(runs, []Input{cheapestToPush(runs, at, below)}, below, runs[at].Level+1), true
}

// pickLevel0 merges the runs from first on into level 1. While they are small beside what that would
// rewrite, it merges them with each other, so that the work follows the bytes that were written.
func (l Leveled) pickLevel0(runs []LeveledRun, open, first int) (Step, bool) {
	below := -1
	if first > open && runs[first-1].Level == 1 {
		below = first - 1
	}
	step := l.push(runs, whole(runs, first, len(runs)), below, 1)
	if below < 0 {
		return step, true
	}
	rewritten := sizeOf(runs[below].SSTables[step.Inputs[0].From:step.Inputs[0].To])
	if rewritten <= max(maxRewriteRatio*bytesOf(runs[first:]), cheapRewriteBytes) {
		return step, true
	}
	from, size := len(runs)-1, bytesOf(runs[len(runs)-1:])
	for from > first && (bytesOf(runs[from-1:from]) <= 2*size || from-first+1 >= 2*l.L0Runs) {
		from--
		size += bytesOf(runs[from : from+1])
	}
	return Step{Inputs: whole(runs, from, len(runs))}, from < len(runs)-1
}

// push returns the step that merges upper into what lies under it in the run below, or -1 for none. Small
// neighbours go along, or else small flushes of ascending keys would each stay an sstable.
func (l Leveled) push(runs []LeveledRun, upper []Input, below, level int) Step {
	if below < 0 {
		return Step{Inputs: upper, Level: level}
	}
	var span base.Span
	for i, in := range upper {
		sstables := runs[in.Run].SSTables
		bounds := base.Span{Lower: sstables[in.From].Lower, Upper: sstables[in.To-1].Upper}
		if i == 0 {
			span = bounds
		}
		span = span.Union(bounds)
	}
	sstables := runs[below].SSTables
	from, to := within(sstables, span)
	if from > 0 && sstables[from-1].Bytes < l.TableBytes/base.SmallSSTableShare {
		from--
	}
	if to < len(sstables) && sstables[to].Bytes < l.TableBytes/base.SmallSSTableShare {
		to++
	}
	return Step{Inputs: append([]Input{{below, from, to}}, upper...), Level: level}
}

// cheapestToPush returns the sstable of a run that rewrites the least of the run below for its size.
func cheapestToPush(runs []LeveledRun, at, below int) Input {
	cheapest, lowest := 0, math.Inf(1)
	for i := 0; below >= 0 && i < len(runs[at].SSTables); i++ {
		t := runs[at].SSTables[i]
		from, to := within(runs[below].SSTables, t.bounds())
		if cost := float64(sizeOf(runs[below].SSTables[from:to])) / float64(t.Bytes); cost < lowest {
			cheapest, lowest = i, cost
		}
	}
	return Input{at, cheapest, cheapest + 1}
}

// firstAtLevel0 returns where the runs at level 0 begin, among those in [from, to).
func firstAtLevel0(runs []LeveledRun, from, to int) int {
	for to > from && runs[to-1].Level == 0 {
		to--
	}
	return to
}

func whole(runs []LeveledRun, from, to int) (inputs []Input) {
	for i := from; i < to; i++ {
		inputs = append(inputs, Input{i, 0, len(runs[i].SSTables)})
	}
	return inputs
}

func (t SSTable) bounds() base.Span { return base.Span{Lower: t.Lower, Upper: t.Upper} }

// within returns the range of indexes of the sstables that overlap span.
func within(sstables []SSTable, span base.Span) (from, to int) {
	from = sort.Search(len(sstables), func(i int) bool { return !sstables[i].bounds().Above(span.Lower) })
	return from, from + sort.Search(len(sstables)-from, func(i int) bool { return span.Above(sstables[from+i].Lower) })
}

func sizeOf(sstables []SSTable) (bytes int64) {
	for _, t := range sstables {
		bytes += t.Bytes
	}
	return bytes
}

func bytesOf(runs []LeveledRun) (bytes int64) {
	for _, run := range runs {
		bytes += sizeOf(run.SSTables)
	}
	return bytes
}
