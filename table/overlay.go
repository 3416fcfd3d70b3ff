package table

import (
	"bytes"
	"iter"
	"slices"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/lsm"
)

// overheadBytes is about what an edit or a change takes in memory, besides its keys and values.
const overheadBytes = 96

// overlay is rows with edits on top that are not stored with them: a commit being made, a replay, or an
// earlier version. Once it is no longer edited, it is safe for concurrent reads.
type overlay struct {
	base      reader
	spilled   *scratch // older edits; nil until the first spill
	edits     map[string]edit
	bytes     int  // of edits
	truncated bool // base was replaced by nothing
	stuck     bool // a spill has failed
	key       []byte
}

type edit struct {
	value  []byte // nil for a delete
	change int    // in a draft, 1 + the index of the key's visible change, or 0
}

func newOverlay(base reader) *overlay { return &overlay{base: base, edits: map[string]edit{}} }

// keyed returns the tagged form of a row's key, which holds until the next call.
func (o *overlay) keyed(key []byte) []byte {
	o.key = appendKeyed(o.key[:0], key)
	return o.key
}

// edited returns a key's edit, if it has one.
func (o *overlay) edited(key []byte) (e edit, found bool, err error) {
	e, found = o.edits[string(key)]
	if found || o.spilled == nil {
		return e, found, nil
	}
	e.value, found, err = o.spilled.get(key)
	return e, found, err
}

// current returns a key's edit, or else its value in the base.
func (o *overlay) current(key []byte) (edit, error) {
	e, found, err := o.edited(key)
	if err == nil && !found {
		e.value, err = o.base.get(key)
	}
	return e, err
}

func (o *overlay) get(key []byte) ([]byte, error) {
	e, err := o.current(key)
	return e.value, err
}

// set keeps e.value, and copies key.
func (o *overlay) set(key []byte, e edit) {
	o.edits[string(key)] = e
	o.bytes += len(key) + len(e.value) + overheadBytes
}

func (o *overlay) truncate() {
	o.close()
	*o = *newOverlay(stored{})
	o.truncated = true
}

// apply makes a logged change, and returns the row that it met, or nil. It keeps change.After.
func (o *overlay) apply(change *binlog.Row, match func(row, before []byte) bool) (old []byte, err error) {
	switch {
	case change.Op == binlog.Truncate:
		o.truncate()
		return nil, nil
	case len(change.Key) == 0:
		return o.applyKeyless(change, match)
	case len(change.Key) > maxKeyBytes:
		return nil, base.TooLarge("key", len(change.Key), maxKeyBytes)
	}
	key := o.keyed(change.Key)
	old, err = o.get(key)
	if err == nil {
		o.set(key, edit{value: valueAfter(change)})
	}
	return old, err
}

// valueAfter returns the row that a change leaves, or nil.
func valueAfter(change *binlog.Row) []byte {
	if change.Op == binlog.Delete {
		return nil
	}
	return notNil(change.After)
}

// writeTo adds the edits of an overlay that has not spilled to a batch.
func (o *overlay) writeTo(batch *lsm.Batch, family *lsm.Family) {
	if o.truncated {
		batch.DeleteRange(family, nil, nil)
	}
	for key, e := range o.edits {
		o.key = append(o.key[:0], key...)
		if e.value == nil {
			batch.Delete(family, o.key)
		} else {
			batch.Set(family, o.key, e.value)
		}
	}
}

// spill moves the edits from memory to disk.
func (o *overlay) spill(s *Store) (err error) {
	if o.spilled == nil {
		o.spilled, err = s.newScratch()
	}
	if err == nil {
		err = o.spilled.put(o.editsInMemory(nil, nil))
	}
	if err == nil {
		o.edits = map[string]edit{}
		o.bytes = 0
	}
	return err
}

// spillIfFull is for reads, which must work on a full disk too. If it fails, the edits stay in memory.
func (o *overlay) spillIfFull(t *Table) {
	if o.bytes < t.store.opts.SpillBytes || o.stuck {
		return
	}
	if err := o.spill(t.store); err != nil {
		o.stuck = true
		t.store.warn("a read could not go to disk, and goes on in memory", t.name, err)
	}
}

func (o *overlay) close() {
	if o.spilled != nil {
		o.spilled.drop()
	}
}

func (o *overlay) scan(lower, upper []byte) entries {
	return func(yield func(Row, error) bool) {
		for entry, err := range merge(o.scanEdits(lower, upper), o.base.scan(lower, upper)) {
			if (err != nil || entry.Value != nil) && !yield(entry, err) {
				return
			}
		}
	}
}

// scanEdits gives a deleted key with a nil value.
func (o *overlay) scanEdits(lower, upper []byte) entries {
	if o.spilled == nil {
		return o.editsInMemory(lower, upper)
	}
	return merge(o.editsInMemory(lower, upper), o.spilled.scan(lower, upper))
}

func (o *overlay) editsInMemory(lower, upper []byte) entries {
	return func(yield func(Row, error) bool) {
		var keys []string
		for key := range o.edits {
			if key >= string(lower) && (upper == nil || key < string(upper)) {
				keys = append(keys, key)
			}
		}
		slices.Sort(keys)
		for _, key := range keys {
			if !yield(Row{[]byte(key), o.edits[key].value}, nil) {
				return
			}
		}
	}
}

// merge joins two ordered sequences. Where both have a key, newer's entry is the one given.
func merge(newer, older entries) entries {
	return func(yield func(Row, error) bool) {
		next, stop := iter.Pull2(newer)
		defer stop()
		top, topErr, more := next()
		for below, err := range older {
			hidden := false
			for err == nil && more && !hidden && (topErr != nil || bytes.Compare(top.Key, below.Key) <= 0) {
				hidden = bytes.Equal(top.Key, below.Key)
				if !yield(top, topErr) || topErr != nil {
					return
				}
				top, topErr, more = next()
			}
			if !hidden && (!yield(below, err) || err != nil) {
				return
			}
		}
		for more && yield(top, topErr) {
			top, topErr, more = next()
		}
	}
}
