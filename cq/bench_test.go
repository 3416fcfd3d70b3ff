package cq

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark/tidemark/lsm"
)

const workloadStart = 1_700_000_000_000 // Unix milliseconds

// A workload sends messages of 200 to 1,200 bytes and 8 tags to random queues, 8 to a topic.
type workload struct {
	queues        []Queue
	next          []int64
	logEnd, count int64
	tags          [8]int64
	random        *rand.Rand
	records       [256]Record
}

func newWorkload(queues int) *workload {
	w := &workload{next: make([]int64, queues), random: rand.New(rand.NewPCG(1, 2))}
	var topic string
	for i := range queues {
		if i%8 == 0 {
			topic = fmt.Sprintf("bench-topic-%08d", i/8)
		}
		w.queues = append(w.queues, Queue{topic, int32(i % 8)})
	}
	for i := range w.tags {
		w.tags[i] = int64(int32(w.random.Uint32()))
	}
	return w
}

// batch returns the next records. They hold until the next call.
func (w *workload) batch() []Record {
	for i := range w.records {
		q, size, tag := w.random.IntN(len(w.queues)), 200+w.random.Int32N(1001), w.tags[w.random.IntN(len(w.tags))]
		w.records[i] = Record{w.queues[q], Entry{w.next[q], w.logEnd, size, tag, workloadStart + w.count/50}}
		w.next[q], w.logEnd, w.count = w.next[q]+1, w.logEnd+int64(size), w.count+1
	}
	return w.records[:]
}

func (w *workload) load(t failer, s *Store, entries int) {
	for end := w.count + int64(entries); w.count < end; {
		must(t, s.Append(w.batch()))
	}
}

func openForBenchmark(b *testing.B, dir string) *Store {
	s, err := Open(dir, &Options{Engine: lsm.Options{MemtableBytes: 128 << 20, CacheBytes: 1 << 30}})
	must(b, err)
	return s
}

func BenchmarkAppend(b *testing.B) {
	for _, queues := range []int{1000, 100_000} {
		b.Run(fmt.Sprint("queues=", queues), func(b *testing.B) {
			s, w := openForBenchmark(b, b.TempDir()), newWorkload(queues)
			b.ResetTimer()
			w.load(b, s, b.N)
			b.StopTimer()
			must(b, s.Flush())
			b.ReportMetric(float64(s.Metrics().WrittenBytes)/float64(w.count), "written-B/op")
			must(b, s.Close())
		})
	}
}

// BenchmarkPull reads 32 entries, while the newest are in memory and once all are in tables.
func BenchmarkPull(b *testing.B) {
	for _, queues := range []int{1000, 100_000} {
		b.Run(fmt.Sprint("queues=", queues), func(b *testing.B) {
			s, w := openForBenchmark(b, b.TempDir()), newWorkload(queues)
			w.load(b, s, 10_000_000)
			pulls := func(place string) {
				b.Run(place+"/random", func(b *testing.B) { w.pull(b, s, w.random.Int64N) })
				b.Run(place+"/tail", func(b *testing.B) { w.pull(b, s, func(n int64) int64 { return n - 1 }) })
			}
			pulls("loaded")
			must(b, s.Flush())
			pulls("flushed")
			must(b, s.Compact(context.Background()))
			pulls("compacted")
			must(b, s.Close())
		})
	}
}

func (w *workload) pull(b *testing.B, s *Store, choose func(offsets int64) int64) {
	entries := make([]Entry, 0, 32)
	for range b.N {
		q := w.random.IntN(len(w.queues))
		got, err := s.Pull(entries, w.queues[q], choose(w.next[q]-31), 32)
		if err != nil || len(got) != 32 {
			b.Fatalf("pulled %d entries: %v", len(got), err)
		}
	}
}

func lightQueue(i int) Queue { return Queue{fmt.Sprintf("%%LMQ%%device-%08d", i), 0} }

