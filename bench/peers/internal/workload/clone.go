package workload

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/tidemark/tidemark/bench/internal/dataset"
	"github.com/tidemark/tidemark/bench/internal/scenario"
	"github.com/tidemark/tidemark/bench/peers/internal/engine"
	"github.com/tidemark/tidemark/binlog/clonehttp"
)

const (
	cloning phase = "clone"
	copying phase = "copy"

	fileBytes Figure = "files"
)

var cloneWorkload = Workload{
	Name: "binlog-clone", Title: "Binlog, clone",
	Describe: func(size int) string {
		return "A log of " + describeCommits(size) + " is cloned over loopback HTTP, with both ends in one process."
	},
	Engines:  onlyTidemark,
	FullSize: 10_000_000,
	Rows:     cloneRows("binlog-clone"),
	memory:   logMemory, stores: 2,
	run: runClone,
}

func cloneRows(workloadName string) []Row {
	return []Row{
		{"clone", cloning.rate(), megabytesPerSecond,
			Target{Rival: Itself, Bound: 0.5, Workload: workloadName, Figure: copying.rate(), Name: "a file copy"}},
		{"copy the same files with fsync", copying.rate(), megabytesPerSecond, Target{}},
		{"size of the files", fileBytes, mebibytes, Target{}},
	}
}

// cloneSteps is how one kind of store is filled, cloned and checked.
type cloneSteps[S engine.Store] struct {
	open  func(engine.Config) (S, error)
	load  func(source S) error
	clone func(source, replica S) error // returns when the replica is durable
	check func(replica S) error
}

// run times a copy of the source's files, and then a clone.
func (steps cloneSteps[S]) run(t *trial) error {
	root, replicaConfig := t.config.Dir, t.config
	t.config.Dir = filepath.Join(root, "source")
	replicaConfig.Dir = filepath.Join(root, "replica")
	return with(steps.open, t.config, func(source S) error {
		if err := steps.load(source); err != nil {
			return err
		}
		t.Figures[fileBytes] = t.Figures[diskBytes] * float64(t.Loaded)
		size := int(t.Figures[fileBytes])
		if err := t.once(copying, size, func() error { return copyFiles(t.config.Dir, root) }); err != nil {
			return err
		}
		return with(steps.open, replicaConfig, func(replica S) error {
			if err := t.once(cloning, size, func() error { return steps.clone(source, replica) }); err != nil {
				return err
			}
			return steps.check(replica)
		})
	})
}

func runClone(t *trial) error {
	return cloneSteps[*engine.TidemarkLogs]{
		open: func(c engine.Config) (*engine.TidemarkLogs, error) { return engine.OpenTidemarkLogs(c, 1) },
		load: func(source *engine.TidemarkLogs) error {
			return t.load(source, dataset.CommitRows, appendInTurn(source, 1))
		},
		clone: cloneOverHTTP,
		check: func(replica *engine.TidemarkLogs) error { return replayAll(replica, 1, t.Loaded/dataset.CommitRows) },
	}.run(t)
}

func cloneOverHTTP(source, replica *engine.TidemarkLogs) error {
	token := rand.Text()
	server := httptest.NewServer(clonehttp.Handler(source.Store, token))
	defer server.Close()
	from := clonehttp.Source(server.Client(), server.URL, source.Logs()[0], token)
	_, err := replica.ByNumber[0].Clone(context.Background(), from)
	return errors.Join(err, replica.Sync())
}

func copyFiles(fromDir, toDir string) error {
	return scenario.EachDataFile(fromDir, func(path string, _ int64) error {
		return copyFile(path, filepath.Join(toDir, filepath.Base(path)))
	})
}

func copyFile(fromPath, toPath string) error {
	from, err := os.Open(fromPath)
	if err != nil {
		return err
	}
	to, err := os.Create(toPath)
	if err != nil {
		return errors.Join(err, from.Close())
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Sync(), to.Close(), from.Close())
}
