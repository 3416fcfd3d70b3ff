package lsm

import (
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/catalog"
	"github.com/tidemark/tidemark/internal/commit"
	"github.com/tidemark/tidemark/internal/manifest"
)

// RaiseTideMark expires the entries whose newest stamp is below mark, also those written later.
// They vanish from new reads at once. In the background, sstables that are wholly below the mark are
// deleted unread, and those largely below it are rewritten.
//
// The mark and all earlier writes are durable on return. The mark never falls, so a lower one
// does nothing. The family needs [FamilyOptions.Stamp].
func (f *Family) RaiseTideMark(mark uint64) error {
	if err := f.db.enterToWrite(); err != nil {
		return err
	}
	defer f.db.life.Leave()
	switch {
	case f.life.Err() != nil:
		return f.errDropped()
	case f.opts.Stamp == nil:
		return base.Invalid("a tide mark for family %q, which has no Stamp", f.Name())
	case mark <= f.TideMark():
		return nil
	}
	defer f.db.flusher.noteExpiry()
	return f.db.committer.Bypass(commit.Edit{Target: &f.target, TideMark: mark}, func() error {
		return f.edit(catalog.Any, func(stored *manifest.Family) error {
			stored.TideMark = max(stored.TideMark, mark)
			return nil
		})
	})
}

// TideMark returns the highest mark that was raised, or 0.
func (f *Family) TideMark() uint64 { return f.target.Slot.TideMark() }
