package lsm

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/tidemark/tidemark/internal/jobs"
	"github.com/tidemark/tidemark/internal/lifetime"
	"github.com/tidemark/tidemark/internal/manifest"
	"github.com/tidemark/tidemark/internal/shape"
)

const (
	// repackDelay gives the other sstables of a partly dead file time to be compacted away too.
	repackDelay = time.Second
	// A file is small below this share of the memtables' budget.
	smallFileShare = 64

	minReserveBytes = 32 << 10
	minEditBytes    = 4 << 10
	// The spare part of the reserve is for sweeping or repacking one file, but at most this share of the sstables that can expire.
	sweepRoomShare = 16
	// A family with this many sealed runs expires by dropping sstables, and needs no sweep.
	minSealedRuns = 4
)

// packer keeps the files in proportion to the sstables in them. It moves the survivors out of files that
// are largely dead, gathers small files into one, and sizes the reserve. Sstables are copied as they are,
// and keep their IDs, so it runs beside any family's jobs.
type packer struct {
	db *DB

	lock  lifetime.Lock // Held for a pass. It guards retry.
	retry backoff

	mu              sync.Mutex
	running, wanted bool // Its goroutine exists only while there is work.
	delayed         bool // The timer has run out since the last pass.
	timer           *time.Timer
	wakes           int64
}

// wake asks for a pass.
func (p *packer) wake() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wakes++
	p.wanted = true
	if !p.running {
		p.running = p.db.life.Go(p.run)
	}
}

// wakeAfter asks for a pass that moves survivors too, unless one has been asked for.
func (p *packer) wakeAfter(delay time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer != nil {
		return
	}
	p.timer = time.AfterFunc(delay, func() {
		p.mu.Lock()
		p.timer, p.delayed = nil, true
		p.mu.Unlock()
		p.wake()
	})
}

// close stops the timer. The background work must have ended.
func (p *packer) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer != nil {
		p.timer.Stop()
	}
}

// status reports whether it has work, and how often it was woken.
func (p *packer) status() (busy bool, wakes int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.running, p.wakes
}

func (p *packer) run() {
	for {
		p.mu.Lock()
		wanted, delayed := p.wanted, p.delayed
		p.running, p.wanted, p.delayed = wanted, false, false
		p.mu.Unlock()
		if !wanted {
			return
		}
		if err := p.pass(p.db.life.Context(), delayed); err != nil && !errors.Is(err, ErrClosed) {
			p.db.dir.Report("repacking files", err)
		}
	}
}

// pass does what is due. Without moveSurvivors, it only sets the timer for those.
func (p *packer) pass(ctx context.Context, moveSurvivors bool) error {
	if err := p.lock.Acquire(ctx); err != nil {
		return err
	}
	defer p.lock.Release()
	if p.db.checkWritable() != nil {
		return nil
	}
	scale := p.db.opts.scaleBytes()
	maxBytes := scale
	if p.retry.delay > 0 {
		maxBytes = 0 // The disk may be full, so take one file at a time.
	}
	choose := func(all []*shape.SSTable) []*shape.SSTable {
		survivors := jobs.Survivors(all, maxBytes)
		if len(survivors) > 0 && moveSurvivors {
			return survivors
		}
		if len(survivors) > 0 {
			p.wakeAfter(repackDelay)
		}
		return jobs.Scattered(all, scale/smallFileShare, scale)
	}
	families := p.db.catalog.Families()
	byFamily := sstablesByFamily(families)
	p.keepReserve(families, byFamily)
	if wait := p.retry.left(); wait > 0 && !moveSurvivors {
		p.wakeAfter(wait)
		return nil
	}
	// Most passes find nothing to move, and find that out without holding up a flush.
	if len(choose(slices.Concat(byFamily...))) == 0 {
		return nil
	}
	for {
		began := time.Now()
		moved, err := p.repack(ctx, choose)
		if err != nil {
			p.wakeAfter(p.retry.next(time.Since(began)))
			return err
		}
		if !moved {
			return nil
		}
		p.retry = backoff{}
	}
}

// keepReserve keeps the reserve in step with the manifest, and with the room that expiry may need.
func (p *packer) keepReserve(families []manifest.Family, byFamily [][]*shape.SSTable) {
	var largest, total int64
	for i, family := range families {
		diesWhole := family.Policy == manifest.OrderedPolicy ||
			len(family.Runs) >= minSealedRuns && family.Runs[minSealedRuns-1].Era != 0
		for _, t := range byFamily[i] {
			if len(t.Stamps) > 0 {
				total += t.Bytes
			}
			if !diesWhole && t.Stamps.Newest() > t.Stamps.Oldest() {
				largest = max(largest, t.FileBytes)
			}
		}
	}
	if total > 0 {
		largest = max(largest, jobs.RoomToRepack(byFamily))
	}
	p.db.dir.Reserve.Keep(minReserveBytes+2*p.db.catalog.Bytes(), min(largest, total/sweepRoomShare))
}

func sstablesByFamily(families []manifest.Family) [][]*shape.SSTable {
	byFamily := make([][]*shape.SSTable, len(families))
	for i, family := range families {
		byFamily[i] = shape.SSTables(family.Runs)
	}
	return byFamily
}
