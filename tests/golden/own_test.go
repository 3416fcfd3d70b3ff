package golden

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/cq"
	"github.com/tidemark/tidemark/lsm"
)

// ownFamily is also the name of a family that both stores keep for themselves.
const ownFamily = "meta"

// ownRounds is how many appends a store gets. The last stays in the WAL.
const ownRounds = 3

func ownBatch(t *testing.T, store familyHolder, round int) *lsm.Batch {
	f, err := store.Family(ownFamily)
	must(t, err)
	var b lsm.Batch
	b.Set(f, []byte(numberedKey(round)), []byte(numberedValue(round)))
	b.Set(f, []byte("last"), fmt.Append(nil, round))
	return &b
}

func checkOwn(t *testing.T, store familyHolder) {
	want := map[string]string{"last": fmt.Sprint(ownRounds - 1)}
	for round := range ownRounds {
		want[numberedKey(round)] = numberedValue(round)
	}
	checkFamilies(t, store, map[string]map[string]string{ownFamily: want})
}

func writeQueuesWithOwn(t *testing.T, dir string) {
	// Eras are sized by the memtables. With these, each flush fills one, and chunks have parts in two.
	s, err := cq.Open(dir, &cq.Options{Engine: lsm.Options{MemtableBytes: 64 << 10}})
	must(t, err)
	records := commitLog()
	for round, batch := range [ownRounds][]cq.Record{records[:440], records[440:880], records[880:]} {
		must(t, s.Flush())
		awaitIdle(s.Metrics)
		must(t, s.AppendWith(batch, ownBatch(t, s, round)))
	}
	must(t, s.Close())
}

func checkQueuesWithOwn(t *testing.T, dir string, engine lsm.Options) {
	s, err := cq.Open(dir, &cq.Options{Engine: engine})
	must(t, err)
	want := map[cq.Queue][]cq.Entry{}
	for _, r := range commitLog() {
		want[r.Queue] = append(want[r.Queue], r.Entry)
	}
	for q, entries := range want {
		checkQueue(t, s, q, 0, entries)
	}
	topics, err := s.Topics()
	must(t, err)
	wantEqual(t, "topics", topics, []string{"deleted", "früh", "orders", "restarted"})
	checkOwn(t, s)
	must(t, s.Verify(context.Background()))
	must(t, s.Close())
}

// wideLateMarks are added to version 1, one before each round but the first. A chunk covers 256 rows.
var wideLateMarks = [ownRounds][]uint32{nil, {1, 511}, {257, 512}}

// wideCommit has a delete vector of several chunks.
func wideCommit(version uint64) binlog.Commit {
	c := binlog.Commit{Version: version, Time: time.Unix(1_700_000_000+int64(version), 0), Deleted: []uint32{0, 255, 256, 799}}
	for i := range 800 {
		c.Rows = append(c.Rows, binlog.Row{Op: binlog.Insert, Key: []byte{byte(i % 50)}, After: []byte{byte(version)}})
	}
	return c
}

var wideLogs = []string{"left", "right"}

func writeLogsWithOwn(t *testing.T, dir string) {
	s, err := binlog.Open(dir, nil)
	must(t, err)
	for round := range ownRounds {
		must(t, s.Flush())
		var commits []binlog.LogCommit
		for _, name := range wideLogs {
			l, err := s.Log(name)
			must(t, err)
			if marks := wideLateMarks[round]; marks != nil {
				must(t, l.MarkDeleted(1, marks...))
			}
			commits = append(commits, binlog.LogCommit{Log: l, Commit: wideCommit(uint64(round + 1))})
		}
		_, err := s.Append(commits, ownBatch(t, s, round))
		must(t, err)
	}
	l, err := s.Lookup(wideLogs[0])
	must(t, err)
	saveExport(t, beside(dir, "wide.export"), l.Export)
	must(t, s.Close())
}

func checkLogsWithOwn(t *testing.T, dir string, engine lsm.Options) {
	s, err := binlog.Open(dir, &binlog.Options{Engine: engine})
	must(t, err)
	wantEqual(t, "logs", s.Logs(), wideLogs)
	for _, name := range wideLogs {
		l, err := s.Lookup(name)
		must(t, err)
		checkWideLog(t, l)
	}
	checkOwn(t, s)
	must(t, s.Verify(context.Background()))
	must(t, s.Close())
}

func TestExportOfChunkedVectors(t *testing.T) {
	eachFormat(t, 2, func(t *testing.T, dir string) { checkWideLog(t, cloneLog(t, filepath.Join(dir, "wide.export"))) })
}

func checkWideLog(t *testing.T, l *binlog.Log) {
	var got, want []string
	for change, err := range l.Read(binlog.Range{}, binlog.Detail) {
		must(t, err)
		got = append(got, describeChange(change))
	}
	for version := uint64(1); version <= ownRounds; version++ {
		c := wideCommit(version)
		if version == 1 {
			c.Deleted = append(c.Deleted, slices.Concat(wideLateMarks[:]...)...)
		}
		want = append(want, describeCommit(c)...)
	}
	wantEqual(t, "changes of "+l.Name(), got, want)
}
