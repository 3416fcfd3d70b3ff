package commit

import (
	"math"
	"slices"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/batch"
	"github.com/tidemark/tidemark/internal/views"
)

// Edit is a change to what a family reads as, which goes through the manifest and not the WAL.
type Edit struct {
	Target *Target
	// Spans are where keys may come, change or go. None is empty.
	Spans []base.Span
	// TideMark is the mark that it raises, or 0.
	TideMark uint64
}

// Bypass calls apply to make an edit. It holds no lock meanwhile, so writers go on and apply may flush.
// The edit may show at any point of the call, so throughout it the transactions that read what it changes
// are refused, and the family's shortcuts too.
func (c *Committer) Bypass(edit Edit, apply func() error) (err error) {
	c.mu.Lock()
	c.bypassing = append(c.bypassing, &edit)
	c.mu.Unlock()
	defer func() { c.endBypass(&edit, err == nil) }()
	return apply()
}

func (c *Committer) endBypass(edit *Edit, applied bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bypassing = slices.DeleteFunc(c.bypassing, func(other *Edit) bool { return other == edit })
	if !applied || len(edit.Spans) == 0 {
		return
	}
	c.views.Change([]*views.Slot{edit.Target.Slot}, 0, func(_ int, view *views.Contents) { view.Epoch++ })
	var writes []byte
	for _, span := range edit.Spans {
		writes = batch.Append(writes, batch.KindDeleteRange, edit.Target.ID, span.Lower, span.Upper)
	}
	c.history.add(math.MaxUint64, writes) // It has no sequence number, so it counts as after every open moment.
}

// isBypassed needs c.mu.
func (c *Committer) isBypassed(t *Target) bool {
	return slices.ContainsFunc(c.bypassing, func(edit *Edit) bool { return edit.Target == t })
}

func (t *Txn) checkEdit(edit *Edit) error {
	r := t.readsByID(edit.Target.ID)
	if r == nil {
		return nil
	}
	for _, span := range edit.Spans {
		if err := r.checkSpan(span); err != nil {
			return err
		}
	}
	return r.checkTideMark(edit.TideMark)
}
