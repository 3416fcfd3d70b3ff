// Command peers runs the same workloads on Tidemark, RocksDB, Pebble, goleveldb, Badger and JetStream, and compares
// them. Run it from its own directory, on Linux:
//
//	go run . -quick
//
// docs/benchmarks.md gives the method and the flags.
//
// -docs replaces the data file's rows for the workloads and engines that ran, and remakes the table. At
// another size or on another machine it replaces the whole workload. A workload in which a run failed
// keeps its old rows.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/tidemark/tidemark/bench/peers/internal/report"
)

func main() {
	if job := os.Getenv(jobVariable); job != "" {
		os.Exit(workerMain(job))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

// run returns the exit code: 1 for a failure, 2 for a wrong call.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	progress := log.New(stderr, "", 0)
	opts, err := parseOptions(args, stderr)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	}
	if err != nil {
		progress.Print("peers: ", err)
		return 2
	}
	if err := compare(ctx, opts, stdout, progress); err != nil {
		progress.Print("peers: ", err)
		return 1
	}
	return 0
}

func compare(ctx context.Context, opts options, stdout io.Writer, progress *log.Logger) error {
	stored, err := loadStored(opts) // A fault here is better found now than after the runs.
	if err != nil {
		return err
	}
	if opts.reportOnly && opts.results == "" {
		return publish(opts.docs, nil)
	}
	s, err := newSitting(opts, progress)
	if err != nil {
		return err
	}
	var runErr error
	if !opts.reportOnly {
		runErr = s.runPending(ctx)
	}
	fresh := s.report()
	if len(fresh) == 0 {
		return errors.Join(runErr, errors.New("there are no results for these sizes and times"))
	}
	_, err = fmt.Fprint(stdout, fresh.Details(opts.workloads, stored))
	ranToTheEnd := runErr == nil || errors.Is(runErr, errRunsFailed)
	if err == nil && ranToTheEnd && opts.docs != "" {
		err = publish(opts.docs, fresh.Publishable(opts.workloads))
	}
	return errors.Join(runErr, err)
}

func loadStored(opts options) (report.Report, error) {
	if opts.docs == "" {
		return report.Load(opts.stored)
	}
	docs, err := report.ReadDocs(opts.docs)
	return docs.Stored, err
}

// publish reads the directory again, since it may have been edited during the runs.
func publish(dir string, fresh report.Report) error {
	docs, err := report.ReadDocs(dir)
	if err != nil {
		return err
	}
	return docs.Publish(fresh)
}
