// Package commit takes batches into the WAL and the memtables. This file is a write's whole path, in order.
package commit

import (
	"sync"
	"sync/atomic"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/batch"
	"github.com/tidemark/tidemark/internal/budget"
	"github.com/tidemark/tidemark/internal/views"
	"github.com/tidemark/tidemark/internal/walchain"
	"github.com/tidemark/tidemark/memtable"
	"github.com/tidemark/tidemark/sstable"
)

const (
	// MaxGroupBytes bounds the copy that joins the batches of several writers.
	MaxGroupBytes = 1 << 20
	// bytesPerWrite is about what a write takes in a memtable, beside its key and value.
	bytesPerWrite = 80
	// maxGatheredWrites is how many writes go to a memtable in one call.
	maxGatheredWrites = 32
)

// Committer owns the queue of writers and the active memtables, and alone appends to the WAL.
// It is safe for concurrent use.
type Committer struct {
	// WAL is set once it has been replayed, before the first Commit.
	WAL *walchain.Chain

	views    *views.Set
	budget   *budget.Budget
	writable func() error

	queueMu sync.Mutex
	queue   []*pending // The writers that found mu taken. The first of them waits for it, and writes for all.

	mu          sync.Mutex // Held to write. It guards the rest of this group, and each Target's memtable.
	lastSeq     uint64
	generation  uint64    // Counts the freezes.
	written     []*Target // Those that have a memtable.
	unpublished []*Target // Those whose view lacks their memtable or a range delete.
	record      []byte
	gathered    []memtable.Write
	bypassing   []*Edit

	history      history
	shortcut     atomic.Pointer[Shortcut]
	appliedBytes atomic.Int64
}

// Batch is writes in the format of package batch.
type Batch struct {
	Data    []byte
	Writes  int
	Targets []*Target // In the order that Data names them.
	// Txn is set if the batch must be refused once what that transaction read has changed.
	Txn *Txn
}

// pending is a batch on its way into the WAL.
type pending struct {
	batch *Batch
	done  sync.WaitGroup
	end   uint64
	err   error
}

// New returns a committer. writable says why the database takes no writes, if it does not.
func New(views *views.Set, budget *budget.Budget, writable func() error) *Committer {
	return &Committer{views: views, budget: budget, writable: writable, history: history{views: views}}
}

// AppliedBytes returns the size of all batches so far.
func (c *Committer) AppliedBytes() int64 { return c.appliedBytes.Load() }

// Commit makes a batch's writes, and returns the WAL's offset after them. It syncs nothing.
func (c *Committer) Commit(b *Batch) (end uint64, err error) {
	memory := int64(len(b.Data)) + int64(b.Writes)*bytesPerWrite
	if err := c.budget.Admit(memory, b.furthestBehind); err != nil {
		return 0, err
	}
	defer c.budget.Return(memory)
	if c.mu.TryLock() {
		defer c.mu.Unlock()
		alone := pending{batch: b}
		c.commitGroup([]*pending{&alone})
		return alone.end, alone.err
	}
	w := &pending{batch: b}
	w.done.Add(1)
	if isFirst := c.join(w); isFirst {
		c.commitQueue()
	}
	w.done.Wait()
	return w.end, w.err
}

func (b *Batch) furthestBehind() (furthest *budget.Work) {
	for _, t := range b.Targets {
		if t.Compaction.Backlog() > furthest.Backlog() {
			furthest = &t.Compaction
		}
	}
	return furthest
}

func (c *Committer) join(w *pending) (isFirst bool) {
	c.queueMu.Lock()
	defer c.queueMu.Unlock()
	c.queue = append(c.queue, w)
	return len(c.queue) == 1
}

// commitQueue writes for all who have joined the queue by the time that it gets the lock.
func (c *Committer) commitQueue() {
	c.mu.Lock()
	queue := c.takeQueue()
	defer wake(queue)
	defer c.mu.Unlock()
	for rest := queue; len(rest) > 0; {
		count := groupLength(rest)
		c.commitGroup(rest[:count])
		rest = rest[count:]
	}
}

func (c *Committer) takeQueue() []*pending {
	c.queueMu.Lock()
	defer c.queueMu.Unlock()
	queue := c.queue
	c.queue = nil
	return queue
}

func groupLength(queue []*pending) int {
	count, size := 1, len(queue[0].batch.Data)
	for ; count < len(queue) && len(queue[count].batch.Data) <= MaxGroupBytes-size; count++ {
		size += len(queue[count].batch.Data)
	}
	return count
}

