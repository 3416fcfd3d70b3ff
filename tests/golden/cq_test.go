package golden

import (
	"context"
	"slices"
	"testing"

	"github.com/tidemark/tidemark/cq"
	"github.com/tidemark/tidemark/lsm"
)

var (
	busy      = cq.Queue{Topic: "orders", ID: 0}
	quiet     = cq.Queue{Topic: "orders", ID: 7}
	expired   = cq.Queue{Topic: "früh", ID: 1}
	deleted   = cq.Queue{Topic: "deleted", ID: 0}
	restarted = cq.Queue{Topic: "restarted", ID: 3}
)

const (
	queueRecords = 900
	recordBytes  = 500
	firstLive    = 100 // The mark lies at this record,
	firstCut     = 880 // and the log was truncated at this one.
)

// commitLog returns the records that were appended, in order.
func commitLog() (records []cq.Record) {
	next := map[cq.Queue]int64{}
	for i := range int64(queueRecords) {
		q := busy
		switch {
		case i < 10:
			q = expired
		case i%50 == 1:
			q = deleted
		case i%50 == 2:
			q = restarted
		case i%9 == 0:
			q = quiet
		}
		records = append(records, cq.Record{Queue: q, Entry: cq.Entry{
			Offset: next[q], PhyOffset: i * recordBytes, Size: int32(recordBytes - i%97),
			TagsCode: (i%5 - 2) << (i % 3 * 20), StoreTime: 1_700_000_000_000 + i*3 - i%7,
		}})
		next[q]++
	}
	return records
}

func writeQueues(t *testing.T, dir string) {
	s, err := cq.Open(dir, nil)
	must(t, err)
	records := commitLog()
	must(t, s.Append(records[:500]))
	must(t, s.Compact(context.Background()))
	must(t, s.Append(records[500:700]))
	must(t, s.Flush())
	must(t, s.Append(records[700:]))
	must(t, s.Truncate(firstCut*recordBytes))
	must(t, s.DeleteTopic(deleted.Topic))
	must(t, s.RestartQueue(restarted, 5000))
	must(t, s.Expire(firstLive*recordBytes))
	wantSSTablesAndWAL(t, s.Metrics())
	must(t, s.Close())
}

func checkQueues(t *testing.T, dir string, engine lsm.Options) {
	records := commitLog()
	live := map[cq.Queue][]cq.Entry{}
	for _, r := range records[firstLive:firstCut] {
		live[r.Queue] = append(live[r.Queue], r.Entry)
	}
	s, err := cq.Open(dir, &cq.Options{Engine: engine})
	must(t, err)
	if writable(engine) {
		must(t, s.Append(records[801:802])) // The deleted topic must stay deleted.
	}
	topics, err := s.Topics()
	if err != nil || !slices.Equal(topics, []string{"früh", "orders", "restarted"}) {
		t.Errorf("topics = %q, %v", topics, err)
	}
	if mark, end := s.MinPhyOffset(), s.Dispatched(); mark != firstLive*recordBytes || end != firstCut*recordBytes {
		t.Errorf("the mark is %d, and dispatch resumes at %d", mark, end)
	}
	checkQueue(t, s, busy, live[busy][0].Offset, live[busy])
	checkQueue(t, s, quiet, live[quiet][0].Offset, live[quiet])
	checkQueue(t, s, expired, 10, nil)
	checkQueue(t, s, deleted, 0, nil)
	checkQueue(t, s, restarted, 5000, nil)
	must(t, s.Verify(context.Background()))
	must(t, s.Close())
}

func checkQueue(t *testing.T, s *cq.Store, q cq.Queue, wantFirst int64, want []cq.Entry) {
	t.Helper()
	first, next, err := s.Bounds(q)
	if err != nil || first != wantFirst || next != first+int64(len(want)) {
		t.Fatalf("%v: bounds = %d, %d, %v", q, first, next, err)
	}
	if got, err := s.Pull(nil, q, first, -1); err != nil || !slices.Equal(got, want) {
		t.Errorf("%v = %v, %v; want %v", q, got, err, want)
	}
}
