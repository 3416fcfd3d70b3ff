// Tidemark is the command line for Tidemark databases. It indexes RocketMQ commit logs, publishes
// and tails messages, loads, serves and clones tables and their binlogs, and checks, explains and
// repairs any database. "tidemark help" lists the commands, and "tidemark demo" shows the stores at work.
//
// Results go to standard output, and progress and errors to standard error. The exit status is 0
// for success, 1 for a failure and 2 for a wrong call.
package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"
)

const (
	exitSuccess = 0
	exitFailure = 1
	exitUsage   = 2
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // The first signal stops the command cleanly; a second one kills it.
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// run carries out one call of the program and returns its exit status.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	c := newConsole(stdout, stderr)
	topic, err := dispatch(ctx, c, commands(), args)
	err = cmp.Or(err, c.flush())
	switch {
	case err == nil:
		return exitSuccess
	case errors.As(err, new(usageError)):
		c.notef("tidemark: %v", err)
		c.notef("Run '%s --help' for usage.", programWords(topic))
		return exitUsage
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		c.notef("tidemark: interrupted")
		return exitFailure
	default:
		c.notef("tidemark: %v", err)
		return exitFailure
	}
}
