package commit

import (
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/batch"
	"github.com/tidemark/tidemark/internal/views"
	"github.com/tidemark/tidemark/internal/walchain"
)

// Generation is the memtables that one flush writes. All families are frozen together, so a flush never
// holds half of a batch, and no family keeps an old WAL file alive.
type Generation struct {
	Targets []*Target
	Layers  []views.Layer
	// The WAL goes on in the file NextWAL, at the offset NextStart.
	NextWAL, NextStart uint64
}

// Retire lets the memtables go, once no view holds them.
func (g *Generation) Retire() {
	for _, layer := range g.Layers {
		layer.Memtable.Retire()
	}
}

// Freeze starts a new WAL file and new memtables. The last generation must have been flushed.
func (c *Committer) Freeze() (*Generation, error) {
	next, err := c.WAL.Prepare()
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.freezeInto(next)
}

// Pause runs work while no batch is written. work must call the freeze that it is given, and not Freeze.
func (c *Committer) Pause(work func(freeze func() (*Generation, error)) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return work(func() (*Generation, error) {
		next, err := c.WAL.Prepare()
		if err != nil {
			return nil, err
		}
		return c.freezeInto(next)
	})
}

// freezeInto needs c.mu.
func (c *Committer) freezeInto(next walchain.NextFile) (*Generation, error) {
	number, start, err := c.WAL.Rotate(next)
	if err != nil {
		return nil, err
	}
	g := c.takeMemtables()
	g.NextWAL, g.NextStart = number, start
	c.views.Change(slotsOf(g.Targets), 0, func(_ int, view *views.Contents) {
		view.Frozen, view.Active = view.Active, views.Layer{}
		view.Epoch++
	})
	c.budget.Freeze()
	return g, nil
}

func (c *Committer) takeMemtables() *Generation {
	g := &Generation{Targets: c.written}
	c.written = nil
	c.generation++
	for _, t := range g.Targets {
		g.Layers = append(g.Layers, t.memtable.Layer())
		t.frozenAt, t.frozenKeys = c.generation, t.memtable.Keys()
		t.frozenIterations = t.iterations
		t.iterations = 0
		t.memtable = nil
	}
	return g
}

// Replay puts a record of the WAL into the memtables. It passes over the writes to families that are not
// among targets, since those were dropped.
func (c *Committer) Replay(record []byte, targets map[uint32]*Target) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var b Batch
	dropped := false
	err := batch.Each(record, func(op *batch.Op) {
		t := targets[op.Family]
		if t == nil {
			dropped = true
		} else if last := len(b.Targets) - 1; last < 0 || b.Targets[last] != t {
			b.Targets = append(b.Targets, t)
		}
	})
	if err != nil {
		return err
	}
	b.Data = record
	if dropped {
		b.Data = withoutDropped(record, targets)
	}
	c.budget.Charge(c.insert(&b))
	c.publish()
	return nil
}

func withoutDropped(record []byte, targets map[uint32]*Target) (kept []byte) {
	_ = batch.Each(record, func(op *batch.Op) { // It has been read once already.
		if targets[op.Family] != nil {
			kept = batch.Append(kept, op.Kind, op.Family, op.Key, op.Value)
		}
	})
	return kept
}

// Close waits for the write under way, ends the transactions, and retires the active memtables.
// writable must fail from before then.
func (c *Committer) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.history.endAll(base.ErrClosed)
	c.takeMemtables().Retire()
}