// loadLightQueues gives each of count queues three entries, in three passes.
func loadLightQueues(t failer, s *Store, count int) {
	var batch []Record
	for i := range 3 * count {
		batch = append(batch, record(lightQueue(i%count), int64(i/count), 100*int64(i)))
		if len(batch) == 256 || i == 3*count-1 {
			must(t, s.Append(batch))
			batch = batch[:0]
		}
	}
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // Pools take two cycles to empty.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// BenchmarkLightQueues opens a store of a million queues of three entries, with default options, and then
// truncates and expires every queue beside a consumer. The heap includes the engine's and its block cache.
func BenchmarkLightQueues(b *testing.B) {
	const queues = 1_000_000
	for range b.N {
		dir := b.TempDir()
		s, err := Open(dir, nil)
		must(b, err)
		timed := func(unit string, work func() error) {
			start := time.Now()
			must(b, work())
			b.ReportMetric(time.Since(start).Seconds(), unit)
		}
		timed("load-s", func() error { loadLightQueues(b, s, queues); return s.Close() })
		s = nil
		before := liveHeap()
		timed("open-s", func() error { s, err = Open(dir, nil); return err })
		for s.Metrics().PendingJobs > 0 {
			time.Sleep(10 * time.Millisecond)
		}
		b.ReportMetric(float64(liveHeap()-before)/queues, "heap-B/queue")
		done, pulled := make(chan struct{}), make(chan error)
		go func() { pulled <- pullLightQueues(b, s, queues, done) }()
		timed("truncate-all-s", func() error { return s.Truncate(2 * queues * 100) })
		timed("expire-all-s", func() error { return s.Expire(2 * queues * 100) })
		close(done)
		must(b, errors.Join(<-pulled, s.Close()))
	}
}

// pullLightQueues pulls from a random queue every millisecond until done, and reports how long that took.
func pullLightQueues(b *testing.B, s *Store, queues int, done <-chan struct{}) error {
	var times []time.Duration
	for {
		start := time.Now()
		entries, err := s.Pull(nil, lightQueue(rand.IntN(queues)), 1, 1)
		if times = append(times, time.Since(start)); len(entries) != 1 && !errors.Is(err, ErrExpired) {
			return fmt.Errorf("pulled %d entries: %v", len(entries), err)
		}
		select {
		case <-time.After(time.Millisecond):
		case <-done:
			slices.Sort(times)
			b.ReportMetric(1000*times[len(times)*99/100].Seconds(), "pull-p99-ms")
			b.ReportMetric(1000*times[len(times)-1].Seconds(), "pull-max-ms")
			return nil
		}
	}
}

// BenchmarkFindQueues compares the index of queues with a map. An operation is one record.
func BenchmarkFindQueues(b *testing.B) {
	w := newWorkload(100_000)
	queues, plain := new(queueIndex).withRoom(len(w.queues)), map[Queue]*queue{}
	for _, name := range w.queues {
		name.Topic = strings.Clone(name.Topic)
		plain[name] = newQueue(name, extent{})
		queues.put(plain[name])
	}
	eachBy := func(find func(Queue) *queue) func([]*queue, []Record) []*queue {
		return func(dst []*queue, records []Record) []*queue {
			for i := range records {
				dst = append(dst, find(records[i].Queue))
			}
			return dst
		}
	}
	for kind, findAll := range map[string]func([]*queue, []Record) []*queue{
		"together": queues.findAll, "singly": eachBy(queues.find), "map": eachBy(func(q Queue) *queue { return plain[q] }),
	} {
		b.Run(kind, func(b *testing.B) {
			var found []*queue
			for done := 0; done < b.N; done += len(found) {
				found = findAll(found[:0], w.batch())
				wantEqual(b, "queue", found[0].name(), w.records[0].Queue)
			}
		})
	}
}

// BenchmarkChunk works on the entries of one of 1,000 queues.
func BenchmarkChunk(b *testing.B) {
	var entries []Entry
	for w := newWorkload(1000); len(entries) < chunkEntries; {
		entries = append(entries, entriesOf(slices.DeleteFunc(w.batch(), func(r Record) bool { return r.Queue != w.queues[0] }))...)
	}
	c, data := new(chunk), pack(0, entries[:chunkEntries]...)
	b.Run("pack-128", func(b *testing.B) {
		for range b.N {
			data = c.appendPart(data[:0], 0, entries[:chunkEntries])
		}
	})
	b.Run("read-32", func(b *testing.B) {
		for range b.N {
			if c.part.parse(data) != nil || c.read(c.slots[:32], 40) != nil {
				b.Fatal("the chunk is malformed")
			}
		}
	})
}
