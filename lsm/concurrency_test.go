package lsm_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/lsm"
)

// task is one round of a goroutine's work.
type task func(round int) error

// crowd repeats each task on its own goroutine until it fails, which it may only with ErrClosed.
type crowd struct {
	rounds map[string]*atomic.Int64
	done   sync.WaitGroup
}

func gather(t *testing.T, tasks map[string]task) *crowd {
	c := &crowd{rounds: map[string]*atomic.Int64{}}
	for name, do := range tasks {
		rounds := new(atomic.Int64)
		c.rounds[name] = rounds
		c.done.Add(1)
		go func() {
			defer c.done.Done()
			var err error
			for ; err == nil; runtime.Gosched() {
				err = do(int(rounds.Load()))
				rounds.Add(1)
			}
			if !errors.Is(err, lsm.ErrClosed) {
				t.Errorf("%s: %v", name, err)
			}
		}()
	}
	return c
}

// await returns when every task has made that many rounds, or the test has failed.
func (c *crowd) await(t *testing.T, rounds int) {
	for name, made := range c.rounds {
		eventually(t, name+" has had its turns", func() bool { return made.Load() >= int64(rounds) || t.Failed() })
	}
}

// expectNoGoroutines waits until nothing runs the engine's code.
func expectNoGoroutines(t *testing.T) {
	stacks := make([]byte, 1<<20)
	eventually(t, "the engine's goroutines end", func() bool {
		all := string(stacks[:runtime.Stack(stacks, true)])
		return !strings.Contains(all, "tidemark/lsm.") && !strings.Contains(all, "tidemark/internal/")
	})
}

// ledger is two families that each writer changes in one batch. Both hold the writer's count of
// batches: one as a sum of operands, and one as the only row that its range deletes leave.
type ledger struct {
	s            *store
	sums, rows   *lsm.Family
	acknowledged [3]atomic.Int64
}

func openLedger(t *testing.T, policy compaction.Policy, syncWrites bool) *ledger {
	s := open(t, lsm.Options{
		MemtableBytes: 8 << 10, CacheBytes: 8 << 10, MaxOpenFiles: 3, SyncWrites: syncWrites,
		Family: always(lsm.FamilyOptions{
			Policy: policy, Merger: summer{}, Stamp: stampNumber, CompactionFilterFactory: removing("never"),
		}),
	})
	return &ledger{s: s, sums: s.family("sums").Family, rows: s.family("rows").Family}
}

func (l *ledger) writer(id int) task {
	key := []byte{'a' + byte(id)}
	return func(round int) error {
		var b lsm.Batch
		b.DeleteRange(l.rows, key, []byte{key[0] + 1})
		b.Merge(l.sums, key, []byte("1"))
		b.Set(l.rows, fmt.Appendf(nil, "%s%d", key, round+1), []byte(noise(round, 100)))
		err := l.s.Apply(&b)
		if err == nil {
			l.acknowledged[id].Add(1)
		}
		return err
	}
}

// audit checks that a snapshot has whole batches, and all that were acknowledged before it.
func (l *ledger) audit(round int) error {
	id := round % len(l.acknowledged)
	key, atLeast := []byte{'a' + byte(id)}, l.acknowledged[id].Load()
	snapshot, err := l.s.Snapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close()
	runtime.Gosched()
	sum, err := snapshot.Get(l.sums, key)
	if errors.Is(err, lsm.ErrNotFound) && atLeast == 0 {
		return nil
	} else if err != nil {
		return err
	}
	rows, err := keysOf(asOf{snapshot, l.rows}, key)
	if count, _ := strconv.ParseInt(string(sum), 10, 64); err == nil && (count < atLeast || rows != string(key)+string(sum)) {
		return fmt.Errorf("after %d batches, the sum is %s and the rows are %q", atLeast, sum, rows)
	}
	return err
}

// glance checks the same without a snapshot, as far as one family shows it.
func (l *ledger) glance(int) error {
	atLeast := l.acknowledged[0].Load()
	rows, err := keysOf(l.rows, []byte("a"))
	if err != nil || atLeast == 0 {
		return err
	}
	sum, err := l.sums.Get([]byte("a"))
	row, rowErr := strconv.ParseInt(strings.TrimPrefix(rows, "a"), 10, 64)
	count, _ := strconv.ParseInt(string(sum), 10, 64)
	if err == nil && (rowErr != nil || row < atLeast || count < row || count > l.acknowledged[0].Load()+1) {
		return fmt.Errorf("after %d batches, the rows are %q and then the sum is %s", atLeast, rows, sum)
	}
	return err
}

func keysOf(r reader, prefix []byte) (joined string, err error) {
	it, err := r.NewIter(prefix, []byte{prefix[0] + 1})
	if err != nil {
		return "", err
	}
	for it.Next() {
		joined += string(it.Key())
	}
	return joined, it.Close()
}

func (l *ledger) traffic() map[string]task {
	tasks := map[string]task{"audit": l.audit, "glance": l.glance}
	for id := range l.acknowledged {
		tasks[fmt.Sprint("writer ", id)] = l.writer(id)
	}
	return tasks
}

