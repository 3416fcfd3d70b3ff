package golden

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/lsm"
)

// unclosedRounds returns what is written before each flush, by family. The last round stays in the WAL.
func unclosedRounds() []map[string]map[string]string {
	rounds := make([]map[string]map[string]string, 4)
	for round := range rounds {
		eras, large := map[string]string{}, map[string]string{}
		for i := range 40 {
			eras[numberedKey(round*30+i)] = numberedValue(round*100 + i) // Ten keys are in two rounds.
		}
		for i := range 3 {
			large[numberedKey(round*3+i)] = strings.Repeat(numberedValue(round+i), 1000)
		}
		rounds[round] = map[string]map[string]string{"eras": eras, "large blocks": large}
	}
	// So many keys give the guide several pieces of index, and several pages of filter.
	guided := map[string]string{}
	for i := range 6000 {
		guided[strings.Repeat("k", 40)+numberedKey(i)] = fmt.Sprint(i % 7)
	}
	rounds[0]["guided"] = guided
	return rounds
}

func openUnclosed(t *testing.T, dir string, engine lsm.Options) *lsm.DB {
	engine.Family = func(name string) lsm.FamilyOptions {
		if name == "eras" {
			return lsm.FamilyOptions{Policy: compaction.Leveled{Eras: true, TableBytes: 4 << 10}}
		}
		return lsm.FamilyOptions{Streamed: name == "large blocks"}
	}
	db, err := lsm.Open(dir, &engine)
	must(t, err)
	return db
}

// writeUnclosed stores what a killed process leaves, since only there does a manifest have records of changes.
func writeUnclosed(t *testing.T, dir string) {
	running := t.TempDir()
	db := openUnclosed(t, running, lsm.Options{})
	large, err := db.Family("large blocks")
	must(t, err)
	for _, round := range unclosedRounds() {
		must(t, db.Flush())
		must(t, large.Compact(context.Background(), nil, nil)) // So that a record removes sstables from a run.
		awaitIdle(db.Metrics)
		var b lsm.Batch
		for name, contents := range round {
			f, err := db.Family(name)
			must(t, err)
			for key, value := range contents {
				b.Set(f, []byte(key), []byte(value))
			}
		}
		must(t, db.Apply(&b))
	}
	must(t, os.CopyFS(dir, os.DirFS(running)))
	must(t, os.RemoveAll(filepath.Join(dir, "reserve"))) // It is large, and holds only zeros.
	must(t, db.Close())
}

func checkUnclosed(t *testing.T, dir string, engine lsm.Options) {
	want := map[string]map[string]string{"eras": {}, "guided": {}, "large blocks": {}}
	for _, round := range unclosedRounds() {
		for name, contents := range round {
			maps.Copy(want[name], contents)
		}
	}
	db := openUnclosed(t, dir, engine)
	checkFamilies(t, db, want)
	must(t, db.Verify(context.Background()))
	must(t, db.Close())
}
