package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/tidemark/tidemark/bench/peers/internal/engine"
	"github.com/tidemark/tidemark/bench/peers/internal/results"
	"github.com/tidemark/tidemark/bench/peers/internal/workload"
)

// workers runs each job in a new process, so that no engine inherits another's heap, threads or peak memory.
type workers struct {
	options
	scratch  string
	programs map[string]string // for each engine
	revision string            // of Tidemark
}

// taggedEngines have their drivers behind a build tag of their name: RocksDB needs its library, and JetStream takes
// long to compile.
var taggedEngines = []string{engine.RocksDB, engine.JetStream}

func newWorkers(ctx context.Context, opts options, scratch string) (*workers, error) {
	program, err := os.Executable()
	for _, dir := range []string{opts.cpuProfiles, opts.heapProfiles} {
		if err == nil && dir != "" {
			err = os.MkdirAll(dir, 0o750)
		}
	}
	w := &workers{options: opts, scratch: scratch, programs: map[string]string{}, revision: "of unknown revision"}
	for _, name := range engine.Names {
		w.programs[name] = program
	}
	if revision, err := output(exec.CommandContext(ctx, "git", "describe", "--always", "--dirty")); err == nil {
		w.revision = strings.TrimSpace(string(revision))
	}
	return w, err
}

var (
	errNoRocksDB = errors.New("RocksDB was not found")
	errStuck     = errors.New("still running")
)

// buildDriver builds this program again with the driver of a tagged engine, unless -drivers names such a build.
func (w *workers) buildDriver(ctx context.Context, name string) (err error) {
	if w.drivers != "" {
		w.programs[name], err = filepath.Abs(w.drivers)
		return err
	}
	w.programs[name] = filepath.Join(w.scratch, "peers-"+name)
	build := exec.CommandContext(ctx, "go", "build", "-tags", name, "-o", w.programs[name],
		"github.com/tidemark/tidemark/bench/peers")
	if name == engine.RocksDB {
		return buildWithRocksDB(build, w.rocksDB)
	}
	_, err = output(build)
	return err
}

func buildWithRocksDB(build *exec.Cmd, prefix string) error {
	build.Env = append(os.Environ(), "CGO_ENABLED=1")
	if prefix != "" {
		prefix, err := filepath.Abs(prefix)
		if err != nil {
			return err
		}
		if _, err := os.Stat(filepath.Join(prefix, "include", "rocksdb", "db.h")); err != nil {
			return fmt.Errorf("%w: %v", errNoRocksDB, err)
		}
		build.Env = append(build.Env,
			fmt.Sprintf("CGO_CXXFLAGS='-I%s/include'", prefix),
			fmt.Sprintf("CGO_LDFLAGS='-L%s/lib' '-Wl,-rpath,%[1]s/lib'", prefix))
	}
	_, err := output(build)
	if err != nil && prefix == "" {
		return fmt.Errorf("%w among the system's libraries: %v", errNoRocksDB, err)
	}
	return err
}

func (w *workers) run(ctx context.Context, job workload.Job) (result results.Result, err error) {
	o := order{Job: job}
	if o.Dir, err = os.MkdirTemp(w.scratch, "db-"); err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(o.Dir), syncDir(w.scratch)) }()
	if w.cpuProfiles != "" {
		o.CPUProfile = filepath.Join(w.cpuProfiles, job.Workload+"."+job.Engine+".prof")
	}
	if w.heapProfiles != "" {
		o.HeapProfile = filepath.Join(w.heapProfiles, job.Workload+"."+job.Engine+".heap")
	}
	orderText, err := json.Marshal(o)
	if err != nil {
		return result, err
	}
	patience := 2*job.Cap + 10*job.Phase + 2*time.Minute
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("%w after %v", errStuck, patience))
	defer cancel()
	worker := exec.CommandContext(ctx, w.programs[job.Engine])
	// The collector keeps its defaults, whatever the caller's environment says.
	worker.Env = append(os.Environ(), "GOMEMLIMIT=off", "GOGC=100", jobVariable+"="+string(orderText))
	start := time.Now()
	resultText, err := output(worker)
	if err != nil {
		return result, errors.Join(context.Cause(ctx), err)
	}
	err = json.Unmarshal(resultText, &result)
	result.Took = time.Since(start)
	if job.Engine == engine.Tidemark {
		result.Version = w.revision
	}
	return result, err
}

// syncDir commits the removal of a database, which the next engine's first fsync would otherwise wait for.
func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// output runs a command, and puts what it said into the error if it fails.
func output(command *exec.Cmd) ([]byte, error) {
	stdout, err := command.Output()
	var exit *exec.ExitError
	if errors.As(err, &exit) {
		return nil, fmt.Errorf("%w: %s", err, bytes.TrimSpace(exit.Stderr))
	}
	return stdout, err
}
