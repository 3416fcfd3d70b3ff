package table

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/lsm"
)

// spool holds a Txn that is larger than memory, as pieces that each become one version of one table:
//
//	'c'                         -> the commit's time. Writing it commits the Txn.
//	'p', piece u64              -> table | origin. It is deleted in the batch that applies the piece.
//	'r', piece u64, index u32   -> void u8 | op u8 | key | before | after
type spool struct {
	store  *Store
	rows   stored
	pieces uint64
}

const (
	committedTag = 'c'
	pieceTag     = 'p'
	changeTag    = 'r'
)

func pieceKey(tag byte, piece uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte{tag}, piece)
}

// newSpool returns an empty spool, also if an earlier one could not be dropped.
func (s *Store) newSpool() (*spool, error) {
	family, err := s.logs.Family(spoolFamily)
	if err != nil {
		return nil, err
	}
	var batch lsm.Batch
	batch.DeleteRange(family, nil, nil)
	return &spool{store: s, rows: stored{family: family}}, s.apply(&batch)
}

// leftSpool returns the spool that a crash left, or nil. It reports whether its Txn was committed, and when.
func (s *Store) leftSpool() (sp *spool, at time.Time, committed bool, err error) {
	if !slices.Contains(s.logs.Families(), spoolFamily) {
		return nil, at, false, nil
	}
	sp = &spool{store: s}
	sp.rows.family, err = s.logs.Family(spoolFamily)
	if err != nil {
		return nil, at, false, err
	}
	value, err := sp.rows.get([]byte{committedTag})
	d := base.Decoder{Rest: value}
	at = time.Unix(d.Varint(), d.Varint())
	if value != nil && !d.Done() {
		err = base.Corruptf("the time of a spooled commit is malformed")
	}
	return sp, at, value != nil, err
}

// finishSpool applies the rest of a Txn that was committed before a crash, and discards one that was not.
func (s *Store) finishSpool() error {
	sp, at, committed, err := s.leftSpool()
	if err == nil && committed {
		err = sp.applyPieces(at)
	}
	if err == nil && sp != nil {
		sp.drop()
	}
	return err
}

// add stores a draft's changes as the next piece.
func (sp *spool) add(d *draft, origin []byte) error {
	if len(origin) > binlog.MaxOriginBytes {
		return base.TooLarge("origin", len(origin), binlog.MaxOriginBytes)
	}
	sp.pieces++
	slices.Sort(d.void)
	prefix := slices.Grow(pieceKey(changeTag, sp.pieces), 4)
	return putAll(sp.rows.family, func(yield func(Row, error) bool) {
		var value []byte
		for i, change := range d.changes {
			_, void := slices.BinarySearch(d.void, uint32(i))
			value = append(value[:0], flag(void), byte(change.Op))
			for _, field := range [...][]byte{change.Key, change.Before, change.After} {
				value = base.AppendBytes(append(value, flag(field != nil)), field)
			}
			if !yield(Row{binary.BigEndian.AppendUint32(prefix, uint32(i)), value}, nil) {
				return
			}
		}
		yield(Row{pieceKey(pieceTag, sp.pieces), append(base.AppendBytes(nil, []byte(d.table.name)), origin...)}, nil)
	}, sp.store.apply)
}

// commit is Store.commit for the last drafts of a Txn that has spilled.
func (sp *spool) commit(drafts []*draft, at time.Time, own *lsm.Batch) error {
	for _, d := range drafts {
		if err := sp.add(d, d.origin); err != nil {
			return err
		}
		d.rows.truncate() // Free its memory and its scratch family.
		d.changes = nil
	}
	var batch lsm.Batch
	batch.Set(sp.rows.family, []byte{committedTag}, binary.AppendVarint(binary.AppendVarint(nil, at.Unix()), int64(at.Nanosecond())))
	batch.Append(own)
	if err := sp.store.apply(&batch); err != nil {
		return err
	}
	err := sp.applyPieces(at)
	if err != nil {
		err = fmt.Errorf("a commit is only partly applied, and the next Open finishes it: %w", err)
		sp.store.failure.Store(&err)
	}
	return err
}

// applyPieces commits the pieces that are left. No one else writes to their tables meanwhile.
func (sp *spool) applyPieces(at time.Time) error {
	return sp.eachPiece(func(piece uint64, table string, origin []byte) (err error) {
		t := sp.store.loaded(table) // Store.Table would fail once Close is waiting for this commit.
		if t == nil {
			t, err = sp.store.Table(table)
		}
		if err != nil {
			return err
		}
		d := t.newDraft(0)
		d.origin = origin
		err = sp.eachChange(piece, func(change binlog.Row, void bool) (err error) {
			if void {
				return d.logVoid(change)
			}
			_, err = d.apply(change, nil)
			return err
		})
		if err != nil {
			return err
		}
		var applied lsm.Batch
		applied.Delete(sp.rows.family, pieceKey(pieceTag, piece))
		return sp.store.commit([]*draft{d}, at, &applied)
	})
}

func (sp *spool) eachPiece(visit func(piece uint64, table string, origin []byte) error) error {
	for entry, err := range sp.rows.scan([]byte{pieceTag}, []byte{pieceTag + 1}) {
		if err != nil {
			return err
		}
		key, value := base.Decoder{Rest: entry.Key[1:]}, base.Decoder{Rest: entry.Value}
		piece, table := key.Uint64(), value.Bytes()
		if !key.Done() || value.Failed {
			return base.Corruptf("the spooled piece %x is malformed", entry.Key)
		}
		if err := visit(piece, string(table), value.Rest); err != nil {
			return err
		}
	}
	return nil
}

// eachChange gives changes that visit may keep.
func (sp *spool) eachChange(piece uint64, visit func(change binlog.Row, void bool) error) error {
	for entry, err := range sp.rows.scan(pieceKey(changeTag, piece), pieceKey(changeTag, piece+1)) {
		if err != nil {
			return err
		}
		d := base.Decoder{Rest: bytes.Clone(entry.Value)}
		field := func() []byte {
			present, data := d.Byte() == 1, d.Bytes()
			if !present {
				return nil
			}
			return data
		}
		void := d.Byte() == 1
		change := binlog.Row{Op: binlog.Op(d.Byte()), Key: field(), Before: field(), After: field()}
		if !d.Done() {
			return base.Corruptf("the spooled change %x is malformed", entry.Key)
		}
		if err := visit(change, void); err != nil {
			return err
		}
	}
	return nil
}

// drop deletes the spool, unless Open must still finish its commit.
func (sp *spool) drop() {
	s := sp.store
	if s.failure.Load() == nil {
		s.cleanedUp(s.dropFamily(spoolFamily))
	}
}
