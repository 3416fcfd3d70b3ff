package crash

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/vfs"
)

// An outage is what one power loss left, and what the oracle knew then.
type outage struct {
	disk     *vfs.Mem
	progress progress
	when     string
}

// A recorder notes what a power loss would leave at each operation that can make a difference to it.
type recorder struct {
	run     *run
	mem     *vfs.Mem
	random  *rand.Rand
	oneIn   int      // Above 1, it takes a random sample.
	outages []outage // Guarded by run.mu.
}

func (c *recorder) hook(op faultfs.Op) error {
	if op.Kind == faultfs.Create && filepath.Ext(op.Name) == ".manifest" && c.run.inOrdinaryStep() {
		c.run.journal.note(rollover)
	}
	if op.Kind == faultfs.Write && filepath.Ext(op.Name) == ".wal" && c.oneIn == 1 && endsInZeros(c.mem, op.Name) {
		c.run.journal.note(padding)
	}
	if op.Kind == faultfs.Create && filepath.Ext(op.Name) == ".sst" && c.oneIn == 1 {
		time.Sleep(200 * time.Microsecond) // Lets writes overtake a flush, as on a real disk.
	}
	if op.Kind.Mutates() {
		c.record(fmt.Sprint("before ", op.Kind, " ", op.Name))
		runtime.Gosched() // Lets background jobs interleave with the script.
	}
	return nil
}

func endsInZeros(disk vfs.FS, path string) bool {
	info, err := disk.Stat(path)
	if err != nil {
		return false
	}
	file, err := disk.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	var tail [256]byte
	_, err = file.ReadAt(tail[:], info.Size()-int64(len(tail)))
	return err == nil && tail == [256]byte{}
}

// inOrdinaryStep reports whether a step is under way that does not itself start a manifest.
func (r *run) inOrdinaryStep() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.progress
	return p.Begun > p.Returned && !slices.Contains([]string{"reopen", checkpointStep.name}, r.steps[p.Returned].name)
}

func (c *recorder) record(when string) {
	c.run.mu.Lock()
	defer c.run.mu.Unlock()
	if c.random.IntN(c.oneIn) == 0 {
		seed := c.random.Uint64()
		c.outages = append(c.outages, outage{c.mem.Crash(seed), c.run.progress, when})
	}
}

// playRecording recovers within the window, plays count steps and closes. It returns the outages on the way.
func playRecording(r *run, mem *vfs.Mem, w window, count, oneIn int) ([]outage, error) {
	c := &recorder{run: r, mem: mem, random: r.random, oneIn: oneIn}
	disk := faultfs.New(mem)
	disk.SetHook(c.hook)
	r.disk = disk
	err := r.resume(w)
	if err == nil {
		err = r.play(count)
	}
	if err = errors.Join(err, r.close()); err != nil {
		return nil, err
	}
	r.update(func(p *progress) { p.Synced = p.Returned })
	c.oneIn = 1
	c.record("after Close")
	if open := disk.Stats().OpenFiles; open != 0 {
		return nil, fmt.Errorf("%d files are open after Close", open)
	}
	return c.outages, nil
}

// survive checks that a store recovers from an outage, and returns how many outages it checked.
// Above depth 0 it also cuts the power during that recovery and the steps after it.
func survive(s *script, o outage, depth int) (checked int, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("power lost %s: %w", o.when, err)
		}
	}()
	r := &run{script: s, disk: o.disk, progress: o.progress}
	w := o.progress.afterPowerLoss()
	if depth == 0 {
		return 1, errors.Join(r.resume(w), r.close())
	}
	// From here on, nothing may be lost that a reader has seen on this disk.
	if w, err = r.inspect(w); err != nil {
		return 0, err
	}
	r.progress.Synced, r.progress.Begun = w.certain, w.begun
	if err := r.checkLastCheckpoint(); err != nil {
		return 0, err
	}
	later, err := playRecording(r, o.disk, w, 6, 4)
	if err != nil {
		return 0, err
	}
	checked, err = surviveAll(s, later, func() int { return depth - 1 })
	return checked + 1, err
}

func surviveAll(s *script, outages []outage, depth func() int) (checked int, err error) {
	for _, o := range outages {
		n, err := survive(s, o, depth())
		if checked += n; err != nil {
			return checked, err
		}
	}
	return checked, nil
}

// expectedEvents is what each subject's scripts must lead to, or the test would prove less than it claims.
var expectedEvents = map[string][]string{
	"lsm":    {flush, rollover, padding, repack, "level", "seal", "drop", "sweep", "purge", "manual"},
	"cq":     {flush, rollover, padding, "level", "seal", "drop", "sweep", "manual"},
	"mq":     messageEvents,
	"binlog": {flush, rollover, padding, "level", "drop", "sweep", "quick"},
}

// cutPowerThroughout plays a script, and recovers from a power loss at each of its operations.
// One in ten of those recoveries also loses power.
func cutPowerThroughout(r *run) (losses int, err error) {
	outages, err := playRecording(r, newDisk(r.seed), window{}, len(r.steps), 1)
	if err != nil {
		return 0, err
	}
	return surviveAll(r.script, outages, func() int { return r.random.IntN(10) / 9 })
}

func TestPowerLossAtEveryOperation(t *testing.T) {
	t.Parallel()
	forEachSubject(t, func(t *testing.T, of subject, seed uint64) {
		losses, unseen := 0, slices.Clone(expectedEvents[of.name])
		for scripts := 0; losses < effort(1, 5000, 680_000) || len(unseen) > 0 && !testing.Short(); scripts++ {
			if scripts == 40 && len(unseen) > 0 {
				t.Fatalf("no script led to %q", unseen)
			}
			r := &run{script: newScript(of, seed+uint64(scripts), effort(25, 120, 150))}
			try(t, r.String(), func() error {
				checked, err := cutPowerThroughout(r)
				losses += checked
				return err
			})
			unseen = slices.DeleteFunc(unseen, r.journal.has)
		}
		count(t, losses, "power losses")
	})
}

// While a flush is held up there are two logs with unsynced records, and the newer must not outlive the older.
func TestPowerLossWhileWritesOvertakeAFlush(t *testing.T) {
	forEachSubject(t, func(t *testing.T, of subject, seed uint64) {
		mem := newDisk(seed)
		disk := faultfs.New(mem)
		r := &run{script: beginScript(of, seed), disk: disk}
		r.options.MemtableBytes, r.options.SyncWrites = 1<<20, false
		for range 8 {
			r.model.grow()
		}
		must(t, r.resume(window{}))
		must(t, r.play(len(r.steps)-4))
		held, release, flushed := make(chan struct{}), make(chan struct{}), make(chan error)
		hold := sync.OnceFunc(func() { close(held); <-release })
		disk.SetHook(func(op faultfs.Op) error {
			if op.Kind == faultfs.Create && filepath.Ext(op.Name) == ".sst" {
				hold()
			}
			return nil
		})
		go func() { flushed <- r.store.Flush() }()
		<-held
		err := r.play(4)
		outages := make([]outage, effort(50, 200, 1000))
		for i := range outages {
			outages[i] = outage{mem.Crash(r.random.Uint64()), r.progress, "during the flush"}
		}
		close(release)
		must(t, errors.Join(err, <-flushed, r.close()))
		losses, err := surviveAll(r.script, outages, func() int { return 0 })
		must(t, err)
		count(t, losses, "power losses")
	})
}
