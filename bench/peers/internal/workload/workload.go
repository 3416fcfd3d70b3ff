// Package workload defines each workload: what it does, which engines take part, which figures it reports, and
// their targets.
package workload

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tidemark/tidemark/bench/peers/internal/engine"
)

// Workload is one load of one store and the measurements taken on it.
type Workload struct {
	Name, Title string
	Describe    func(size int) string
	Engines     []string
	// To save time, the engines that decide no target run Once, and those that are far behind are also Brief: their
	// loads have a short cap.
	Once, Brief []string

	FullSize   int     // the size that the targets were set for; 0 if the workload runs for a time
	ShortSize  int     // if not 0, a smaller size that saves time
	PeerShare  float64 // if not 0, the share of the size that the peers load, to save time
	IsHeadline bool    // it runs before the others
	IsGrowth   bool    // it is too long to repeat
	Rows       []Row

	memory memory
	stores int // that are open at once, each with that memory; 0 means 1
	run    func(*trial) error
}

// UsualSize is the size that the workload has unless it is asked for in full.
func (w Workload) UsualSize() int { return cmp.Or(w.ShortSize, w.FullSize) }

type memory struct{ memtableBytes, cacheBytes int64 }

// Job is one run of a workload on an engine.
type Job struct {
	Workload, Engine string
	Round, Size      int
	Part             int           // if not 0, how much of the size to load
	Cap              time.Duration // the longest that a load may take
	Phase            time.Duration // the length of a phase that runs for a time
}

// Figure names a measurement. Values are in bytes, seconds and items.
type Figure string

// Outcome is what a job measured.
type Outcome struct {
	Loaded  int  // the part of the job's size that was stored
	Capped  bool // the load was cut short
	Figures map[Figure]float64
}

// Find returns the workload of a name.
func Find(name string) (Workload, error) {
	i := slices.IndexFunc(All, func(w Workload) bool { return w.Name == name })
	if i < 0 {
		return Workload{}, fmt.Errorf("unknown workload %q", name)
	}
	return All[i], nil
}

// Run does the job in an empty directory. It must be all that the process does, whose usage it reports.
func (j Job) Run(dir string) (Outcome, error) {
	w, err := Find(j.Workload)
	if err != nil {
		return Outcome{}, err
	}
	t := &trial{
		Job:     j,
		Outcome: Outcome{Figures: map[Figure]float64{}},
		config:  engine.Config{Engine: j.Engine, Dir: dir, MemtableBytes: w.memory.memtableBytes, CacheBytes: w.memory.cacheBytes},
	}
	if err := w.run(t); err != nil {
		return Outcome{}, err
	}
	t.Figures[PeakMemory] = float64(t.usage().PeakBytes)
	return t.Outcome, t.usageErr
}
