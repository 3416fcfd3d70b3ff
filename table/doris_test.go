package table_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/table"
)

// The rules of Doris's merge-on-write tables. A gap in the indexes is a row in the delete vector.
func TestMergeOnWrite(t *testing.T) {
	for name, c := range map[string]struct {
		held, writes, rows string
		changes            []string
	}{
		"an absent key is inserted":    {"", "k=1:a", "k=1:a", []string{"2.0 insert k - 1:a"}},
		"a deleted key is inserted":    {"k=5:a -k", "k=1:b", "k=1:b", []string{"2.0 insert k - 1:b"}},
		"a live key is updated":        {"k=1:a", "k=2:b", "k=2:b", []string{"2.0 update k 1:a 2:b"}},
		"a patch logs the whole row":   {"k=1:a", "k+2:b", "k=2:ba", []string{"2.0 update k 1:a 2:ba"}},
		"a patch of an absent row":     {"", "k+2:b", "k=2:b", []string{"2.0 insert k - 2:b"}},
		"a delete has the old row":     {"k=9:a", "-k", "", []string{"2.0 delete k 9:a -"}},
		"a delete of nothing is void":  {"", "-k j=1:", "j=1:", []string{"2.1 insert j - 1:"}},
		"the highest sequence wins":    {"", "k=1:a k=3:b k=2:c", "k=3:b", []string{"2.1 insert k - 3:b"}},
		"a tie goes to the later":      {"k=2:a", "k=2:b k=2:c", "k=2:c", []string{"2.1 update k 2:a 2:c"}},
		"a lower sequence is ignored":  {"k=2:a", "k=1:b k+1:c -k=1:", "k=2:a", nil},
		"a delete with a sequence":     {"k=2:a", "-k=2:", "", []string{"2.0 delete k 2:a -"}},
		"insert and delete cancel out": {"", "k=1:a -k", "", nil},
		"delete and insert update":     {"k=5:a", "-k k=1:b", "k=1:b", []string{"2.1 update k 5:a 1:b"}},
		"update and delete delete":     {"k=1:a", "k=2:b -k -k", "", []string{"2.1 delete k 1:a -"}},
		"no writes are a version":      {"k=1:a", "", "k=1:a", nil},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, sequenced)
			n.write(strings.Fields(c.held)...)
			wantEqual(t, n.write(strings.Fields(c.writes)...), 2)
			for range 2 {
				wantEqual(t, n.rows(), c.rows)
				wantEqual(t, n.changes(2, binlog.Detail), c.changes)
				n.compact()
			}
			// Every write has its place in the log, whether it took effect or not.
			for i := range strings.Fields(c.writes) {
				wantIs(t, n.markBehindItsBack(2, uint32(i)), nil)
			}
		})
	}
}

// Doris corrects the later of two partial updates when it is published. Here they are made in turn.
func TestConcurrentPatchesOfOneRowAllCount(t *testing.T) {
	n := newNode(t, table.TableOptions{Patch: func(dst, old, patch []byte) ([]byte, error) {
		return append(append(dst, old...), patch...), nil
	}})
	var writers sync.WaitGroup
	for i := range 8 {
		writers.Add(1)
		go func() {
			defer writers.Done()
			for range 25 {
				n.write(fmt.Sprint("k+", i))
			}
		}()
	}
	writers.Wait()
	row := ""
	for c, err := range n.Log().Read(binlog.Range{}, binlog.Detail) {
		check(err)
		wantEqual(t, string(c.Before), row)
		row = string(c.After)
	}
	wantEqual(t, len(row), 200)
	wantEqual(t, n.rows(), "k="+row)
}

func TestMinDeltaFoldsFromTheRowBeforeTheRange(t *testing.T) {
	n := plainNode(t)
	n.write("k1=10", "k2=20")
	n.write("k1=20")
	n.write("k1=30", "k2=20")
	n.compact()
	wantEqual(t, n.changes(2, binlog.MinDelta), []string{"3.0 update k1 10 30"})
	wantEqual(t, n.changes(1, binlog.MinDelta), []string{"3.0 insert k1 - 30", "3.1 insert k2 - 20"})
	wantEqual(t, n.changes(1, binlog.AppendOnly), []string{"1.0 insert k1 - 10", "1.1 insert k2 - 20"})
}

func TestATruncateIsInTheLog(t *testing.T) {
	n, replica := plainNode(t), plainNode(t)
	n.write("1=a", "2=b", "3=c")
	must(replica.Clone(ctx, n.Table))
	n.apply(change(binlog.Insert, "4", "-", "d"), truncate, change(binlog.Insert, "2", "-", "e"))
	wantEqual(t, n.changes(2, binlog.Detail), []string{"2.1 truncate - - -", "2.2 insert 2 - e"})
	wantEqual(t, n.rows(), "2=e")
	wantEqual(t, show(n.SnapshotAt(1)), "1=a 2=b 3=c")
	must(replica.Clone(ctx, n.Table))
	replica.wantCopyOf(n)

	check(n.Log().Expire(2))
	wantIs(t, errOf(n.SnapshotAt(1)), binlog.ErrExpired, "cannot be undone")
}

func TestRowsOutliveTheLog(t *testing.T) {
	n := plainNode(t)
	n.write("a=1", "b=2")
	check(n.Log().SetRetention(binlog.Retention{MaxAge: 1}))
	n.reopen()
	wantEqual(t, n.Log().Floor(), 2)
	wantEqual(t, n.rows(), "a=1 b=2")
	check(n.Log().SetRetention(binlog.Retention{}))
	wantEqual(t, n.write("a=3"), 2)
	wantEqual(t, n.changes(0, binlog.Detail), []string{"2.0 update a 1 3"})
	wantEqual(t, show(n.SnapshotAt(1)), "a=1 b=2")
}
