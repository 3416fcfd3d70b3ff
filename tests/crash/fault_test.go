package crash

import (
	"errors"
	"fmt"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

var faults = []faultfs.Fault{
	faultfs.IOError, faultfs.ShortWrite, faultfs.NoSpace, faultfs.SyncKept, faultfs.SyncLost, faultfs.TooManyFiles,
}

// A faultTrial plays a script on a disk that fails at its nth operation.
type faultTrial struct {
	*run
	mem       *vfs.Mem
	faulty    *faultfs.FS
	fault     faultfs.Fault
	injection *faultfs.Injection
}

func newFaultTrial(s *script, n int64, fault faultfs.Fault, duration faultfs.Duration) *faultTrial {
	mem := newDisk(s.seed)
	faulty := faultfs.New(mem)
	return &faultTrial{
		run: &run{script: s, disk: faulty}, mem: mem, faulty: faulty,
		fault: fault, injection: faulty.FailNth(n, fault, duration),
	}
}

// excuse forgives an error that names the fault as its cause, and does not pass it off as something else.
func (f *faultTrial) excuse(err error) error {
	if errors.Is(err, f.fault.Err) && !errors.Is(err, lsm.ErrCorrupt) && !errors.Is(err, lsm.ErrNotFound) {
		return nil
	}
	return err
}

// suffer plays until the fault shows, and closes the store. If mended, the fault ends before that.
func (f *faultTrial) suffer(mended bool) error {
	failure := f.resume(window{})
	if failure == nil {
		failure = f.play(len(f.steps))
	}
	err := f.excuse(failure)
	if err == nil && f.store != nil {
		err = f.carryOn(mended)
	}
	closeFailure := f.close()
	if err = errors.Join(err, f.excuse(closeFailure)); err != nil {
		return err
	}
	if failure == nil && closeFailure == nil && !f.journal.has(warning) && f.mustBeReported() {
		return errors.New("no call failed and nothing was logged")
	}
	if open := f.faulty.Stats().OpenFiles; open != 0 {
		return fmt.Errorf("%d files are open after Close", open)
	}
	return nil
}

// mustBeReported leaves out the operations that a store can do without or in another way, and one
// failure of an sstable, which may be made again at once or belong to a job that is being cancelled.
// If such an sstable were used, the oracle would see it.
func (f *faultTrial) mustBeReported() bool {
	op := f.injection.First()
	gotADescriptorBack := errors.Is(f.fault.Err, syscall.EMFILE)
	if (filepath.Ext(op.Name) == ".sst" || gotADescriptorBack) && f.injection.Hits() == 1 {
		return false
	}
	return op.Kind.Mutates() && op.Kind != faultfs.Link && op.Kind != faultfs.Remove
}

// carryOn uses a store that has met the fault. It may refuse writes, but the oracle holds it to those it takes.
func (f *faultTrial) carryOn(mended bool) error {
	if mended {
		f.faulty.SetHook(nil)
	}
	at, err := f.checkLive()
	if err != nil && !mended && f.fault.Affects(faultfs.Open) {
		return f.excuse(err)
	}
	if err != nil {
		return fmt.Errorf("after the fault: %w", err)
	}
	if at.certain == f.progress.Returned {
		if err := f.excuse(f.play(4)); err != nil || f.store == nil {
			return err
		}
	}
	if err = f.store.Sync(); err == nil {
		f.update(func(p *progress) { p.Synced = p.Returned })
	}
	return f.excuse(err)
}

// checkLive reads a store that has not been reopened since a step failed.
func (f *faultTrial) checkLive() (window, error) {
	w := f.progress.afterKill()
	got, err := f.store.facts()
	if err != nil {
		return w, fmt.Errorf("read: %w", err)
	}
	if w.begun > w.certain && f.steps[w.certain].gradual && len(differences(got, f.states[w.certain], f.states[w.begun])) == 0 {
		return w, nil
	}
	return f.locate(got, w)
}

// recover checks what the fault left: after a power loss, and after a restart with power losses to follow.
func (f *faultTrial) recover() error {
	if _, err := survive(f.script, outage{f.mem.Crash(f.random.Uint64()), f.progress, "after the fault"}, 0); err != nil {
		return err
	}
	w := f.progress.afterKill()
	if errors.Is(f.fault.Err, faultfs.ErrSyncLost) {
		w = f.progress.afterPowerLoss()
	}
	outages, err := playRecording(f.run, f.mem, w, 3, 12)
	if err == nil {
		_, err = surviveAll(f.script, outages, func() int { return 0 })
	}
	if err != nil {
		return fmt.Errorf("once the fault is gone: %w", err)
	}
	return f.checkLastCheckpoint()
}

// failEach fails every stride-th operation of the script in turn, and returns how many there were.
func failEach(t *testing.T, s *script, fault faultfs.Fault, duration faultfs.Duration, stride int64) int {
	for trials, n := 0, 1+s.random.Int64N(stride); ; trials, n = trials+1, n+stride {
		f := newFaultTrial(s, n, fault, duration)
		try(t, fmt.Sprintf("%v, %s %s from operation %d", s, fault.Name, duration, n), func() error {
			err := f.suffer(trials%2 == 0)
			if err == nil {
				err = f.recover()
			}
			if err != nil {
				return fmt.Errorf("%v failed: %w", f.injection.First(), err)
			}
			return nil
		})
		if f.injection.Hits() == 0 {
			return trials
		}
	}
}

func TestFailureOfEveryOperation(t *testing.T) {
	t.Parallel()
	forEachSubject(t, func(t *testing.T, of subject, seed uint64) {
		trials := 0
		for range effort(1, 1, 4) {
			for _, fault := range faults {
				for _, duration := range []faultfs.Duration{faultfs.Once, faultfs.ForGood} {
					stride := effort(60, 6, 1)
					if fault.Kinds == nil {
						stride = effort(300, 30, 1) // Most operations are reads.
					}
					trials += failEach(t, newScript(of, seed, effort(20, 30, 50)), fault, duration, int64(stride))
					seed++
				}
			}
		}
		count(t, trials, "injected faults")
	})
}
