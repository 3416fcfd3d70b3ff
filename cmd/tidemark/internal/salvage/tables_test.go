package salvage_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tidemark/tidemark/cmd/tidemark/internal/salvage"
	"github.com/tidemark/tidemark/table"
)

// After any damage a table has the rows of one of its versions, or is reported as incomplete.
func TestASalvagedTableIsRightOrReported(t *testing.T) {
	const versions, flushed = 120, 100
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 1))
	store, err := table.Open(dir, nil)
	must(t, err)
	history := map[string][]map[string]string{"whole": {{}}, "trimmed": {{}}}
	for version := 1; version <= versions; version++ {
		for _, name := range []string{"whole", "trimmed"} {
			rows, writes := maps.Clone(history[name][version-1]), make([]table.Write, 5)
			for i := range writes {
				writes[i] = table.Write{Key: fmt.Append(nil, random.IntN(1000)), Value: body(int32(i), int64(version))}
				rows[string(writes[i].Key)] = string(writes[i].Value)
			}
			history[name] = append(history[name], rows)
			written, err := store.Table(name)
			must(t, err)
			_, err = written.Write(writes)
			must(t, err)
			if name == "trimmed" && version == flushed {
				must(t, errors.Join(written.Log().Expire(10), store.Binlog().Flush()))
			}
		}
	}
	must(t, store.Close())

	eachDamage(t, dir, func(t *testing.T, dir string, report *salvage.Report) {
		store, err := table.Open(dir, nil)
		must(t, err)
		defer store.Close()
		for name, states := range history {
			salvaged, err := store.Lookup(name)
			must(t, err)
			snapshot, err := salvaged.Snapshot()
			must(t, err)
			rows := map[string]string{}
			for row, err := range snapshot.Rows(nil, nil) {
				must(t, err)
				rows[string(row.Key)] = string(row.Value)
			}
			version := snapshot.Version()
			must(t, snapshot.Close())
			reported := slices.Contains(report.Incomplete, name)
			if !maps.Equal(rows, states[version]) && !reported || version < flushed || report.Complete() && version != versions {
				t.Errorf("%s has %d rows of %d at version %d, and the report is %+v", name, len(rows), len(states[version]), version, report)
			}
			_, err = salvaged.Write(nil)
			must(t, err)
		}
		must(t, store.Verify(context.Background()))
	})
}
