package salvage_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/cmd/tidemark/internal/salvage"
	"github.com/tidemark/tidemark/cq"
	"github.com/tidemark/tidemark/lsm"
)

func queueRecords() (records []cq.Record) {
	random := rand.New(rand.NewPCG(1, 1))
	for i := range int64(9000) {
		records = append(records, cq.Record{Queue: cq.Queue{Topic: "t", ID: int32(i % 3)}, Entry: cq.Entry{
			Offset: i / 3, PhyOffset: 1000 * i, Size: 1 + random.Int32N(999), TagsCode: int64(random.Int32()), StoreTime: i,
		}})
	}
	return records
}

func liveEntries(t *testing.T, store *cq.Store, records []cq.Record) (count int) {
	t.Helper()
	for id := range int32(3) {
		queue := cq.Queue{Topic: "t", ID: id}
		first, _, err := store.Bounds(queue)
		must(t, err)
		for entry, err := range store.Entries(queue, first) {
			if want := records[3*entry.Offset+int64(id)].Entry; err != nil || entry != want {
				t.Fatalf("got %v, %v; want %v", entry, err, want)
			}
			count++
		}
	}
	return count
}

func TestSalvagedQueuesAreRightAndCanBeFilledAgain(t *testing.T) {
	const expired = 700
	dir, records := t.TempDir(), queueRecords()
	store, err := cq.Open(dir, nil)
	must(t, err)
	must(t, errors.Join(store.Append(records[:6000]), store.Flush(), store.Append(records[6000:8900]), store.Flush()))
	for batch := range slices.Chunk(records[8900:], 10) {
		must(t, store.Append(batch))
	}
	oneBadBlock := damaged(t, dir, glob(t, dir, "*.sst")[0], flipAt(50))
	must(t, errors.Join(store.Expire(1000*expired), store.Close()))

	eachDamage(t, dir, func(t *testing.T, dir string, report *salvage.Report) {
		store, err := cq.Open(dir, nil)
		must(t, err)
		defer store.Close()
		if live := liveEntries(t, store, records); report.Complete() && live != len(records)-expired {
			t.Errorf("%d entries are left, and the report is %+v", live, report)
		}
		if len(report.Keys) > 0 {
			must(t, store.Truncate(store.MinPhyOffset()))
		}
		must(t, errors.Join(store.Append(records[store.Dispatched()/1000:]), store.Verify(context.Background())))
		if live := liveEntries(t, store, records); live != len(records)-expired {
			t.Errorf("%d entries after a replay", live)
		}
	})

	to, report := salvaged(t, oneBadBlock)
	store, err = cq.Open(to, nil)
	must(t, err)
	defer store.Close()
	if live := int64(liveEntries(t, store, records)); len(report.Queues) != 1 || live != 9000-report.Queues[0].First || live < 7500 {
		t.Errorf("one bad block left %d entries, and the report %+v", live, report)
	}
}

// commit has several groups of rows in every tenth version, so that blocks split it.
func commit(version uint64) binlog.Commit {
	c := binlog.Commit{Version: version, Deleted: []uint32{0}, Rows: make([]binlog.Row, 5)}
	if version%10 == 0 {
		c.Rows = make([]binlog.Row, 1500)
	}
	for i := range c.Rows {
		sum := sha256.Sum256(fmt.Append(nil, version, i))
		c.Rows[i] = binlog.Row{Op: binlog.Insert, Key: sum[:4], After: sum[:]}
	}
	return c
}

func openLog(t *testing.T, dir string, readOnly bool) (*binlog.Store, *binlog.Log) {
	store, err := binlog.Open(dir, &binlog.Options{Engine: lsm.Options{ReadOnly: readOnly}})
	must(t, err)
	t.Cleanup(func() { _ = store.Close() })
	log, err := store.Log("orders")
	must(t, err)
	return store, log
}

func readLog(t *testing.T, log *binlog.Log) string {
	sum := sha256.New()
	for change, err := range log.Read(binlog.Range{}, binlog.Detail) {
		must(t, err)
		sum.Write(append(change.After[:32:32], byte(change.Version), byte(change.Index)))
	}
	return fmt.Sprintf("%v %x", log.Versions(), sum.Sum(nil))
}

func TestASalvagedLogLacksJustWhatIsReportedAndACloneMendsIt(t *testing.T) {
	const flushed, last = 50, 59
	dir := t.TempDir()
	store, log := openLog(t, dir, false)
	for version := uint64(1); version <= last; version++ {
		_, err := log.Append(commit(version))
		must(t, err)
		if version == 30 || version == flushed {
			must(t, store.Flush())
		}
	}
	must(t, store.Close())
	_, source := openLog(t, dir, true)
	want := readLog(t, source)

	eachDamage(t, dir, func(t *testing.T, dir string, report *salvage.Report) {
		store, log := openLog(t, dir, false)
		for v := uint64(1); v <= last; v++ {
			held := slices.ContainsFunc(log.Versions(), func(r binlog.Range) bool { return r.First <= v && v <= r.Last })
			lost := slices.ContainsFunc(report.Versions, func(l salvage.LostVersions) bool { return l.First <= v && v <= l.Last })
			if held == lost && (v <= flushed || !report.Writes) {
				t.Fatalf("version %d: the log holds %v, and the report is %+v", v, log.Versions(), report)
			}
		}
		_, err := log.Clone(context.Background(), source)
		must(t, errors.Join(err, store.Verify(context.Background())))
		if got := readLog(t, log); got != want {
			t.Errorf("after a clone: %s, want %s", got, want)
		}
	})
}
