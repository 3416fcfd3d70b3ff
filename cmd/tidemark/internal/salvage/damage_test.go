package salvage_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/tidemark/tidemark/cmd/tidemark/internal/salvage"
)

// A fault changes a file's bytes. nil removes the file.
type fault struct {
	name  string
	apply func(data []byte) []byte
}

func flipAt(percent int) fault {
	return fault{fmt.Sprint("flip", percent), func(data []byte) []byte {
		data[(len(data)-1)*percent/100] ^= 0x10
		return data
	}}
}

var (
	removal = fault{"removed", func([]byte) []byte { return nil }}
	halving = fault{"halved", func(data []byte) []byte { return data[:len(data)/2] }}
)

// damaged returns a copy of a database in which each file that matches pattern has the fault.
func damaged(t *testing.T, dir, pattern string, f fault) string {
	t.Helper()
	copied := filepath.Join(t.TempDir(), "db")
	must(t, os.CopyFS(copied, os.DirFS(dir)))
	for _, name := range glob(t, copied, pattern) {
		path := filepath.Join(copied, name)
		data, err := os.ReadFile(path)
		must(t, err)
		if data = f.apply(data); data == nil {
			must(t, os.Remove(path))
		} else {
			must(t, os.WriteFile(path, data, 0o644))
		}
	}
	return copied
}

func glob(t *testing.T, dir, pattern string) (names []string) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no %s in %s: %v", pattern, dir, err)
	}
	for _, path := range paths {
		names = append(names, filepath.Base(path))
	}
	return names
}

func salvaged(t *testing.T, dir string) (string, *salvage.Report) {
	t.Helper()
	to := t.TempDir()
	report, err := salvage.Run(context.Background(), dir, to, func(_, _ int64) {})
	must(t, err)
	return to, report
}

// eachDamage salvages the database after each fault in each of its files.
func eachDamage(t *testing.T, dir string, check func(t *testing.T, dir string, report *salvage.Report)) {
	faults := []fault{flipAt(50), halving, removal, flipAt(0), flipAt(100)}
	if testing.Short() {
		faults = faults[:2]
	}
	for _, name := range glob(t, dir, "*[0-9].*") {
		for _, f := range faults {
			t.Run(name+"/"+f.name, func(t *testing.T) {
				t.Parallel()
				to, report := salvaged(t, damaged(t, dir, name, f))
				if len(report.Damage) == 0 {
					t.Errorf("no damage is reported: %+v", report)
				}
				if filepath.Ext(name) == ".manifest" && !report.Complete() {
					t.Errorf("the manifest's copy was not used: %+v", report)
				}
				check(t, to, report)
			})
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