func (l *ledger) upkeep() map[string]task {
	s, ctx := l.s, context.Background()
	return map[string]task{
		"sync":       func(int) error { return s.Sync() },
		"flush":      func(int) error { return s.Flush() },
		"compact":    func(round int) error { return []*lsm.Family{l.sums, l.rows}[round%2].Compact(ctx, []byte("b"), nil) },
		"verify":     func(int) error { return s.Verify(ctx) },
		"checkpoint": func(round int) error { return s.Checkpoint(fmt.Sprint("copy", round)) },
		"metrics": func(int) error {
			if m := s.Metrics(); m.PinnedTableBytes < 0 || m.WALBytes < 0 || m.BackgroundErrors > 0 {
				return fmt.Errorf("%+v, logged %q", m, s.log.matching("ERROR"))
			}
			return errorOf(s.Family("sums"))
		},
		"brief family": func(int) error {
			f, err := s.Family("brief")
			if err != nil {
				return err
			}
			return errors.Join(f.Set(nil, []byte("1")), f.RaiseTideMark(2), s.DropFamily("brief"))
		},
	}
}

// closeAndRecount closes twice at once, and checks that just the acknowledged batches are kept.
func (l *ledger) closeAndRecount(t *testing.T, c *crowd) {
	s := l.s
	first, second := start(s.Close), start(s.Close)
	if a, b := <-first, <-second; (a == nil) == (b == nil) || !errors.Is(errors.Join(a, b), lsm.ErrClosed) {
		t.Errorf("two Closes gave %v and %v", a, b)
	}
	c.done.Wait()
	if expectNoGoroutines(t); s.disk.Stats().OpenFiles > 0 {
		t.Errorf("%d files are open", s.disk.Stats().OpenFiles)
	}
	s.crash(losePower)
	l.sums, l.rows = s.family("sums").Family, s.family("rows").Family
	for id := range l.acknowledged {
		must(t, l.audit(id))
		sum, _ := lookUp(t, l.sums, string(rune('a'+id)))
		if count, _ := strconv.ParseInt(sum, 10, 64); count != l.acknowledged[id].Load() {
			t.Errorf("writer %d had %d batches acknowledged, and %d are kept", id, l.acknowledged[id].Load(), count)
		}
	}
	must(t, s.Verify(context.Background()))
	s.close()
}

func TestReadersSeeWholeBatchesInOrder(t *testing.T) {
	forEach(t, tinyPolicies, func(t *testing.T, policy compaction.Policy) {
		l := openLedger(t, policy, false)
		c := gather(t, l.traffic())
		c.await(t, effort(1000))
		l.closeAndRecount(t, c)
	})
}

func TestCloseRacesWithEverything(t *testing.T) {
	forEach(t, tinyPolicies, func(t *testing.T, policy compaction.Policy) {
		for round := range effort(32) {
			l := openLedger(t, policy, round%2 == 1)
			l.s.disk.SetHook(func(faultfs.Op) error {
				runtime.Gosched() // A real disk lets others run.
				return nil
			})
			tasks := l.traffic()
			maps.Copy(tasks, l.upkeep())
			c := gather(t, tasks)
			c.await(t, round%5)
			l.closeAndRecount(t, c)
		}
	})
}

func TestCloseEndsAStalledWriteAndWaitsForTheFilter(t *testing.T) {
	f, pause, _ := stuckFamily(t, inPairs[0])
	flooded := f.flood(200)
	f.s.awaitStall("a compaction")
	compacted := start(func() error { return f.Compact(context.Background(), nil, nil) })
	closed := start(f.s.Close)
	wantError(t, <-flooded, lsm.ErrClosed)
	wantError(t, <-compacted, lsm.ErrClosed)
	if len(closed) > 0 {
		t.Error("Close returned while a filter was running")
	}
	pause.open()
	must(t, <-closed)
	f.s.abandon()
	expectNoGoroutines(t)
}

func TestWritesAndReadsGoOnDuringASync(t *testing.T) {
	f := openFamily(t, lsm.FamilyOptions{})
	f.write("a=1")
	before, pause := f.s.Metrics().Syncs, f.s.pauseAt(faultfs.Sync, ".wal")
	syncs := []<-chan error{start(f.s.Sync)}
	<-pause.reached
	f.write("b=2")
	f.expect("a=1 b=2")
	for range 10 {
		syncs = append(syncs, start(f.s.Sync))
	}
	pause.open()
	for _, synced := range syncs {
		must(t, <-synced)
	}
	if made := f.s.Metrics().Syncs - before; made != 2 {
		t.Errorf("11 calls made %d syncs, want the one under way and one for the rest", made)
	}
	f.s.crash(losePower)
	f.s.family("f").expect("a=1 b=2")
}

func TestRacingCallersGetOneFamily(t *testing.T) {
	s := open(t, lsm.Options{})
	pause, found := s.pauseAt(faultfs.Sync, ".manifest"), make([]*lsm.Family, 4)
	var results []<-chan error
	for i := range found {
		results = append(results, start(func() (err error) {
			found[i], err = s.Family("f")
			return err
		}))
	}
	<-pause.reached
	pause.open()
	for i, result := range results {
		if must(t, <-result); found[i] != found[0] {
			t.Errorf("caller %d got another family", i)
		}
	}
}
