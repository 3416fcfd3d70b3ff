package changestream

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
)

const scratchName = "changestream scratch"

// A scratch is the family that holds one load's indexes. It is made when first needed.
type scratch struct {
	store   *binlog.Store
	family  *lsm.Family
	indexes uint64
}

func (s *scratch) open() (err error) {
	if s.family != nil {
		return nil
	}
	if err := s.drop(); err != nil { // A killed load may have left one.
		return err
	}
	s.family, err = s.store.Family(scratchName)
	return err
}

func (s *scratch) drop() error {
	if !slices.Contains(s.store.Families(), scratchName) {
		return nil
	}
	return s.store.DropFamily(scratchName)
}

func (s *scratch) nextNumber() uint64 {
	s.indexes++
	return s.indexes
}

// An index finds rows by columns other than their key. Rows from before and after a column was added
// have different shapes, and each is found by those of the columns that it has.
//
// Rows with equal values form a list: the hash of the values holds its length and last entry, and the
// hash and a number each earlier entry. An entry is a key or, if the row has none, the row.
type index struct {
	scratch *scratch
	number  uint64 // keeps its hashes from other indexes'
	names   []byte
	columns image
	shapes  []image // the parts of columns that some row has, longest first
}

type entry struct{ key, row []byte }

// addIndexes returns the new, empty indexes that the kept changes need. A row without a key that is
// named by all its columns needs none, since the table finds it.
func (t *target) addIndexes() (added []*index) {
	p := t.pending
	needed := len(t.indexes) > 0 || slices.ContainsFunc(p.changes, func(c change) bool {
		return c.lookup != nil && (p.record.Key != "" || p.record.MixedColumns || string(c.lookup) != p.record.columns)
	})
	for _, c := range p.changes {
		if needed && c.lookup != nil && t.indexOn(c.lookup) == nil {
			s := t.loader.scratch
			x := &index{scratch: s, number: s.nextNumber(), names: c.lookup, columns: parseNames(c.lookup)}
			t.indexes = append(t.indexes, x)
			added = append(added, x)
		}
	}
	return added
}

func (t *target) indexOn(names []byte) *index {
	for _, x := range t.indexes {
		if bytes.Equal(x.names, names) {
			return x
		}
	}
	return nil
}

// update follows a change that replaced old.
func (x *index) update(change binlog.Row, old []byte) error {
	if change.Op == binlog.Truncate {
		x.number = x.scratch.nextNumber()
		x.shapes = nil
		return nil
	}
	if old != nil {
		if err := x.remove(change.Key, old); err != nil {
			return err
		}
	}
	if change.Op == binlog.Delete {
		return nil
	}
	return x.add(change.Key, change.After)
}

// shared returns a row's values in those of the index's columns that it has.
func (x *index) shared(row []byte) (values image) {
	columns := image(nil).parse(row)
	finder := columns.finder()
	for _, c := range x.columns {
		if at := finder.find(c.name); at >= 0 {
			values = append(values, column{c.name, respell(columns[at].value)})
		}
	}
	return values
}

func (x *index) list(values image) (*list, error) {
	if err := x.scratch.open(); err != nil {
		return nil, err
	}
	sum := sha256.Sum256(values.appendObject(binary.BigEndian.AppendUint64(nil, x.number)))
	l := &list{family: x.scratch.family, hash: sum[:16:16]}
	head, found, err := get(l.family, l.hash)
	if found {
		l.length = binary.BigEndian.Uint64(head)
		l.last = head[8:]
	}
	return l, err
}

func encodeEntry(key, row []byte) []byte {
	if len(key) > 0 {
		return append([]byte{'k'}, key...)
	}
	return append([]byte{'r'}, row...)
}

func (x *index) add(key, row []byte) error {
	values := x.shared(row)
	if len(values) == 0 {
		return nil
	}
	names := values.appendNames(nil)
	if !slices.ContainsFunc(x.shapes, func(s image) bool { return bytes.Equal(s.appendNames(nil), names) }) {
		x.shapes = append(x.shapes, parseNames(names))
		slices.SortStableFunc(x.shapes, func(a, b image) int { return len(b) - len(a) })
	}
	l, err := x.list(values)
	if err != nil {
		return err
	}
	return l.push(encodeEntry(key, row))
}

func (x *index) remove(key, row []byte) error {
	l, err := x.list(x.shared(row))
	if err != nil {
		return err
	}
	return l.remove(encodeEntry(key, row))
}

// find returns a row that agrees with before in the columns that both have, and in as many as possible.
func (x *index) find(before []byte) (entry, bool, error) {
	wanted := image(nil).parse(before)
	for _, shape := range x.shapes {
		values, _ := wanted.project(nil, shape)
		l, err := x.list(values)
		switch {
		case err != nil:
			return entry{}, false, err
		case l.length == 0:
		case l.last[0] == 'k':
			return entry{key: l.last[1:]}, true, nil
		default:
			return entry{row: l.last[1:]}, true, nil
		}
	}
	return entry{}, false, nil
}

type list struct {
	family *lsm.Family
	hash   []byte
	length uint64
	last   []byte
}

func (l *list) key(position uint64) []byte { return binary.BigEndian.AppendUint64(l.hash, position) }

func (l *list) setHead(length uint64, last []byte) error {
	if length == 0 {
		return l.family.Delete(l.hash)
	}
	return l.family.Set(l.hash, append(binary.BigEndian.AppendUint64(nil, length), last...))
}

func (l *list) push(entry []byte) error {
	if l.length > 0 {
		if err := l.family.Set(l.key(l.length), l.last); err != nil {
			return err
		}
	}
	return l.setHead(l.length+1, entry)
}

// remove puts the last entry in the place of one that equals entry. That is usually the last itself.
func (l *list) remove(entry []byte) error {
	at, held := l.length, l.last
	for at > 1 && !bytes.Equal(held, entry) {
		at--
		var err error
		held, err = l.family.Get(l.key(at))
		if err != nil {
			return err
		}
	}
	switch {
	case !bytes.Equal(held, entry):
		return nil
	case l.length == 1:
		return l.setHead(0, nil)
	case at < l.length:
		if err := l.family.Set(l.key(at), l.last); err != nil {
			return err
		}
	}
	last, err := l.family.Get(l.key(l.length - 1))
	if err != nil {
		return err
	}
	return errors.Join(l.setHead(l.length-1, last), l.family.Delete(l.key(l.length-1)))
}
