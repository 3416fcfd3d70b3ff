package main

import (
	"slices"
	"time"

	"github.com/tidemark/tidemark/bench/peers/internal/engine"
	"github.com/tidemark/tidemark/bench/peers/internal/workload"
)

const (
	// briefCap is for the engines that a workload lists as brief.
	briefCap = 6 * time.Second
	// leastSize gives each workload a few batches.
	leastSize = 3000
)

// A stage is a part of the plan. They come in this order, so that a comparison that is cut short lacks only what
// matters least.
type stage int

const (
	firstHeadlines stage = iota
	firstOthers
	repeatedHeadlines
	repeatedOthers
	growth // No peer takes part, so a later call can add it.
	stages
)

func stageOf(w workload.Workload, round int) stage {
	switch {
	case w.IsGrowth:
		return growth
	case w.IsHeadline && round == 1:
		return firstHeadlines
	case w.IsHeadline:
		return repeatedHeadlines
	case round == 1:
		return firstOthers
	}
	return repeatedOthers
}

// plan lists the jobs of every workload and engine, chosen or not. The engines take turns, and in each round
// another goes first, so that a slow spell of the machine falls on all alike.
func (o options) plan() []workload.Job {
	var byStage [stages][]workload.Job
	for round := 1; round <= o.rounds; round++ {
		for _, w := range workload.All {
			engines, s := o.enginesOf(w, round), stageOf(w, round)
			for turn := range engines {
				byStage[s] = append(byStage[s], o.job(w, engines[(turn+round-1)%len(engines)], round))
			}
		}
	}
	return slices.Concat(byStage[:]...)
}

func (o options) enginesOf(w workload.Workload, round int) []string {
	if o.full || round == 1 {
		return w.Engines
	}
	return slices.DeleteFunc(slices.Clone(w.Engines), func(name string) bool {
		return w.IsGrowth || slices.Contains(w.Once, name)
	})
}

func (o options) job(w workload.Workload, engineName string, round int) workload.Job {
	job := workload.Job{Workload: w.Name, Engine: engineName, Round: round, Size: w.FullSize, Cap: o.timeCap, Phase: o.phase}
	if !o.full {
		job.Size = w.UsualSize()
		if slices.Contains(w.Brief, engineName) {
			job.Cap = min(job.Cap, briefCap)
		}
	}
	if job.Size > 0 {
		job.Size = max(int(float64(job.Size)*o.scale), leastSize)
	}
	if !o.full && engineName != engine.Tidemark {
		job.Part = int(float64(job.Size) * w.PeerShare)
	}
	return job
}
