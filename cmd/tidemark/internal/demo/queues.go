package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tidemark/tidemark/cq"
	"github.com/tidemark/tidemark/lsm"
)

const (
	queueCount     = 1000
	queuesPerTopic = 8
	batchRecords   = 256
	pullEntries    = 32
)

// A QueueReport is what [Queues] measured.
type QueueReport struct {
	Queues       int   `json:"queues"`
	Indexed      Rate  `json:"indexed"` // messages, until all are in synced tables
	Pulls        Rate  `json:"pulls"`
	Pulled       int64 `json:"pulled"` // entries
	MinPhyOffset int64 `json:"min_phy_offset"`
	Expired      Rate  `json:"expired"` // entries, until they have left the disk
	BytesBefore  int64 `json:"bytes_before"`
	BytesAfter   int64 `json:"bytes_after"`
}

// A broker makes up messages, as if they were appended to a commit log.
type broker struct {
	store  *cq.Store
	random *rand.Rand
	queues []cq.Queue
	next   []int64 // of each queue
}

// Queues indexes messages in a new store in dir, pulls some, and expires the older half.
func Queues(ctx context.Context, dir string, messages int64) (report QueueReport, err error) {
	store, err := cq.Open(dir, nil)
	if err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	b := &broker{store: store, random: rand.New(rand.NewPCG(1, 2)), next: make([]int64, queueCount)}
	for i := range queueCount {
		b.queues = append(b.queues, cq.Queue{Topic: fmt.Sprint("topic-", i/queuesPerTopic), ID: int32(i % queuesPerTopic)})
	}
	report.Queues = queueCount

	started := time.Now()
	if err := b.index(ctx, messages/2); err != nil {
		return report, err
	}
	report.MinPhyOffset = store.Dispatched()
	if err := cmp.Or(b.index(ctx, messages-messages/2), store.Flush()); err != nil {
		return report, err
	}
	report.Indexed = rateSince(started, messages)
	// Compact before each of the two sizes is taken, so that they differ by expiry alone.
	if err := store.Compact(ctx); err != nil {
		return report, err
	}
	report.BytesBefore = tableBytes(store.Metrics())

	started, pulls := time.Now(), max(messages/40, 1)
	report.Pulled, err = b.pull(ctx, pulls)
	if err != nil {
		return report, err
	}
	report.Pulls = rateSince(started, pulls)

	started = time.Now()
	if err := cmp.Or(store.Expire(report.MinPhyOffset), store.Compact(ctx)); err != nil {
		return report, err
	}
	report.Expired = rateSince(started, messages/2)
	report.BytesAfter = tableBytes(store.Metrics())
	return report, b.checkExpired(messages / 2)
}

func (b *broker) index(ctx context.Context, messages int64) error {
	tags := []int64{cq.TagsCode("created"), cq.TagsCode("paid"), cq.TagsCode("shipped")}
	batch, end := make([]cq.Record, 0, batchRecords), b.store.Dispatched()
	for ; messages > 0; messages -= int64(len(batch)) {
		batch = batch[:min(messages, batchRecords)]
		now := time.Now().UnixMilli()
		for i := range batch {
			q, size := b.random.IntN(queueCount), 200+b.random.Int32N(800)
			batch[i] = cq.Record{Queue: b.queues[q], Entry: cq.Entry{
				Offset: b.next[q], PhyOffset: end, Size: size, TagsCode: tags[b.random.IntN(len(tags))], StoreTime: now,
			}}
			b.next[q]++
			end += int64(size)
		}
		if err := cmp.Or(b.store.Append(batch), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func (b *broker) pull(ctx context.Context, pulls int64) (pulled int64, err error) {
	var entries []cq.Entry
	for range pulls {
		q := b.random.IntN(queueCount)
		offset := b.random.Int64N(max(b.next[q], 1))
		entries, err = b.store.Pull(entries[:0], b.queues[q], offset, pullEntries)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return 0, err
		}
		want := min(pullEntries, b.next[q]-offset)
		if int64(len(entries)) != want || want > 0 && entries[0].Offset != offset {
			return 0, fmt.Errorf("a pull of %v at offset %d gave %v", b.queues[q], offset, entries)
		}
		pulled += want
	}
	return pulled, nil
}

func (b *broker) checkExpired(want int64) error {
	var expired int64
	for _, queue := range b.queues {
		first, _, err := b.store.Bounds(queue)
		if err != nil {
			return err
		}
		expired += first
	}
	if expired != want {
		return fmt.Errorf("%d entries expired, not %d", expired, want)
	}
	return nil
}

func tableBytes(metrics lsm.Metrics) (bytes int64) {
	for _, family := range metrics.Families {
		bytes += family.Bytes
	}
	return bytes
}
