package dataset

import (
	"maps"
	"slices"
	"testing"
)

func TestUpsertsAcceptOnlyWhatWasWritten(t *testing.T) {
	upserts, table := NewUpserts(200), map[string][]byte{}
	var log []Upsert
	for range 5 {
		var commit [CommitRows]Upsert
		upserts.Next(&commit)
		for _, u := range commit {
			u.Before = table[string(u.Key[:])]
			table[string(u.Key[:])] = u.After
			log = append(log, u)
		}
	}
	checkRows := func(keys []string) error {
		return upserts.CheckRows(func(visit func(key, value []byte) error) (err error) {
			for i := 0; i < len(keys) && err == nil; i++ {
				err = visit([]byte(keys[i]), table[keys[i]])
			}
			return err
		})
	}
	checkChanges := func(log []Upsert) error {
		return upserts.CheckChanges(func(visit func(version uint64, key, before, after []byte) error) (err error) {
			for i := 0; i < len(log) && err == nil; i++ {
				err = visit(uint64(i/CommitRows+1), log[i].Key[:], log[i].Before, log[i].After)
			}
			return err
		})
	}
	keys := slices.Sorted(maps.Keys(table))
	if rowsErr, changesErr := checkRows(keys), checkChanges(log); rowsErr != nil || changesErr != nil {
		t.Fatal(rowsErr, changesErr)
	}
	if checkRows(keys[:len(keys)-1]) == nil || checkChanges(log[:len(log)-1]) == nil {
		t.Error("a missing row passed")
	}
	table[keys[0]] = table[keys[1]]
	log[len(log)-1].Before = log[len(log)-1].After
	if checkRows(keys) == nil || checkChanges(log) == nil {
		t.Error("a wrong row passed")
	}
}
