package table_test

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"slices"
	"testing"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/table"
)

// Whatever a table's state and authors hold, the store is refused or opens the same way twice.
func FuzzStoredState(f *testing.F) {
	authors := binary.BigEndian.AppendUint64([]byte{1}, 77)
	for phase := range byte(5) {
		f.Add([]byte{1, phase, 0, 2, 0, 0, 0}, authors)
	}
	f.Add([]byte{1, 0, 1, 9, 3, 2, 1}, []byte{})
	f.Add([]byte{1, 0, 0, 1, 0, 0, 0}, authors[:4])
	f.Add([]byte{2}, authors)
	f.Fuzz(func(t *testing.T, state, authors []byte) {
		const generationAndName = "\x00\x00\x00\x00\x00\x00\x00\x01t"
		openForged(t, "$tables", map[string][]byte{"s" + generationAndName: state, "l" + generationAndName: authors})
	})
}

// The same holds for the spool of a large Txn that a crash cut short.
func FuzzStoredSpool(f *testing.F) {
	insert := []byte{0, byte(binlog.Insert), 1, 1, 'k', 0, 0, 1, 1, 'v'}
	f.Add([]byte{2, 2}, []byte("\x01torigin"), insert)
	f.Add([]byte{2, 2}, []byte("\x03new"), append([]byte{1}, insert[1:]...))
	f.Add([]byte{2, 2}, []byte("\x01t"), []byte{0, 9, 0, 0, 0, 0, 0, 0})
	f.Add([]byte{2, 2}, []byte("\x01t"), insert[:5])
	f.Add([]byte{2, 2}, []byte("\x00"), insert)
	f.Add([]byte{2}, []byte("\x05t"), insert)
	f.Fuzz(func(t *testing.T, commitTime, piece, change []byte) {
		const number = "\x00\x00\x00\x00\x00\x00\x00\x01"
		openForged(t, "$spool", map[string][]byte{"c": commitTime, "p" + number: piece, "r" + number + "\x00\x00\x00\x00": change})
	})
}

// openForged puts records into one of the families of a store with the table "t", and opens it again.
func openForged(t *testing.T, family string, records map[string][]byte) {
	n := plainNode(t).fill(2)
	forged := must(n.store.Binlog().Family(family))
	for key, value := range records {
		check(forged.Set([]byte(key), value))
	}
	check(n.store.Close())
	rows, err := storedRows(&n.options)
	refusals := []error{lsm.ErrCorrupt, lsm.ErrIncompatible, lsm.ErrTooLarge, fs.ErrInvalid}
	if slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) }) {
		return
	}
	wantIs(t, err, nil)
	wantEqual(t, must(storedRows(&n.options)), rows)
}

// storedRows opens a store, and renders the rows of each table that can be read.
func storedRows(options *table.Options) (map[string]string, error) {
	store, err := table.Open("db", options)
	if err != nil {
		return nil, err
	}
	rows := map[string]string{}
	for _, name := range store.Tables() {
		if snapshot, err := must(store.Lookup(name)).Snapshot(); err == nil {
			rows[name] = show(snapshot, nil)
		}
	}
	return rows, store.Close()
}
