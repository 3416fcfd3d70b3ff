package commit

import (
	"slices"

	"github.com/tidemark/tidemark/internal/base"
)

// Shortcut is a span in which an iterator found many keys, and none of them live. It becomes a range
// delete, which changes nothing that can be read and so needs no place in the WAL. Later iterators jump it.
type Shortcut struct {
	Target *Target
	Span   base.Span
	// Epoch and Seq are those of the iterator's moment.
	Epoch, Seq uint64
	// IsDead reports whether a part is below the tide mark.
	IsDead func(key, part []byte) bool
}

// Offer lays a shortcut now or with the next write, unless another is offered first. It waits for nothing.
func (c *Committer) Offer(s *Shortcut) {
	c.shortcut.Store(s)
	if c.mu.TryLock() {
		defer c.mu.Unlock()
		c.layShortcut()
	}
}

// layShortcut needs c.mu.
func (c *Committer) layShortcut() {
	if c.shortcut.Load() == nil {
		return
	}
	s := c.shortcut.Swap(nil)
	if c.writable() != nil || c.isBypassed(s.Target) || !c.isStillEmpty(s) {
		return
	}
	grown := c.deleteRange(s.Target, s.Span)
	c.publish()
	c.budget.Charge(grown)
}

// isStillEmpty reports whether nothing live has been written into the span since the iterator's moment.
func (c *Committer) isStillEmpty(s *Shortcut) bool {
	now, exists := c.views.Now(s.Target.Slot)
	if !exists {
		return false
	}
	defer now.Release()
	if now.Epoch != s.Epoch {
		return false
	}
	if s.Target.lastSeq <= s.Seq {
		return true
	}
	it := now.Active.NewIter(now.Seq)
	var parts [][]byte
	for found := it.SeekGE(s.Span.Lower); found && !s.Span.Above(it.Key()); found = it.Next() {
		parts, _ = it.Parts(parts[:0])
		if slices.ContainsFunc(parts, func(part []byte) bool { return !s.IsDead(it.Key(), part) }) {
			return false
		}
	}
	return true
}
