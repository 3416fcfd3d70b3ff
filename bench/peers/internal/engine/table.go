package engine

import (
	"fmt"

	"github.com/golang/snappy"

	"github.com/tidemark/tidemark/bench/internal/dataset"
)

// Table is a primary-key table that logs its changes. What a visitor is given holds until it returns.
type Table interface {
	Store
	// Upsert stores rows of distinct keys, and logs each with the row that it replaces, as the next version.
	Upsert(rows []Pair) error
	Rows(visit func(key, value []byte) error) error
	Changes(visit func(version uint64, key, before, after []byte) error) error
}

// OpenTable opens a store with one table, on Tidemark, RocksDB or Pebble.
func OpenTable(c Config) (Table, error) {
	if c.Engine == Tidemark {
		return OpenTidemarkTable(c)
	}
	db, err := openFullPeer(c, tableKeys)
	return &tableLayout{fullPeer: db}, err
}

// tableLayout reads the old rows, and then sets the new ones and the commit's changes in one batch.
//
//	row      key              ->  value
//	changes  ff, version u64  ->  snappy of, for each row: key, beforeLen u16, before, after
type tableLayout struct {
	fullPeer
	version uint64

	keys                      [][]byte
	batch                     []Pair
	changeKey, changes, coded []byte
}

func (l *tableLayout) Upsert(rows []Pair) error {
	l.keys = l.keys[:0]
	for _, row := range rows {
		l.keys = append(l.keys, row.Key)
	}
	l.changes = l.changes[:0]
	next := 0
	err := l.getEach(l.keys, func(key, before []byte) error {
		l.changes = bigEndian.AppendUint16(append(l.changes, key...), uint16(len(before)))
		l.changes = append(append(l.changes, before...), rows[next].Value...)
		next++
		return nil
	})
	if err != nil {
		return err
	}
	l.version++
	l.changeKey = bigEndian.AppendUint64(append(l.changeKey[:0], sidePrefix), l.version)
	l.coded = snappy.Encode(l.coded[:cap(l.coded)], l.changes)
	l.batch = append(append(l.batch[:0], rows...), Pair{l.changeKey, l.coded})
	return l.Write(l.batch)
}

func (l *tableLayout) Rows(visit func(key, value []byte) error) error {
	return l.Scan(nil, []byte{sidePrefix}, Unlimited, visit)
}

func (l *tableLayout) Changes(visit func(version uint64, key, before, after []byte) error) error {
	const beforeAt = dataset.KeyBytes + 2
	return l.Scan([]byte{sidePrefix}, nil, Unlimited, func(key, value []byte) error {
		changes, err := snappy.Decode(l.changes[:cap(l.changes)], value)
		for err == nil && len(changes) >= beforeAt {
			afterAt := beforeAt + int(bigEndian.Uint16(changes[dataset.KeyBytes:]))
			end := afterAt + dataset.RowBytes
			if end > len(changes) {
				return fmt.Errorf("the changes under %x are cut short", key)
			}
			err = visit(bigEndian.Uint64(key[1:]), changes[:dataset.KeyBytes], changes[beforeAt:afterAt], changes[afterAt:end])
			changes = changes[end:]
		}
		return err
	})
}
