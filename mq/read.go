package mq

import (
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
		defer readers.Put(r)
		*r = reader{store: s, queue: q, entries: r.entries, key: r.key, buffer: r.buffer} // Its last caller may keep the value.
		if err := r.read(from, tags, yield); err != nil {
			yield(Message{}, err)
		}
	}
}

// A reader fetches the messages of one queue.
type reader struct {
	store      *Store
	queue      Queue
	entries    []cq.Entry
	message    Message
	key, value []byte
	buffer     []byte
	ahead      base.Decoder // over the values in buffer that are yet to be yielded
}

var readers = sync.Pool{New: func() any { return new(reader) }}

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
			if err := cmp.Or(r.store.life.Err(), err); err != nil {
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
	e := entries[0]
	value, err := r.fetchValue(entries)
	if err != nil {
		return false, err
	}
	if address, _ := stampAddress(nil, value); address != uint64(e.PhyOffset) {
		return false, r.explainMissing(e)
	}
	if len(value) == addressBytes {
		return false, nil
	}
	d := base.Decoder{Rest: value[addressBytes:]}
	r.message.Time = time.Unix(0, int64(d.Uint64()))
	readContent(&d, &r.message)
	r.message.Queue, r.message.Offset = r.queue, e.Offset
	return true, checkDone(&d, r.keyOf(e))
}

// keyOf returns the key of an entry's message. It holds until the next call.
func (r *reader) keyOf(e cq.Entry) []byte {
	r.key = appendBodyKey(r.key[:0], segmentOf(e.PhyOffset), r.queue, e.Offset)
	return r.key
}

// fetchValue returns a copy of the first entry's value, or nil if it is missing.
func (r *reader) fetchValue(entries []cq.Entry) ([]byte, error) {
	if r.ahead.Done() {
		near := neighbours(entries)
		if len(near) <= 2 { // So few are cheaper to look up than to walk.
			value, err := r.store.bodies.Get(r.keyOf(near[0]))
			return value, ignore(err, lsm.ErrNotFound)
		}
		err := r.readAhead(near)
		if r.ahead.Done() { // An error after the first value is met again in its turn.
			return nil, err
		}
	}
	r.value = append(r.value[:0], r.ahead.Bytes()...)
	return r.value, nil
}

// readAhead copies values up to the first that is missing. An iterator left open for a slow consumer would hold expired files.
func (r *reader) readAhead(entries []cq.Entry) error {
	upper := append(slices.Clone(r.keyOf(entries[len(entries)-1])), 0)
	it, err := r.store.bodies.NewIter(r.keyOf(entries[0]), upper)
	if err != nil {
		return err
	}
	r.buffer = r.buffer[:0]
	for i, e := range entries {
		if i > 0 && entries[i-1].Offset+1 == e.Offset {
			it.Next()
		} else {
			it.SeekGE(r.keyOf(e)) // Steps would read the messages that the tags leave out.
		}
		value := it.Value()
		if address, _ := stampAddress(nil, value); address != uint64(e.PhyOffset) {
			break
		}
		r.buffer = base.AppendBytes(r.buffer, value)
	}
	r.ahead = base.Decoder{Rest: r.buffer}
	return it.Close()
}

// neighbours returns the first entries, as far as they are stored so near each other that one read should get them all.
func neighbours(entries []cq.Entry) []cq.Entry {
	const widestGap, mostBytes = 8, 192 << 10 // The gap is in offsets, when tags leave some out.
	size := entries[0].Size
	for i, e := range entries[1:] {
		size += e.Size
		if size > mostBytes || segmentOf(e.PhyOffset) != segmentOf(entries[i].PhyOffset) || e.Offset-entries[i].Offset > widestGap {
			return entries[:i+1]
		}
	}
	return entries
}

// explainMissing asks the index again, to tell expiry and deletion from damage.
func (r *reader) explainMissing(e cq.Entry) error {
	again, err := r.store.index.Pull(nil, r.queue, e.Offset, 1)
	if errors.Is(err, cq.ErrOutOfRange) || err == nil && (len(again) == 0 || again[0] != e) {
		return errDeleted(r.queue)
	}
	return cmp.Or(err, fmt.Errorf("%w at offset %d of %s", errNoBody, e.Offset, describe(r.queue)))
}
