package lsm

import (
	"cmp"
	"runtime"
	"slices"
	"sync"
	"time"
)

// scheduler gives each family whose shape has changed a turn on a worker, in order. A turn is at
// most one job, so a busy family starves no other. Workers exist only while there is work.
type scheduler struct {
	mu      sync.Mutex
	db      *DB // nil until Open is done.
	queue   []*Family
	workers int

	graceEnds time.Time // Set by start, and only if Open found the disk full.
}

// turnState is where a family stands with the scheduler.
type turnState struct {
	phase phase
	timer *time.Timer
}

type phase int8

const (
	idle phase = iota
	queued
	running
	runningAndDue
)

func maxWorkers() int { return min(max(runtime.GOMAXPROCS(0)/2, 2), 8) }

func (s *scheduler) start(db *DB) {
	s.mu.Lock()
	s.db = db
	if !db.dir.Reserve.Ample() {
		s.graceEnds = time.Now().Add(fullDiskGrace)
	}
	s.mu.Unlock()
	families := db.families.all()
	slices.SortFunc(families, func(a, b *Family) int { return cmp.Compare(a.target.ID, b.target.ID) })
	for _, f := range families {
		f.askForSurvey() // The last process may have closed with a survey still due.
	}
}

// wake gives the family a turn.
func (s *scheduler) wake(f *Family) {
	s.mu.Lock()
	defer s.mu.Unlock()
	turn := &f.compactor.turn
	switch {
	case s.db == nil:
	case turn.phase == running:
		turn.phase = runningAndDue
	case turn.phase == idle:
		turn.phase = queued
		s.queue = append(s.queue, f)
		if s.workers < maxWorkers() && s.db.life.Go(s.work) {
			s.workers++
		}
	}
}

// wakeAfter replaces the family's timer. With 0 it only stops it.
func (s *scheduler) wakeAfter(f *Family, delay time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	turn := &f.compactor.turn
	if turn.timer != nil {
		turn.timer.Stop()
		turn.timer = nil
	}
	if delay > 0 && f.life.Err() == nil {
		turn.timer = time.AfterFunc(delay, func() { s.wake(f) })
	}
}

func (s *scheduler) work() {
	for f := s.next(nil); f != nil; f = s.next(f) {
		// Whoever else holds the lock wakes the family when done.
		if s.db.checkWritable() == nil && f.compactor.lock.TryAcquire() {
			later := f.compactor.takeTurn()
			s.wakeAfter(f, later)
			f.compactor.lock.Release()
		}
	}
}

// next ends one family's turn and starts another's, or else retires the worker.
func (s *scheduler) next(finished *Family) *Family {
	s.mu.Lock()
	defer s.mu.Unlock()
	if finished != nil {
		if turn := &finished.compactor.turn; turn.phase == runningAndDue {
			turn.phase = queued
			s.queue = append(s.queue, finished)
		} else {
			turn.phase = idle
		}
	}
	if len(s.queue) == 0 {
		s.queue = nil
		s.workers--
		return nil
	}
	f := s.queue[0]
	s.queue = s.queue[1:]
	f.compactor.turn.phase = running
	return f
}

// pending returns how many families have a turn or wait for one.
func (s *scheduler) pending() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.queue) + s.workers
}
