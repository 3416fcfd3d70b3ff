package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"time"

	"github.com/tidemark/tidemark/bench/peers/internal/measure"
	"github.com/tidemark/tidemark/bench/peers/internal/report"
	"github.com/tidemark/tidemark/bench/peers/internal/results"
	"github.com/tidemark/tidemark/bench/peers/internal/workload"
)

// sitting is one call of the command.
type sitting struct {
	options
	progress *log.Logger
	start    time.Time
	done     []results.Result // also those of other sizes, which stay in the file
}

func newSitting(opts options, progress *log.Logger) (s *sitting, err error) {
	s = &sitting{options: opts, progress: progress, start: time.Now().UTC()}
	if s.results != "" {
		s.done, err = results.Load(s.results)
	}
	return s, err
}

func (s *sitting) save() error {
	if s.results == "" {
		return nil
	}
	return results.Save(s.results, s.done)
}

// report holds every result that fits the sizes and times of this call, chosen or not.
func (s *sitting) report() report.Report {
	plan := s.plan()
	fitting := slices.DeleteFunc(slices.Clone(s.done), func(r results.Result) bool { return !slices.Contains(plan, r.Job) })
	return report.Summarize(fitting)
}

func (s *sitting) pending() []workload.Job {
	return slices.DeleteFunc(s.plan(), func(job workload.Job) bool {
		isDone := slices.ContainsFunc(s.done, func(r results.Result) bool { return r.Job == job && !r.Failed })
		return !s.chooses(job) || isDone && !s.redo
	})
}

var errRunsFailed = errors.New("runs failed")

// runPending runs the chosen jobs that have no result. One that fails does not stop the others.
func (s *sitting) runPending(ctx context.Context) (err error) {
	scratch, err := os.MkdirTemp(s.dir, "tidemark-peers-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	jobs := s.pending()
	w, err := newWorkers(ctx, s.options, scratch)
	if err != nil {
		return err
	}
	for _, name := range taggedEngines {
		isOnIt := func(job workload.Job) bool { return job.Engine == name }
		if !slices.ContainsFunc(jobs, isOnIt) {
			continue
		}
		switch err := w.buildDriver(ctx, name); {
		case errors.Is(err, errNoRocksDB):
			s.progress.Printf("Going on without RocksDB; name its directory with -rocksdb. %v", err)
			jobs = slices.DeleteFunc(jobs, isOnIt)
		case err != nil:
			return fmt.Errorf("building the driver of %s: %w", name, err)
		}
	}
	s.done = slices.DeleteFunc(s.done, func(r results.Result) bool { return slices.Contains(jobs, r.Job) })
	if err := s.save(); err != nil {
		return err
	}
	return s.runEach(ctx, w, jobs)
}

func (s *sitting) runEach(ctx context.Context, w *workers, jobs []workload.Job) error {
	if s.within > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, s.start.Add(s.within))
		defer cancel()
	}
	failures, stuck := 0, map[string]bool{}
	for i, job := range jobs {
		pairing := job.Workload + " on " + job.Engine
		name := fmt.Sprintf("[%d/%d] round %d, %s", i+1, len(jobs), job.Round, pairing)
		if stuck[pairing] {
			s.progress.Printf("%s is left out, as an earlier round did not end", name)
			continue
		}
		result, err := w.run(ctx, job)
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			s.progress.Printf("The time is up, with %d of %d runs left. With -results, the same call resumes.", len(jobs)-i, len(jobs))
			break
		}
		if ctx.Err() != nil {
			return fmt.Errorf("interrupted at %s", name)
		}
		if err != nil {
			s.progress.Printf("%s failed: %v", name, err)
			result = results.Result{Job: job, Failed: true}
			stuck[pairing] = errors.Is(err, errStuck)
			failures++
		} else {
			s.progress.Printf("%s: %.1f s (%v in all)", name, result.Took.Seconds(), time.Since(s.start).Round(time.Second))
		}
		result.Machine, result.Sitting = measure.Machine(), s.start
		s.done = append(s.done, result)
		if err := s.save(); err != nil {
			return err
		}
	}
	if failures > 0 {
		return fmt.Errorf("%d of %d %w", failures, len(jobs), errRunsFailed)
	}
	return nil
}
