package dataset

import (
	"bytes"
	"fmt"
)

// Upserts makes the commits of a table, and knows the row that each key holds after them.
// A row is a Key and a value of RowBytes.
type Upserts struct {
	Commits int // made so far
	Keys    int // that have a row

	random Random
	latest []uint32 // for each key, the number of its last upsert, from 1
}

// Upsert is a row that is written, and the one that it replaces.
type Upsert struct {
	Key           Key
	Before, After []byte // Before is nil for a new key
}

// NewUpserts returns an empty table with room for about the given number of keys.
func NewUpserts(keys int) *Upserts {
	return &Upserts{latest: make([]uint32, max(keys/CommitRows, 1)*CommitRows)}
}

// Next makes the next commit. Each place in it draws from its own share of the keys, so that none comes twice.
func (u *Upserts) Next(commit *[CommitRows]Upsert) {
	for i := range commit {
		number := u.random.Below(len(u.latest)/CommitRows)*CommitRows + i
		commit[i].Key.Present(number)
		commit[i].Before = u.row(number)
		if commit[i].Before == nil {
			u.Keys++
		}
		u.latest[number] = uint32(u.Commits*CommitRows + i + 1)
		commit[i].After = u.row(number)
	}
	u.Commits++
}

func (u *Upserts) row(number int) []byte {
	if u.latest[number] == 0 {
		return nil
	}
	return rows.item(uint64(u.latest[number]))
}

// CheckRows runs a scan, and reports whether it gave exactly the table's rows, in order.
func (u *Upserts) CheckRows(scan func(visit func(key, value []byte) error) error) error {
	var want Key
	number, visited := 0, 0
	err := scan(func(key, value []byte) error {
		for number < len(u.latest) && u.latest[number] == 0 {
			number++
		}
		if number == len(u.latest) || !bytes.Equal(key, want.Present(number)) || !bytes.Equal(value, u.row(number)) {
			return fmt.Errorf("%q = %x is not row %d of the table", key, value, visited)
		}
		number++
		visited++
		return nil
	})
	if err == nil && visited != u.Keys {
		return fmt.Errorf("the scan gave %d rows, want %d", visited, u.Keys)
	}
	return err
}

// CheckChanges runs a replay, and reports whether it gave exactly the upserts that were made, in order.
func (u *Upserts) CheckChanges(replay func(visit func(version uint64, key, before, after []byte) error) error) error {
	var commit [CommitRows]Upsert
	again, visited := NewUpserts(len(u.latest)), 0
	err := replay(func(version uint64, key, before, after []byte) error {
		if visited%CommitRows == 0 {
			again.Next(&commit)
		}
		want := &commit[visited%CommitRows]
		isSame := bytes.Equal(key, want.Key[:]) && bytes.Equal(before, want.Before) && bytes.Equal(after, want.After)
		if version != uint64(again.Commits) || !isSame {
			return fmt.Errorf("the change of %q in version %d is not upsert %d", key, version, visited)
		}
		visited++
		return nil
	})
	if err == nil && visited != u.Commits*CommitRows {
		return fmt.Errorf("the replay gave %d changes, want %d", visited, u.Commits*CommitRows)
	}
	return err
}
