package binlog

import (
	"encoding/binary"

	"github.com/tidemark/tidemark/lsm"
)

// logHooks is what the engine calls for one log: its [lsm.Ordered], and the factory of the filters that
// drop its marked rows.
type logHooks struct {
	store *Store
	log   string
}

func (logHooks) Position(key []byte) uint64 { return versionOf(key) }

func (f logHooks) NeedsFilter(first, last uint64) bool {
	l := f.store.loaded(f.log)
	return l != nil && l.mayBeMarked(Range{first, last})
}

func (f logHooks) NewCompactionFilter(lsm.CompactionContext) lsm.CompactionFilter {
	if l := f.store.loaded(f.log); l != nil {
		return &vectorFilter{log: l}
	}
	return nil
}

// vectorFilter keeps whatever it cannot make sense of. That is safe, because delete vectors stay stored and
// every read applies them, and it leaves damage for a read or Verify to report.
type vectorFilter struct {
	log               *Log
	version           uint64
	vector            deleteVector
	rows, kept, value []byte
}

func (f *vectorFilter) Filter(key, value []byte) (lsm.Decision, []byte) {
	version := versionOf(key)
	if len(key) == headerKeyBytes {
		f.startCommit(version, value)
	}
	if len(key) != groupKeyBytes || version != f.version || len(f.vector) == 0 {
		return lsm.Keep, nil
	}
	changed := f.dropRows(binary.BigEndian.Uint32(key[headerKeyBytes:]), value)
	if changed {
		return lsm.Change, f.value
	}
	return lsm.Keep, nil
}

func (f *vectorFilter) startCommit(version uint64, value []byte) {
	f.version = version
	f.vector = nil
	if h, err := decodeHeader(value); err == nil {
		if m, err := f.log.storedVector(commitID{version, h.digest}, h.rows); err == nil {
			f.vector = m
		}
	}
}

// dropRows sets f.value to the group without its marked rows, and reports whether it had any.
func (f *vectorFilter) dropRows(first uint32, value []byte) (changed bool) {
	g, err := decodeGroup(value)
	if err != nil {
		return false
	}
	f.rows, err = g.appendRows(f.rows[:0])
	if err != nil {
		return false
	}
	f.kept = f.kept[:0]
	rows := f.rows
	for i := range g.count {
		var row Row
		rest, ok := cutRow(rows, &row)
		if !ok {
			return false
		}
		if row.Op != dropped && f.vector.hides(first+i) {
			f.kept = append(f.kept, byte(dropped))
			changed = true
		} else {
			f.kept = append(f.kept, rows[:len(rows)-len(rest)]...)
		}
		rows = rest
	}
	if changed {
		f.value = appendGroup(f.value[:0], f.kept, g.count)
	}
	return changed
}
