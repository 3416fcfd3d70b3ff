package binlog_test

import (
	"testing"

	"github.com/tidemark/tidemark/binlog"
)

// appendRows appends updates of 200 bytes that compress to about half, 100 to a commit.
func appendRows(r *replica, rows int) {
	commits := make([]binlog.Commit, 64)
	for i := range uint64(100 * len(commits)) {
		row := binlog.Row{Op: binlog.Update, Key: noise(i, 16), After: append(noise(^i, 84), make([]byte, 100)...)}
		commits[i/100].Rows = append(commits[i/100].Rows, row)
	}
	for i := range (rows + 99) / 100 {
		r.put(commits[i%len(commits)])
	}
}

// An operation is one row, here and below.
func BenchmarkAppend(b *testing.B) {
	r := openWith(b, b.TempDir(), binlog.Options{})
	b.ReportAllocs()
	b.ResetTimer()
	appendRows(r, b.N)
}

func BenchmarkReplay(b *testing.B) {
	r := openWith(b, b.TempDir(), binlog.Options{})
	appendRows(r, b.N)
	must(b, r.store.Flush())
	b.ResetTimer()
	for _, err := range r.Read(everything, binlog.Detail) {
		if err != nil {
			b.Fatal(err)
		}
	}
}
