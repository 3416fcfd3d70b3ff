package rocketmq_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/tidemark/tidemark/cmd/tidemark/internal/rocketmq"
	"github.com/tidemark/tidemark/cmd/tidemark/internal/rocketmq/logtest"
	"github.com/tidemark/tidemark/cq"
)

// https://github.com/apache/rocketmq/issues/7355
func TestAGapInAQueueStopsTheRun(t *testing.T) {
	log, ix := logtest.New(t, 4096), newIndex(t)
	before, other := log.Fill("t", 0, 0, 3), log.Fill("t", 1, 0, 2)
	after := log.Fill("t", 0, 7, 9)
	ix.mustFail(log.Dir, cq.ErrOutOfOrder, "expects offset 3, got 7")
	ix.wantRecords(before, other)
	if got := ix.store.Dispatched(); got != after[0].Entry.PhyOffset {
		t.Errorf("Dispatched = %d, want the start of %v", got, after[0])
	}
	ix.options.RestartOnGap = true
	ix.mustIndex(log.Dir)
	ix.wantRecords(other, after)
	ix.wantWarnings("jumps from offset 3 to 7")
}

func TestATopicThatIsMadeAgainStartsAfresh(t *testing.T) {
	for _, indexBetween := range []bool{false, true} {
		log, ix := logtest.New(t, 4096), newIndex(t)
		for queue := range int32(3) {
			log.Fill("t", queue, 0, 2)
		}
		for queue := range int32(3) {
			log.Fill("t", queue, 2, 4)
		}
		other := log.Fill("t2", 0, 0, 2)
		if indexBetween {
			ix.mustIndex(log.Dir)
		}
		// The new topic starts with a queue that the old one never used.
		unused, reused := log.Fill("t", 5, 0, 2), log.Fill("t", 1, 0, 1)
		reused = append(reused, log.Fill("t", 0, 0, 3)...)
		for range 2 {
			ix.mustIndex(log.Dir)
			ix.wantRecords(other, unused, reused)
		}
		ix.wantBounds("t", 2, 0, 0)
		ix.wantWarnings("deleted and made again")
	}
}

// https://github.com/apache/rocketmq/issues/10417
func TestALogThatLosesEverythingEmptiesTheIndex(t *testing.T) {
	log, ix := logtest.New(t, 1024), newIndex(t)
	log.Fill("t", 0, 500, 520)
	ix.mustIndex(log.Dir)
	log.LoseTail(0)
	ix.mustIndex(log.Dir)
	ix.wantBounds("t", 0, 500, 500)
	fresh := log.Fill("t", 0, 0, 1)
	ix.mustIndex(log.Dir)
	ix.wantRecords(fresh)
}

func TestAnotherBrokersLogChangesNothing(t *testing.T) {
	log, ix := logtest.New(t, 1024), newIndex(t)
	records := log.Fill("ours", 0, 0, 20)
	ix.mustIndex(log.Dir)
	for _, topic := range []string{"your", "a longer name"} { // The first has records of the same size.
		for _, messages := range []int64{3, 40} {
			other := logtest.New(t, 1024)
			other.Fill(topic, 0, 0, messages)
			ix.mustFail(other.Dir, rocketmq.ErrOtherLog)
			ix.wantRecords(records)
		}
	}
}

func TestATopicDeletedFromTheIndexStaysDeleted(t *testing.T) {
	log, ix := logtest.New(t, 1024), newIndex(t)
	kept := log.Fill("kept", 0, 0, 2)
	log.Fill("deleted", 0, 0, 2)
	ix.mustIndex(log.Dir)
	must(t, ix.store.DeleteTopic("deleted"))
	kept = append(kept, log.Fill("kept", 0, 2, 3)...)
	ix.mustIndex(log.Dir)
	ix.wantRecords(kept)
	ix.wantWarnings()
}

func TestTheLogOutrunsTheIndex(t *testing.T) {
	log, ix := logtest.New(t, 1024), newIndex(t)
	log.Fill("idle", 0, 0, 2)
	log.Fill("t", 0, 0, 2)
	ix.mustIndex(log.Dir)
	records := log.Fill("t", 0, 2, 30)
	must(t, errors.Join(os.Remove(log.Path(0)), os.Remove(log.Path(1024))))
	ix.mustIndex(log.Dir)
	ix.wantRecords(slices.DeleteFunc(records, func(r cq.Record) bool { return r.Entry.PhyOffset < 2048 }))
	ix.wantBounds("idle", 0, 2, 2)
	ix.wantWarnings("deleted before they were indexed")
}

