package lsm

import (
	"bytes"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/commit"
)

// minShortcutKeys is how many deleted or expired keys in a row are worth a shortcut. Without one, each
// look at the head of a work queue would step over all that was ever taken from it.
const minShortcutKeys = 32

// skipped is the keys that an iterator's move has passed over.
type skipped struct {
	count       int
	first, last []byte
}

func (s *skipped) add(key []byte) {
	if s.count == 0 {
		s.first = append(s.first[:0], key...)
	}
	s.count++
	if s.count >= minShortcutKeys {
		s.last = append(s.last[:0], key...)
	}
}

// endSkipping ends a move.
func (it *Iter) endSkipping() {
	if it.skipped.count >= minShortcutKeys {
		it.offerShortcut()
	}
	it.skipped.count = 0
}

func (it *Iter) offerShortcut() {
	f := it.family
	if it.err != nil || f.opts.Ordered != nil || f.db.opts.ReadOnly {
		return
	}
	if it.trail != nil && it.trail.overOwnWrites { // The keys may be deleted for this transaction alone.
		return
	}
	lowest, highest := it.skipped.first, it.skipped.last
	if bytes.Compare(lowest, highest) > 0 {
		lowest, highest = highest, lowest
	}
	resolver := f.resolver(it.moment.Info.TideMark)
	f.db.committer.Offer(&commit.Shortcut{
		Target: &f.target, Span: base.Span{Lower: copyOf(lowest), Upper: base.Successor(highest)},
		Epoch: it.moment.Epoch, Seq: it.moment.Seq, IsDead: resolver.Dead,
	})
}