// commitGroup writes one record to the WAL, then the memtables, and then lets reads see it.
func (c *Committer) commitGroup(group []*pending) {
	for i, w := range group {
		w.err = c.check(w.batch)
		if txn := w.batch.Txn; txn != nil && w.err == nil {
			w.err = c.checkTxn(txn, group[:i])
			c.history.end(txn) // If it was the only one open, its writes need no history.
		}
	}
	record := c.recordOf(group)
	if len(record) > 0 {
		if err := c.WAL.Append(record); err != nil {
			fail(group, err)
			return
		}
	}
	var grown int64
	for _, w := range group {
		if w.err == nil {
			w.end = c.WAL.Written()
			grown += c.insert(w.batch)
		}
	}
	c.publish()
	c.history.add(c.lastSeq, record)
	c.appliedBytes.Add(int64(len(record)))
	c.budget.Charge(max(grown, int64(len(record)))) // Overwrites of a long key take more WAL than memory.
	c.layShortcut()
}

// check repeats, under the lock, what Close or a dropped family could have changed.
func (c *Committer) check(b *Batch) error {
	if err := c.writable(); err != nil {
		return err
	}
	for _, t := range b.Targets {
		if t.Slot.IsRemoved() {
			return base.Dropped(t.Name)
		}
	}
	return nil
}

// recordOf returns the batches that were not refused, end to end.
func (c *Committer) recordOf(group []*pending) []byte {
	if len(group) == 1 && group[0].err == nil {
		return group[0].batch.Data
	}
	c.record = c.record[:0]
	for _, w := range group {
		if w.err == nil {
			c.record = append(c.record, w.batch.Data...)
		}
	}
	return c.record
}

// insert puts a batch into the memtables, and returns the memory that it took.
func (c *Committer) insert(b *Batch) (grown int64) {
	targets := b.Targets
	var op batch.Op
	for rest := b.Data; len(rest) > 0; {
		rest, _ = op.Decode(rest) // The batch was encoded here, or checked by Replay.
		if op.Family != targets[0].ID || op.Kind == batch.KindDeleteRange || len(c.gathered) == maxGatheredWrites {
			grown += c.addGathered(targets[0])
		}
		for targets[0].ID != op.Family {
			targets = targets[1:]
		}
		if op.Kind >= sstable.KindDelete {
			targets[0].noteDelete()
		}
		if op.Kind == batch.KindDeleteRange {
			grown += c.deleteRange(targets[0], op.Span())
		} else {
			c.gathered = append(c.gathered, memtable.Write{})
			w := &c.gathered[len(c.gathered)-1] // Filling it in place spares a copy that stalls the processor.
			w.Kind, w.Key, w.Value = op.Kind, op.Key, op.Value
		}
	}
	if len(c.gathered) > 0 {
		grown += c.addGathered(targets[0])
	}
	return grown
}

func (c *Committer) addGathered(t *Target) (grown int64) {
	if len(c.gathered) == 0 {
		return 0
	}
	m := c.memtableOf(t)
	before := m.Bytes()
	m.Add(c.lastSeq+1, c.gathered...)
	c.lastSeq += uint64(len(c.gathered))
	t.lastSeq = c.lastSeq
	clear(c.gathered)
	c.gathered = c.gathered[:0]
	if t.isIteratedBetweenWrites() {
		m.KeepSorted()
	}
	return m.Bytes() - before
}

func (c *Committer) deleteRange(t *Target, span base.Span) (grown int64) {
	m := c.memtableOf(t)
	before := m.Bytes()
	c.lastSeq++
	m.DeleteRange(c.lastSeq, span.Lower, span.Upper)
	c.noteUnpublished(t)
	return m.Bytes() - before
}

func (c *Committer) memtableOf(t *Target) *views.Memtable {
	if t.memtable == nil {
		if t.frozenAt != c.generation { // The family had no writes in the last generation, so its hints are stale.
			t.frozenKeys, t.frozenIterations = 0, 0
		}
		t.memtable = c.views.NewMemtable(memtable.Options{ExpectedKeys: t.frozenKeys, Join: t.Join})
		c.written = append(c.written, t)
		c.noteUnpublished(t)
	}
	return t.memtable
}

func (c *Committer) noteUnpublished(t *Target) {
	if !t.unpublished {
		t.unpublished = true
		c.unpublished = append(c.unpublished, t)
	}
}

// publish lets reads see all that is in the memtables, in one step.
func (c *Committer) publish() {
	if len(c.unpublished) == 0 {
		c.views.Publish(c.lastSeq)
		return
	}
	// A view shows its range deletes to every read, so the sequence number must come with it.
	c.views.Change(slotsOf(c.unpublished), c.lastSeq, func(i int, view *views.Contents) {
		view.Active = c.unpublished[i].memtable.Layer()
	})
	for _, t := range c.unpublished {
		t.unpublished = false
	}
	c.unpublished = c.unpublished[:0]
}

func fail(group []*pending, err error) {
	for _, w := range group {
		if w.err == nil {
			w.err = err
		}
	}
}

func wake(queue []*pending) {
	for _, w := range queue {
		w.done.Done()
	}
}
