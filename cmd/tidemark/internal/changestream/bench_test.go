package changestream

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/table"
)

const benchRows = 100_000

// benchStream inserts 20,000 rows and updates each four times, five to a transaction.
func benchStream(format string) []byte {
	var text bytes.Buffer
	schema := `{"type":"struct","fields":[` + strings.Repeat(`{"type":"string","optional":true,"field":"name"},`, 40) + `{}]}`
	for transaction := 1; transaction <= benchRows/5; transaction++ {
		var events []string
		for i := 5 * (transaction - 1); i < 5*transaction; i++ {
			id, action, op := i%(benchRows/5), "U", "u"
			before := fmt.Sprintf(`{"id":%d}`, id)
			after := fmt.Sprintf(`{"id":%d,"name":"customer %[1]d","balance":%d.25,"active":true,"seen":"2026-01-31 08:00:00.%06[2]d+00"}`, id, i)
			if id == i {
				action, op, before = "I", "c", "null"
			}
			switch format {
			case "wal2json":
				events = append(events, walRow(action, before, after))
			case "debezium":
				events = append(events, debeziumRow(transaction, op, before, after))
			default:
				events = append(events, `{"schema":`+schema+`,"payload":`+debeziumRow(transaction, op, before, after)+`}`)
			}
		}
		if format == "wal2json" {
			text.WriteString(walTransaction(transaction, events...))
		} else {
			text.WriteString(stream(events...))
		}
	}
	return text.Bytes()
}

func loadOnDisk(b *testing.B, text []byte) *table.Store {
	var keys Keys
	must(b, keys.Set("id"))
	store, err := table.Open(b.TempDir(), &table.Options{Table: TableOptions})
	must(b, err)
	summaries, err := Load(context.Background(), store, bytes.NewReader(text), Options{Keys: keys})
	if err != nil || summaries[0].Rows != benchRows {
		b.Fatal(summaries, err)
	}
	return store
}

func BenchmarkLoad(b *testing.B) {
	for _, format := range []string{"wal2json", "debezium", "debezium-schema"} {
		b.Run(format, func(b *testing.B) {
			text := benchStream(format)
			b.SetBytes(int64(len(text)))
			b.ResetTimer()
			for range b.N {
				must(b, loadOnDisk(b, text).Close())
			}
			b.ReportMetric(float64(b.N)*benchRows/b.Elapsed().Seconds(), "rows/s")
		})
	}
}

func BenchmarkState(b *testing.B) {
	store := loadOnDisk(b, benchStream("wal2json"))
	defer store.Close()
	b.ResetTimer()
	for range b.N {
		if rows := len(state(b, store, "public.t")); rows != benchRows/5 {
			b.Fatalf("%d rows", rows)
		}
	}
	b.ReportMetric(float64(b.N)*benchRows/5/b.Elapsed().Seconds(), "rows/s")
}
