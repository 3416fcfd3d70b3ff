package table_test

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/table"
)

func openOnDisk(b *testing.B) (*table.Store, *table.Table) {
	store := must(table.Open(b.TempDir(), &table.Options{Binlog: binlog.Options{Engine: lsm.Options{CacheBytes: 256 << 20}}}))
	b.Cleanup(func() { check(store.Close()) })
	return store, must(store.Table("t"))
}

// upsert writes rows of 200 bytes, half of them random, over two thirds as many keys, 100 to a commit.
func upsert(to *table.Table, rows int) {
	random, batch := rand.New(rand.NewPCG(1, 2)), make([]table.Write, 100)
	for i := range batch {
		batch[i] = table.Write{Key: make([]byte, 16), Value: make([]byte, 200)}
	}
	for range (rows + len(batch) - 1) / len(batch) {
		for _, w := range batch {
			binary.BigEndian.PutUint64(w.Key[8:], uint64(random.IntN(rows*2/3+1)))
			for at := 0; at < 100; at += 8 {
				binary.BigEndian.PutUint64(w.Value[at:], random.Uint64())
			}
		}
		must(to.Write(batch))
	}
}

// An operation is one row.
func BenchmarkUpsert(b *testing.B) {
	store, t := openOnDisk(b)
	b.ReportAllocs()
	b.ResetTimer()
	upsert(t, b.N)
	m := store.Binlog().Metrics()
	b.ReportMetric(float64(m.StallTime)/float64(b.N), "stalled-ns/op")
	b.ReportMetric(float64(m.WrittenBytes)/float64(b.N), "written-B/op")
}

func BenchmarkClone(b *testing.B) {
	store, source := openOnDisk(b)
	upsert(source, 600_000)
	check(store.Binlog().Flush())
	b.ResetTimer()
	for range b.N {
		_, replica := openOnDisk(b)
		stats := must(replica.Clone(ctx, source))
		b.SetBytes(stats.BytesCopied + stats.BytesLinked)
	}
}
