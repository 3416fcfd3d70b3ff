package salvage_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tidemark/tidemark/cmd/tidemark/internal/salvage"
	"github.com/tidemark/tidemark/lsm"
)

const plainKeys = 1000

type concatenator struct{}

func (concatenator) Name() string { return "concatenate" }

func (concatenator) Merge(dst, _ []byte, oldestFirst [][]byte, _ bool) ([]byte, error) {
	return append(dst, bytes.Join(oldestFirst, nil)...), nil
}

func plainOptions() *lsm.Options {
	return &lsm.Options{Family: func(name string) lsm.FamilyOptions {
		if name != "data" {
			return lsm.FamilyOptions{}
		}
		return lsm.FamilyOptions{Merger: concatenator{}}
	}}
}

func key(i int) []byte { return fmt.Appendf(nil, "key%04d", i) }

// plainDatabase has a table of values, a newer one that changes some in every way, and keys that
// are only in the log: those from plainKeys on.
func plainDatabase(t *testing.T) (dir string, want map[string]string) {
	dir = t.TempDir()
	db, err := lsm.Open(dir, plainOptions())
	must(t, err)
	family, err := db.Family("data")
	must(t, err)
	set := func(i int) { must(t, family.Set(key(i), fmt.Appendf(nil, "%x", sha256.Sum256(key(i))))) }
	for i := range plainKeys {
		set(i)
	}
	must(t, db.Flush())
	var batch lsm.Batch
	batch.DeleteRange(family, key(100), key(120))
	for i := 200; i < 800; i += 3 {
		batch.Merge(family, key(i), fmt.Appendf(nil, "%x", sha256.Sum256(key(-i))))
		batch.Delete(family, key(i+1))
	}
	must(t, errors.Join(db.Apply(&batch), db.Flush()))
	for i := range 20 {
		set(plainKeys + i)
	}
	must(t, db.Close())
	return dir, readPlain(t, dir)["data"]
}

func readPlain(t *testing.T, dir string) map[string]map[string]string {
	db, err := lsm.Open(dir, &lsm.Options{ReadOnly: true, Family: func(string) lsm.FamilyOptions {
		return lsm.FamilyOptions{Merger: concatenator{}}
	}})
	must(t, err)
	defer db.Close()
	families := map[string]map[string]string{}
	for _, name := range db.Families() {
		family, err := db.Family(name)
		must(t, err)
		it, err := family.NewIter(nil, nil)
		must(t, err)
		families[name] = map[string]string{}
		for ok := it.First(); ok; ok = it.Next() {
			families[name][string(it.Key())] = string(it.Value())
		}
		must(t, errors.Join(it.Err(), it.Close()))
	}
	return families
}

// changedKeys returns the keys that differ, and checks that the report accounts for each.
func changedKeys(t *testing.T, got, want map[string]string, report *salvage.Report) (changed int) {
	t.Helper()
	for i := range plainKeys + 20 {
		if got[string(key(i))] == want[string(key(i))] {
			continue
		}
		changed++
		inSpan := slices.ContainsFunc(report.Keys, func(l salvage.LostKeys) bool { return l.Contains(key(i)) })
		if !inSpan && (i < plainKeys || !report.Writes) {
			t.Fatalf("%s changed, and the report is silent: %+v", key(i), report)
		}
	}
	return changed
}

func TestEveryChangeIsReported(t *testing.T) {
	dir, want := plainDatabase(t)
	eachDamage(t, dir, func(t *testing.T, dir string, report *salvage.Report) {
		if changed := changedKeys(t, readPlain(t, dir)["data"], want, report); report.Complete() && changed > 0 {
			t.Errorf("%d keys changed, and the report is %+v", changed, report)
		}
		db, err := lsm.Open(dir, plainOptions())
		must(t, err)
		must(t, db.Close())
	})
}

func TestLittleDamageLosesLittle(t *testing.T) {
	dir, want := plainDatabase(t)
	oldest := glob(t, dir, "*.sst")[0]
	for _, test := range []struct {
		pattern string
		fault   fault
		most    int
	}{
		{oldest, fault{"none", slices.Clone[[]byte]}, 0},
		{oldest, flipAt(50), 60}, // One block.
		{oldest, halving, 560},
		{"*.sst", flipAt(100), 0}, // The footer.
		{"*.wal", flipAt(50), 1},
		{"*.wal", flipAt(0), 0},
	} {
		to, report := salvaged(t, damaged(t, dir, test.pattern, test.fault))
		if changed := changedKeys(t, readPlain(t, to)["data"], want, report); changed > test.most {
			t.Errorf("%s %s: %d keys changed, want at most %d", test.pattern, test.fault.name, changed, test.most)
		}
	}
}

func TestWithoutAManifestNoTableHidesAnother(t *testing.T) {
	dir, _ := plainDatabase(t)
	to, report := salvaged(t, damaged(t, dir, "*manifest*", removal))
	var sizes []int
	families := readPlain(t, to)
	for _, name := range report.Unplaced {
		sizes = append(sizes, len(families[name]))
	}
	if report.Complete() || !slices.Equal(sizes, []int{plainKeys, 200, 20}) {
		t.Errorf("the families have %v keys, and the report is %+v", sizes, report)
	}
}

func TestAfterACrashAManifestCountsUpToItsDamage(t *testing.T) {
	dir, _ := plainDatabase(t)
	db, err := lsm.Open(dir, plainOptions())
	must(t, err)
	defer db.Close()
	for _, name := range []string{"second", "third"} {
		family, err := db.Family(name)
		must(t, err)
		must(t, errors.Join(family.Set(key(0), []byte(name)), db.Flush()))
	}
	// The first hides the last record, and the second also some that the last calls synced.
	for _, f := range []fault{flipAt(100), flipAt(85)} {
		to, report := salvaged(t, damaged(t, dir, "*.manifest", f))
		families := readPlain(t, to)
		kept := slices.ContainsFunc(report.Unplaced, func(name string) bool { return families[name][string(key(0))] == "third" })
		if len(families["data"]) != 800 || !kept || report.Complete() {
			t.Errorf("%s gave the families %v, and the report %+v", f.name, slices.Sorted(maps.Keys(families)), report)
		}
	}
}

func TestAnInterruptedSalvageLeavesNothing(t *testing.T) {
	dir, _ := plainDatabase(t)
	to := t.TempDir()
	ctx, interrupt := context.WithCancel(context.Background())
	defer interrupt()
	_, err := salvage.Run(ctx, dir, to, func(_, _ int64) { interrupt() })
	if left, _ := os.ReadDir(to); !errors.Is(err, context.Canceled) || len(left) > 0 {
		t.Errorf("got %v, leaving %v", err, left)
	}
}

func TestAnUnreadableFileIsNotDamage(t *testing.T) {
	dir, _ := plainDatabase(t)
	path := filepath.Join(dir, glob(t, dir, "*.sst")[0])
	must(t, errors.Join(os.Remove(path), os.Mkdir(path, 0o755)))
	if report, err := salvage.Run(context.Background(), dir, t.TempDir(), func(_, _ int64) {}); err == nil {
		t.Errorf("it was stepped over: %+v", report)
	}
}
