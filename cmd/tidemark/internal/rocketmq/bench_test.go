package rocketmq_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/tidemark/tidemark/cmd/tidemark/internal/rocketmq"
	"github.com/tidemark/tidemark/cmd/tidemark/internal/rocketmq/logtest"
	"github.com/tidemark/tidemark/cq"
)

// BenchmarkIndex indexes a log of 1,000 queues and 200-byte bodies into a new store on disk.
func BenchmarkIndex(b *testing.B) {
	const messages, queues = 500_000, 1000
	log := logtest.New(b, 1<<30)
	message := logtest.Message{
		Body:       make([]byte, 200),
		Properties: logtest.Properties("KEYS", "order-12345", "UNIQ_KEY", "7F0000010001283A6F2B5C1E0A3B0001", "TAGS", "paid"),
	}
	var data []byte
	for i := range messages {
		message.Topic, message.Queue = fmt.Sprint("topic-", i%queues/8), int32(i%8)
		message.Offset, message.StoreTime = int64(i/queues), int64(i/100)
		data = append(data, message.Encode(int64(len(data)))...)
	}
	log.FileBytes = int64(len(data)) + 8
	log.WriteAt(data, 0)
	b.SetBytes(int64(len(data)))
	b.ResetTimer()
	for range b.N {
		opened, logErr := rocketmq.OpenLog(log.Dir)
		store, storeErr := cq.Open(b.TempDir(), nil)
		if err := errors.Join(logErr, storeErr); err != nil {
			b.Fatal(err)
		}
		stats, err := rocketmq.Index(context.Background(), store, opened, rocketmq.Options{})
		if err = errors.Join(err, store.Flush(), store.Close()); err != nil || stats.Messages != messages {
			b.Fatal(stats, err)
		}
	}
	b.ReportMetric(float64(b.N)*messages/b.Elapsed().Seconds(), "messages/s")
}
