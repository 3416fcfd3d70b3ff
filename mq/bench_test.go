package mq

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/tidemark/tidemark/lsm"
)

const workloadBodyBytes, workloadBatch = 1024, 60

// A workload is batches of incompressible messages, each to a random queue.
type workload struct {
	random *rand.Rand
	queues []Queue
	noise  []byte
}

func workloadQueue(i int) Queue { return Queue{Topic: fmt.Sprint("topic-", i/8), ID: int32(i % 8)} }

func newWorkload(queues int) *workload {
	w := &workload{random: rand.New(rand.NewPCG(1, 2)), noise: make([]byte, 4<<20)}
	for i := range queues {
		w.queues = append(w.queues, workloadQueue(i))
	}
	_, _ = rand.NewChaCha8([32]byte{}).Read(w.noise) // It cannot fail.
	return w
}

func (w *workload) load(t testing.TB, s *Store, count int) {
	batch := make([]Message, workloadBatch)
	for ; count > 0; count -= len(batch) {
		for i := range batch {
			at := w.random.IntN(len(w.noise) - workloadBodyBytes)
			batch[i] = Message{Queue: w.queues[w.random.IntN(len(w.queues))], Body: w.noise[at : at+workloadBodyBytes]}
		}
		must(t, s.Publish(batch[:min(count, len(batch))]))
	}
}

func openOnDisk(b *testing.B, cacheBytes int64) *Store {
	s, err := Open(b.TempDir(), &Options{Engine: lsm.Options{CacheBytes: cacheBytes}})
	must(b, err)
	b.Cleanup(func() { must(b, s.Close()) })
	return s
}

// An operation is one message of 1 KiB.
func BenchmarkPublish(b *testing.B) {
	s, w := openOnDisk(b, 0), newWorkload(1000)
	b.ResetTimer()
	w.load(b, s, b.N)
	must(b, s.Flush())
	eventually(b, "compaction rests", func() bool { return s.Metrics().PendingJobs == 0 })
	b.ReportMetric(float64(s.Metrics().WrittenBytes)/float64(b.N*workloadBodyBytes), "written/byte")
}

// An operation is 32 messages from a random offset, in a store six times the size of its cache.
func BenchmarkRead(b *testing.B) {
	s, w := openOnDisk(b, 64<<20), newWorkload(1000)
	w.load(b, s, 400_000)
	must(b, s.Flush())
	b.Run("32", func(b *testing.B) {
		for range b.N {
			q := w.queues[w.random.IntN(len(w.queues))]
			from := w.random.Int64N(s.index.NextOffset(q) - 32)
			for m, err := range s.Read(q, from) {
				if err != nil {
					b.Fatal(err)
				}
				if m.Offset == from+31 {
					break
				}
			}
		}
	})
}
