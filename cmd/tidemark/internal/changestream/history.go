package changestream

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
)

const (
	familyName = "changestream"
	framedKey  = "\x00framed" // No table's name is empty.

	// A history keeps at least this many entries, and all those of commits that the log holds.
	rememberedEntries = 1 << 20
)

// The kinds of a table's keys. The package's comment has their layout.
const (
	recordEntry   = 'r'
	deleteEntry   = 'd'
	lsnEntry      = 'l'
	timeEntry     = 't'
	importedEntry = 'o'
	attemptEntry  = 'a'
)

// A record is what loads know of a table.
type record struct {
	Mark         string `json:"mark"` // of the log's last commit; if that differs, the record is not this log's
	Database     string `json:"db,omitempty"`
	Server       string `json:"server,omitempty"`
	Form         form   `json:"form,omitempty"`
	Key          string `json:"key,omitempty"` // the names of the key columns, or mixedKeys
	MixedColumns bool   `json:"mixed,omitempty"`
	Imported     bool   `json:"imported,omitempty"`
	EndsInDelete bool   `json:"delete,omitempty"`
	StreamMillis int64  `json:"streamed,omitempty"` // of the newest change that was no snapshot's

	Snapshot snapshotState `json:"snapshot"`
	LSNs     tally         `json:"lsns"`
	Times    tally         `json:"times"`

	columns string // their names, which the log's origin stores
}

// A tally describes a table's entries of one kind, which are in the order of their places.
type tally struct {
	Horizon uint64 `json:"horizon,omitempty"` // entries below it have been forgotten
	Newest  uint64 `json:"newest,omitempty"`
	// The entries since a version of the log: how many, and the lowest place.
	Since  uint64 `json:"since,omitempty"`
	Count  int    `json:"count,omitempty"`
	Lowest uint64 `json:"lowest,omitempty"`
}

type historyKey struct {
	kind  byte
	place uint64 // an LSN or a time
	id    fingerprint
}

// A history is one table's part of the family.
type history struct {
	family *lsm.Family
	prefix []byte
	keep   int
}

func newHistory(family *lsm.Family, name string) history {
	prefix := append(binary.AppendUvarint(nil, uint64(len(name))), name...)
	return history{family: family, prefix: slices.Clip(prefix), keep: rememberedEntries}
}

func (h history) key(kind byte, rest ...byte) []byte {
	return slices.Concat(h.prefix, []byte{kind}, rest)
}

func (h history) entryKey(k historyKey) []byte {
	var rest [8 + len(k.id)]byte
	binary.BigEndian.PutUint64(rest[:], k.place)
	copy(rest[8:], k.id[:])
	return h.key(k.kind, rest[:]...)
}

func (h history) get(k historyKey) (value []byte, found bool, err error) {
	return get(h.family, h.entryKey(k))
}

func get(family *lsm.Family, key []byte) (value []byte, found bool, err error) {
	value, err = family.Get(key)
	if errors.Is(err, lsm.ErrNotFound) {
		return nil, false, nil
	}
	return value, err == nil, err
}

// add stores an entry. Once retention has passed enough newer ones, it forgets the oldest.
func (h history) add(b *lsm.Batch, r *record, k historyKey, value []byte, log *binlog.Log) {
	s := r.tallyOf(k)
	if s.Count >= h.keep && log.Floor() >= s.Since && log.Next() > s.Since {
		if horizon := min(s.Lowest, k.place); horizon > s.Horizon {
			// Entries with no time are at place 0, and stay.
			b.DeleteRange(h.family, h.entryKey(historyKey{kind: k.kind, place: 1}), h.entryKey(historyKey{kind: k.kind, place: horizon}))
			s.Horizon = horizon
		}
		s.Count = 0
	}
	h.remember(b, r, k, value, log)
}

func (r *record) tallyOf(k historyKey) *tally {
	if k.kind == lsnEntry {
		return &r.LSNs
	}
	return &r.Times
}

// remember stores an entry, and forgets none.
func (h history) remember(b *lsm.Batch, r *record, k historyKey, value []byte, log *binlog.Log) {
	s := r.tallyOf(k)
	if s.Count == 0 {
		s.Since = log.Next()
		s.Lowest = k.place
	}
	s.Count++
	s.Lowest = min(s.Lowest, k.place)
	s.Newest = max(s.Newest, k.place)
	b.Set(h.family, h.entryKey(k), value)
}

func (h history) record() (r record, found bool, err error) {
	stored, found, err := get(h.family, h.key(recordEntry))
	if found && json.Unmarshal(stored, &r) != nil {
		return r, false, fmt.Errorf("%w: the record of its loads cannot be read", lsm.ErrCorrupt)
	}
	return r, found, err
}

func (h history) setRecord(b *lsm.Batch, r *record) error {
	stored, err := json.Marshal(r)
	b.Set(h.family, h.key(recordEntry), stored)
	return err
}

func (h history) clear(b *lsm.Batch) { b.DeleteRange(h.family, h.key(0), h.key(0xff)) }

// A deletedRow may be the first half of a changed key, whose insert takes unchanged values from it.
type deletedRow struct {
	place fingerprint
	row   []byte
}

func (h history) setLastDelete(b *lsm.Batch, r *record, d *deletedRow) {
	if d != nil {
		b.Set(h.family, h.key(deleteEntry), slices.Concat(d.place[:], d.row))
	} else if r.EndsInDelete {
		b.Delete(h.family, h.key(deleteEntry))
	}
	r.EndsInDelete = d != nil
}

func (h history) lastDelete() (*deletedRow, error) {
	stored, found, err := get(h.family, h.key(deleteEntry))
	if !found {
		return nil, err
	}
	var d deletedRow
	d.row = stored[copy(d.place[:], stored):]
	return &d, nil
}
