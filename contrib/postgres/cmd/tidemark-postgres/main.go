// Command tidemark-postgres mirrors a PostgreSQL database into Tidemark tables, and serves them.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/contrib/postgres"
	"github.com/tidemark/tidemark/internal/httpguard"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/table"
	"github.com/tidemark/tidemark/table/tablehttp"
)

const usage = `Usage: tidemark-postgres [FLAGS] DB URL

Copies the tables of the PostgreSQL database at URL into the folder DB, and follows their changes
until it is stopped. Run it again to go on. The server needs wal_level=logical.

  tidemark-postgres shop.db postgres://postgres@localhost/shop

The password may come from PGPASSWORD or ~/.pgpass, and the token from TIDEMARK_TOKEN.

Flags:
`

const (
	exitFailure = 1
	exitUsage   = 2
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// A job is what the command line asks for.
type job struct {
	dir       string
	source    *postgres.Source
	options   postgres.Options
	remove    bool
	listen    string
	tokenFile string
	token     string
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) (exitStatus int) {
	var j job
	err := j.parse(args)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Fprint(stdout, usage)
		new(job).flags().VisitAll(func(f *flag.Flag) {
			value, help := flag.UnquoteUsage(f)
			fmt.Fprintf(stdout, "  %-22s %s\n", "--"+f.Name+" "+value, help)
		})
		return 0
	}
	if err != nil {
		fmt.Fprintf(stderr, "tidemark-postgres: %v\nSee tidemark-postgres --help.\n", err)
		return exitUsage
	}
	err = j.execute(ctx, stderr)
	if err == nil {
		return 0
	}
	fmt.Fprintf(stderr, "tidemark-postgres: %v\n", err)
	switch {
	case errors.Is(err, postgres.ErrOtherSource) && j.remove:
		fmt.Fprintln(stderr, "Give the URL of the database that it mirrors.")
	case errors.Is(err, postgres.ErrOtherSource):
		fmt.Fprintln(stderr, "Check the URL. To move to this database, run --remove with the old URL if it still answers, and then once with --recopy.")
	case errors.Is(err, postgres.ErrSlotLost):
		fmt.Fprintln(stderr, "Run once with --recopy: it makes a new slot, compares every row, and logs the differences.")
	}
	return exitFailure
}

func (j *job) flags() *flag.FlagSet {
	flags := flag.NewFlagSet("tidemark-postgres", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&j.listen, "listen", "", "serve the tables and their changes over HTTP at `HOST:PORT`")
	flags.StringVar(&j.tokenFile, "token-file", "", "require of HTTP clients the token in this `FILE`")
	flags.BoolVar(&j.remove, "remove", false, "remove from the server what was made for DB, and exit")
	flags.BoolVar(&j.options.Recopy, "recopy", false, "start over with a new slot, and compare every row")
	flags.DurationVar(&j.options.Retention.MaxAge, "max-age", 0, "keep changes for this `DURATION`, such as 72h")
	flags.Int64Var(&j.options.Retention.MaxBytes, "max-bytes", 0, "keep at most `N` bytes of changes for each table")
	return flags
}

// parse takes flags before, between and after the arguments. Its errors quote no argument, since any may be the URL.
func (j *job) parse(args []string) (err error) {
	flags := j.flags()
	var positional []string
	for len(args) > 0 {
		if err := flags.Parse(args); err != nil {
			return withoutValue(err)
		}
		args = flags.Args()
		if len(args) > 0 {
			positional = append(positional, args[0])
			args = args[1:]
		}
	}
	switch {
	case len(positional) != 2:
		return fmt.Errorf("it takes the two arguments DB and URL, and got %d", len(positional))
	case mayBeURL(positional[0]) || mayBeURL(j.listen) || mayBeURL(j.tokenFile):
		return errors.New("the URL is out of place: it comes after DB")
	case j.remove && (j.listen != "" || j.options.Recopy):
		return errors.New("--remove does not go with --listen or --recopy")
	case j.options.Retention.MaxAge < 0 || j.options.Retention.MaxBytes < 0:
		return errors.New("--max-age and --max-bytes cannot be negative")
	}
	j.dir = positional[0]
	j.source, err = postgres.NewSource(positional[1])
	if err != nil || j.listen == "" {
		return err
	}
	j.token, err = readToken(j.tokenFile)
	if err != nil {
		return err
	}
	return httpguard.CheckAddress(j.listen, j.token)
}

func mayBeURL(arg string) bool {
	return strings.Contains(arg, "://") || strings.Contains(arg, "password=")
}

// withoutValue takes from an error of package flag a value that may be the URL.
func withoutValue(err error) error {
	if mayBeURL(err.Error()) {
		return errors.New("the URL is out of place: a flag before it lacks its value")
	}
	return err
}

func readToken(file string) (string, error) {
	if file == "" {
		return os.Getenv("TIDEMARK_TOKEN"), nil
	}
	content, err := os.ReadFile(file)
	token := strings.TrimSpace(string(content))
	if err == nil && token == "" {
		err = fmt.Errorf("the token file %s is empty", file)
	}
	return token, err
}

func (j *job) execute(ctx context.Context, stderr io.Writer) (err error) {
	if j.remove {
		if _, err := os.Stat(j.dir); err != nil {
			return err
		}
	}
	display := newDisplay(stderr)
	j.options.Logger = slog.New(slog.NewTextHandler(display, nil))
	j.options.Progress = display.showProgress
	warnings := slog.New(slog.NewTextHandler(display, &slog.HandlerOptions{Level: slog.LevelWarn}))
	store, err := table.Open(j.dir, &table.Options{Binlog: binlog.Options{Engine: lsm.Options{Logger: warnings}}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	switch {
	case j.remove:
		return j.source.Remove(ctx, store)
	case j.listen == "":
		return j.source.Follow(ctx, store, &j.options)
	default:
		return j.followAndServe(ctx, store)
	}
}

// followAndServe ends both when either fails.
func (j *job) followAndServe(ctx context.Context, store *table.Store) error {
	listener, err := net.Listen("tcp", j.listen)
	if err != nil {
		return err
	}
	j.options.Logger.Info("serving", "url", "http://"+listener.Addr().String())
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	served := make(chan error, 1)
	go func() {
		defer cancel()
		served <- tablehttp.Serve(ctx, listener, store, j.token, j.options.Logger)
	}()
	err = j.source.Follow(ctx, store, &j.options)
	cancel()
	return errors.Join(err, <-served)
}
