package rocketmq_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/cmd/tidemark/internal/rocketmq"
	"github.com/tidemark/tidemark/cmd/tidemark/internal/rocketmq/logtest"
	"github.com/tidemark/tidemark/cq"
)

func TestAFolderThatIsNoLogChangesNothing(t *testing.T) {
	log, ix := logtest.New(t, 1024), newIndex(t)
	records := log.Fill("t", 0, 0, 20)
	ix.mustIndex(log.Dir)
	for _, ix.options.Rebuild = range []bool{false, true} {
		for _, start := range []int64{0, 1024, 1 << 40} {
			misplaced := logtest.Message{Topic: "t"}.Encode(7)
			for _, content := range [][]byte{[]byte("some notes\n"), nil, classicFile(100, 2000), misplaced} {
				dir := t.TempDir()
				writeFile(t, filepath.Join(dir, offsetName(start)), content)
				ix.mustFail(dir, rocketmq.ErrNotALog, dir)
			}
		}
		blank := t.TempDir()
		writeFile(t, filepath.Join(blank, offsetName(1<<40)), make([]byte, 1024))
		ix.mustFail(blank, rocketmq.ErrOtherLog)
	}
	ix.wantRecords(records)
}

// cutLog writes ten messages, and moves the end back to the sixth as a broker does: without zeroing.
func cutLog(t *testing.T, beforeCut func(dir string)) (*logtest.Log, []cq.Record) {
	log := logtest.New(t, 4096)
	records := log.Fill("t", 0, 0, 10)
	beforeCut(log.Dir)
	log.End = records[5].Entry.PhyOffset
	return log, records[:5]
}

func TestDroppedRecordsAfterTheEnd(t *testing.T) {
	for _, test := range []struct {
		name, topic, body string
		indexedBefore     bool
	}{
		{"a new index", "t", "short", false},
		{"an index that holds them", "t", "short", true},
		{"a topic that the index has not seen", "u", "short", true},
		{"records that line up, and a gap", "u", "same size", false},
	} {
		t.Run(test.name, func(t *testing.T) {
			ix := newIndex(t)
			log, live := cutLog(t, func(dir string) {
				if test.indexedBefore {
					ix.mustIndex(dir)
				}
			})
			live = append(live, log.Append(logtest.Message{Topic: test.topic, Offset: 5, StoreTime: 9000, Body: []byte(test.body)}))
			ix.mustFail(log.Dir, rocketmq.ErrOldTail, "failover")
			ix.wantRecords(live)
			ix.options.End = log.End
			ix.mustIndex(log.Dir)
			ix.wantRecords(live)
		})
	}
}

func TestTheEndDropsRecordsThatLineUp(t *testing.T) {
	ix := newIndex(t)
	log, live := cutLog(t, func(string) {})
	live = append(live, log.Append(logtest.Message{Topic: "t", Offset: 5, StoreTime: 9000, Body: []byte("same size")}))
	ix.mustIndex(log.Dir)
	ix.wantWarnings("store times fall")
	for _, ix.options.End = range []int64{log.End - 1, 1 << 30} {
		if _, err := ix.index(log.Dir); err == nil || !strings.Contains(err.Error(), "no record") {
			t.Errorf("an end at %d gave %v", ix.options.End, err)
		}
	}
	ix.wantBounds("t", 0, 0, 10)
	ix.options.End = log.End
	ix.mustIndex(log.Dir)
	ix.wantRecords(live)
}

func TestFollowWaitsAtDroppedRecordsButNotAtOlderDamage(t *testing.T) {
	ix := newIndex(t)
	log, live := cutLog(t, func(string) {})
	live = append(live, log.Append(logtest.Message{Topic: "t", Offset: 5}))
	ctx, stop := context.WithCancelCause(context.Background())
	waiting := make(chan string, 10)
	follow := func(store *cq.Store) error {
		opened, err := rocketmq.OpenLog(log.Dir)
		if err == nil {
			_, err = rocketmq.Index(ctx, store, opened, rocketmq.Options{Follow: true, Warn: func(m string) { waiting <- m }})
		}
		return err
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		stop(follow(ix.store))
	}()
	select {
	case <-waiting:
	case <-done:
		t.Fatal(context.Cause(ctx))
	}
	live = append(live, log.Fill("t", 0, 6, 60)...)
	if err := ix.store.Wait(ctx, live[0].Queue, 59); err != nil {
		t.Fatal(context.Cause(ctx))
	}
	stop(nil)
	<-done
	ix.wantRecords(live)

	log.WriteAt([]byte("X"), 90)
	if err := follow(newIndex(t).store); !errors.Is(err, rocketmq.ErrDamaged) || errors.Is(err, rocketmq.ErrOldTail) {
		t.Errorf("damage in an older file gave %v", err)
	}
}

func TestALogInSeveralFolders(t *testing.T) {
	log, ix, other := logtest.New(t, 1024), newIndex(t), t.TempDir()
	records := log.Fill("t", 0, 0, 35)
	move := func(start int64) { must(t, os.Rename(log.Path(start), filepath.Join(other, offsetName(start)))) }
	move(3072)
	ix.mustIndex(log.Dir)
	ix.wantWarnings("storePathCommitLog")
	move(1024)
	newIndex(t).mustFail(log.Dir, rocketmq.ErrDamaged, "storePathCommitLog")
	for _, ix := range []*index{ix, newIndex(t)} {
		ix.mustIndex(other + "," + log.Dir)
		ix.wantRecords(records)
		ix.wantWarnings()
	}
	if _, err := ix.index(other + "," + other); err == nil {
		t.Error("a file was taken from two folders")
	}
}

func TestATopicWithBatchQueuesIsSkippedWhole(t *testing.T) {
	log, ix := logtest.New(t, 4096), newIndex(t)
	log.Fill("batches", 0, 0, 2)
	log.Append(logtest.Message{Topic: "batches", Offset: 2, Flags: logtest.InnerBatch})
	log.Fill("batches", 0, 12, 13)
	records := log.Fill("t", 0, 0, 2)
	for i := range int64(2) {
		ix.mustIndex(log.Dir)
		ix.wantRecords(records)
		ix.wantWarnings(`"batches" has inner batches`)
		ix.reopen()
		log.Fill("batches", 0, 13+i, 14+i)
		records = slices.Concat(records, log.Fill("t", 0, 2+i, 3+i))
	}
}

func TestAStoreThatMovedToDLedgerSaysSo(t *testing.T) {
	log, ix := logtest.New(t, 1024), newIndex(t)
	records := log.Fill("t", 0, 0, 3)
	store := filepath.Dir(log.Dir)
	writeFile(t, filepath.Join(store, "dledger-n0", "data", offsetName(1024)), []byte{0, 0, 0, 1})
	ix.mustFail(store, rocketmq.ErrDLedger)
	ix.mustFail(log.Dir, rocketmq.ErrDLedger)
	ix.wantRecords(records)
	must(t, os.RemoveAll(log.Dir))
	ix.mustFail(store, rocketmq.ErrDLedger)
}

func TestAnotherBrokersRecordChecksumIsNoDamage(t *testing.T) {
	log, ix := logtest.New(t, 1024), newIndex(t)
	forwarded := log.Append(logtest.Message{Topic: "t", Properties: logtest.Properties("__CRC32#", "1234567890")})
	records := log.Fill("t", 0, 1, 2)
	ix.mustIndex(log.Dir)
	ix.wantRecords([]cq.Record{forwarded}, records)
}
