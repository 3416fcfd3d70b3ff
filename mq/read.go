package mq

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/tidemark/tidemark/cq"
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/lsm"
)

// A read takes few index entries at first, since its caller may stop early, and then more at a time.
const firstPull, laterPull = 32, 256

// Read yields the messages of q from an offset to the end that the queue had when the loop began. With tags, it yields
// only the messages that have one of them. Key and Body hold until the next step of the loop.
//
// An offset below the queue's first gives [cq.ErrExpired], and one beyond its next [cq.ErrOutOfRange]. A read holds
// nothing back, so it can also end part of the way with [cq.ErrExpired] or [ErrTopicDeleted]. An error is the last step.
func (s *Store) Read(q Queue, from int64, tags ...string) iter.Seq2[Message, error] {
	tags = slices.Clone(tags)
	return func(yield func(Message, error) bool) {
		r := readers.Get().(*reader)
		defer r.release()
		r.store, r.queue = s, q
		if err := r.read(from, tags, yield); err != nil {
			yield(Message{}, err)
		}
	}
}

// A reader fetches the messages of one queue.
type reader struct {
	store   *Store
	queue   Queue
	entries []cq.Entry
	message Message

	iter       *lsm.Iter // over some of the queue's messages in one segment, or nil
	iterEnd    int64     // the offset after them, which is within one pull: an iterator must be newer than its entries
	key, value []byte
}

var readers = sync.Pool{New: func() any { return new(reader) }}

func (r *reader) release() {
	r.closeIter()
	*r = reader{entries: r.entries, key: r.key} // A caller who leaves the loop may keep the last value.
	readers.Put(r)
}

func (r *reader) closeIter() {
	if r.iter != nil {
		_ = r.iter.Close() // Its error was reported by the move that met it.
		r.iter = nil
	}
}

func (r *reader) read(from int64, tags []string, yield func(Message, error) bool) error {
	index := r.store.index
	end := index.NextOffset(r.queue)
	if from >= end {
		_, err := index.Pull(nil, r.queue, from, 0)
		return err
	}
	// If an offset before end is found at or after this address, the queue was deleted and made again.
	endAddress := index.Dispatched()
	pull := cq.PullOptions{Limit: firstPull}
	for _, tag := range tags {
		pull.Tags = append(pull.Tags, cq.TagsCode(tag))
	}
	for from < end {
		pull.Budget = int(min(end-from, 16*laterPull))
		entries, next, err := index.PullTags(r.entries[:0], r.queue, from, &pull)
		if errors.Is(err, cq.ErrOutOfRange) || err == nil && next == from {
			return errDeleted(r.queue)
		} else if err != nil {
			return err
		}
		r.entries = entries
		for i, e := range entries {
			if e.PhyOffset >= endAddress {
				return errDeleted(r.queue)
			}
			kept, err := r.fetch(entries[i:])
			if err != nil {
				return err
			}
			wanted := len(tags) == 0 || slices.Contains(tags, r.message.Tag) // Two tags may share a code.
			if kept && wanted && !yield(r.message, nil) {
				return nil
			}
		}
		from, pull.Limit = next, laterPull
	}
	return nil
}

var errNoBody = fmt.Errorf("%w: a message is missing", lsm.ErrCorrupt)

// fetch sets r.message to that of the first entry. It reports false for a lost one, of which Mend left the address alone.
func (r *reader) fetch(entries []cq.Entry) (kept bool, err error) {
	e := &entries[0]
	r.key = appendBodyKey(r.key[:0], segmentOf(e.PhyOffset), r.queue, e.Offset)
	if err := r.fetchValue(entries); err != nil {
		return false, err
	}
	if address, _ := stampAddress(nil, r.value); address != uint64(e.PhyOffset) {
		return false, r.explainMissing(*e)
	}
	if len(r.value) == addressBytes {
		return false, nil
	}
	d := base.Decoder{Rest: r.value[addressBytes:]}
	r.message.Time = time.Unix(0, int64(d.Uint64()))
	readContent(&d, &r.message)
	r.message.Queue, r.message.Offset = r.queue, e.Offset
	return true, checkDone(&d, r.key)
}

// fetchValue sets r.value to a copy of the value at r.key, or to nil. One or two messages are cheaper to look up than to walk.
func (r *reader) fetchValue(entries []cq.Entry) (err error) {
	r.value = nil
	if r.iter == nil || entries[0].Offset >= r.iterEnd {
		r.closeIter()
		last := lastNeighbour(entries)
		if last.Offset-entries[0].Offset < 2 {
			r.value, err = r.store.bodies.Get(r.key)
			return ignore(err, lsm.ErrNotFound)
		}
		r.iterEnd = last.Offset + 1
		upper := appendBodyKey(make([]byte, 0, len(r.key)), segmentOf(last.PhyOffset), r.queue, r.iterEnd)
		if r.iter, err = r.store.bodies.NewIter(r.key, upper); err != nil {
			return err
		}
	}
	for more := true; more && bytes.Compare(r.iter.Key(), r.key) < 0; { // Before the first step, the key is nil.
		more = r.iter.Next()
	}
	if bytes.Equal(r.iter.Key(), r.key) {
		r.value = r.iter.Value()
	}
	return r.iter.Err()
}

// lastNeighbour returns the last of the entries that are stored so near the first that one read should get them all.
func lastNeighbour(entries []cq.Entry) cq.Entry {
	const widestGap = 8 // in offsets, when tags leave some out
	last := entries[0]
	for _, e := range entries[1:] {
		if segmentOf(e.PhyOffset) != segmentOf(last.PhyOffset) || e.Offset-last.Offset > widestGap {
			break
		}
		last = e
	}
	return last
}

// explainMissing asks the index again, to tell expiry and deletion from damage.
func (r *reader) explainMissing(e cq.Entry) error {
	again, err := r.store.index.Pull(nil, r.queue, e.Offset, 1)
	if errors.Is(err, cq.ErrOutOfRange) || err == nil && (len(again) == 0 || again[0] != e) {
		return errDeleted(r.queue)
	}
	return cmp.Or(err, fmt.Errorf("%w at offset %d of %s", errNoBody, e.Offset, describe(r.queue)))
}