// The log grows, loses its tail and is trimmed, in any order and any number of times between runs.
func TestTheIndexFollowsARandomLog(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		log, ix := logtest.New(t, 1024), newIndex(t)
		var all []cq.Record
		var start, clock int64
		grow := func() {
			m := logtest.Message{Topic: "t", Queue: random.Int32N(3), Body: make([]byte, 100*random.IntN(2))}
			for _, r := range all {
				if r.Queue.ID == m.Queue {
					m.Offset++
				}
			}
			clock++
			m.StoreTime = clock
			all = append(all, log.Append(m))
		}
		grow()
		ix.mustIndex(log.Dir)
		for range 100 {
			live := slices.IndexFunc(all, func(r cq.Record) bool { return r.Entry.PhyOffset >= start })
			switch step := random.IntN(10); {
			case step == 0 && len(all) > live+1:
				keep := live + 1 + random.IntN(len(all)-live-1)
				log.LoseTail(all[keep].Entry.PhyOffset)
				all = all[:keep]
			case step <= 2:
				if step == 1 && all[len(all)-1].Entry.PhyOffset >= start+1024 {
					ix.mustIndex(log.Dir)
					must(t, os.Remove(log.Path(start)))
					start += 1024
				}
				ix.mustIndex(log.Dir)
				ix.wantRecords(slices.DeleteFunc(slices.Clone(all), func(r cq.Record) bool { return r.Entry.PhyOffset < start }))
			default:
				grow()
			}
		}
	}
}

// A lone message must show without a full batch: https://github.com/apache/rocketmq/issues/8698.
func TestFollow(t *testing.T) {
	log, ix := logtest.New(t, 1024), newIndex(t)
	records := log.Fill("t", 0, 0, 1)
	opened, err := rocketmq.OpenLog(log.Dir)
	must(t, err)
	ctx, stop := context.WithCancelCause(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, err := rocketmq.Index(ctx, ix.store, opened, rocketmq.Options{Follow: true})
		stop(err)
	}()
	for _, next := range []int64{2, 3, 25} {
		records = append(records, log.Fill("t", 0, int64(len(records)), next)...)
		if err := ix.store.Wait(ctx, records[0].Queue, next-1); err != nil {
			t.Fatal(context.Cause(ctx))
		}
	}
	must(t, os.Remove(log.Path(0)))
	for ctx.Err() == nil && ix.store.MinPhyOffset() != 1024 {
		time.Sleep(time.Millisecond)
	}
	stop(nil)
	<-done
	ix.wantRecords(records[10:])
}

func TestALargeFileIsStreamed(t *testing.T) {
	log, ix := logtest.New(t, 64<<20), newIndex(t)
	record := log.Append(logtest.Message{Topic: "t", Body: make([]byte, 16<<20)})
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	ix.mustIndex(log.Dir)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 4<<20 {
		t.Errorf("allocated %d bytes", allocated)
	}
	ix.wantRecords([]cq.Record{record})
}

func TestRebuildFillsAnIndexThatLacksAQueue(t *testing.T) {
	log, ix := logtest.New(t, 1024), newIndex(t)
	log.Fill("x", 0, 0, 10) // The first file.
	lost, kept := log.Fill("lost", 0, 0, 2), log.Fill("kept", 0, 0, 2)
	ix.mustIndex(log.Dir)
	must(t, errors.Join(os.Remove(log.Path(0)), ix.store.Expire(1024), ix.store.DeleteTopic("lost")))
	ix.options.Rebuild = true
	ix.mustIndex(log.Dir)
	ix.wantRecords(lost, kept)
	ix.wantBounds("x", 0, 10, 10)
}

func TestRebuildKeepsTheEndsOfQueuesWhoseFilesWentSinceTheLastRun(t *testing.T) {
	log, ix := logtest.New(t, 1024), newIndex(t)
	log.Fill("early", 0, 0, 3)
	records := log.Fill("t", 0, 0, 30)
	ix.mustIndex(log.Dir)
	ix.options.Rebuild = true
	for _, start := range []int64{1024, 2048} {
		must(t, os.Remove(log.Path(start-1024)))
		ix.mustIndex(log.Dir)
		records = slices.DeleteFunc(records, func(r cq.Record) bool { return r.Entry.PhyOffset < start })
		ix.wantRecords(records)
		ix.wantBounds("early", 0, 3, 3)
		ix.wantWarnings()
	}
}

func TestRebuildFromALogThatEndsBelowTheMarkChangesNothing(t *testing.T) {
	log, short, ix := logtest.New(t, 1024), logtest.New(t, 1024), newIndex(t)
	records := log.Fill("t", 0, 0, 30)[15:]
	short.Fill("t", 0, 0, 12)
	ix.mustIndex(log.Dir)
	must(t, ix.store.Expire(records[0].Entry.PhyOffset))
	ix.options.Rebuild = true
	ix.mustFail(short.Dir, rocketmq.ErrOtherLog)
	ix.wantRecords(records)
	ix.mustIndex(log.Dir)
	ix.wantRecords(records)
	ix.wantWarnings()
}

func TestAWhollyExpiredTopicThatIsMadeAgainGetsAWarning(t *testing.T) {
	log, ix := logtest.New(t, 1024), newIndex(t)
	log.Fill("t", 0, 0, 3)
	other := log.Fill("u", 0, 0, 10)[7:]
	ix.mustIndex(log.Dir)
	must(t, os.Remove(log.Path(0)))
	fresh := log.Fill("t", 0, 0, 2)
	for range 2 {
		ix.mustIndex(log.Dir)
		ix.wantRecords(other, fresh)
	}
	ix.wantWarnings("deleted and made again")
}
