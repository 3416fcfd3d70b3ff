package changestream

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/table"
	"github.com/tidemark/tidemark/vfs"
)

// logsOnly returns a store whose log public.t was written without a table, and has expired below floor.
func logsOnly(t *testing.T, floor uint64, commits ...binlog.Commit) *table.Store {
	fs := vfs.NewMem()
	logs, err := binlog.Open("db", &binlog.Options{Engine: lsm.Options{FS: fs}})
	must(t, err)
	log, err := logs.Log("public.t")
	must(t, err)
	for _, c := range commits {
		c.Origin[len(originMagic)] = 1
		_, err := log.Append(c)
		must(t, err)
	}
	must(t, errors.Join(log.Expire(floor), logs.Close()))
	return openStoreOn(t, fs)
}

func logged(op binlog.Op, key, before, after string) binlog.Row {
	orNil := func(text string) []byte { return append([]byte(nil), text...) }
	return binlog.Row{Op: op, Key: orNil(key), Before: orNil(before), After: orNil(after)}
}

func commitAt(lsn uint64, rows ...binlog.Row) binlog.Commit {
	return binlog.Commit{Rows: rows, Origin: origin{mark: markOfLSN(lsn)}.append(nil)}
}

func insertOf(row string) binlog.Row { return logged(binlog.Insert, row, "", row) }

func TestALogWithoutATableGoesOnFromItsLSNs(t *testing.T) {
	commits := func() []binlog.Commit {
		return []binlog.Commit{commitAt(10, insertOf(`{"id":10}`)), commitAt(20, insertOf(`{"id":20}`))}
	}
	for _, floor := range []uint64{1, 2} {
		store := logsOnly(t, floor, commits()...)
		if _, err := tryLoad(t, store, insertAt(5)); !errors.Is(err, binlog.ErrConflict) {
			t.Errorf("another server's transaction gave %v", err)
		}
		if added := load(t, store, insertAt(10)+insertAt(20)+insertAt(30)); added != 1 {
			t.Errorf("added %d commits, want 1", added)
		}
		wantList(t, state(t, store, "public.t"), []string{`{"id":10}`, `{"id":20}`, `{"id":30}`}[floor-1:]...)
	}
}

func TestALogWithoutATableGoesOnFromItsFingerprints(t *testing.T) {
	events := []string{
		snapshotAt(10, "first", `{"v":0}`), snapshotAt(10, "true", `{"v":1}`), snapshotAt(10, "last", `{"v":2}`),
		at(20, "c", "null", `{"v":3}`), at(21, "c", "null", `{"v":4}`), at(22, "c", "null", `{"v":5}`), at(23, "c", "null", `{"v":6}`),
	}
	// stored gives the commits of a load that ended after count events.
	stored := func(count int) (commits []binlog.Commit, rows []string) {
		var c chain
		var o origin
		for i, line := range events[:count] {
			var e event
			must(t, new(debezium).decode([]byte(line), &e))
			c.add(&e)
			if i == 0 || i == 3 {
				commits = append(commits, binlog.Commit{Time: time.UnixMilli(e.millis)})
				o.first = c.last
			}
			o.mark = c.mark()
			last := &commits[len(commits)-1]
			rows = append(rows, string(e.after.appendObject(nil)))
			last.Rows = append(last.Rows, logged(binlog.Insert, "", "", rows[i]))
			last.Origin = o.append(nil)
		}
		return commits, rows
	}
	_, want := stored(len(events))
	for count := 1; count <= len(events); count++ {
		for _, from := range slices.Compact([]int{0, max(count-1, 3)}) {
			if from > count {
				continue
			}
			commits, _ := stored(count)
			store := logsOnly(t, 1, commits...)
			load(t, store, stream(events[from:]...))
			load(t, store, stream(events...))
			wantList(t, state(t, store, "public.t"), want...)
		}
	}
}

func TestALogWhoseKeyCameLateIsReplayedAndRepaired(t *testing.T) {
	store := logsOnly(t, 1,
		commitAt(1, logged(binlog.Insert, "", "", `{"id":1,"n":0}`), logged(binlog.Insert, "", "", `{"id":2,"n":0}`)),
		commitAt(2, logged(binlog.Delete, `{"id":2}`, `{"id":2}`, ""), logged(binlog.Update, `{"id":1}`, `{"id":1}`, `{"id":1,"n":1}`)))
	wantList(t, state(t, store, "public.t"), `{"id":1,"n":1}`)
	wantWarnings(t, warnings(t, store, walTransaction(3, walRow("I", "", `{"id":3,"n":0}`))), "earlier release")
	must(t, lookup(t, store, "public.t").Expire(4))
	wantList(t, state(t, store, "public.t"), `{"id":1,"n":1}`, `{"id":3,"n":0}`)
}
