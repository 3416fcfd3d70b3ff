package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/cmd/tidemark/internal/replica"
	"github.com/tidemark/tidemark/cmd/tidemark/internal/stores"
	"github.com/tidemark/tidemark/internal/httpguard"
	"github.com/tidemark/tidemark/lsm"
)

type cloneFlags struct {
	follow            bool
	interval, timeout time.Duration
	token             func() (string, error)
}

func binlogCloneCommand() command {
	return command{
		name:    "binlog clone",
		args:    "DB [LOG] SOURCE",
		summary: "fetch what a log or table lacks from a URL, a database or an exported file",
		details: `Without LOG it takes all that the source has. DB and its logs are made if absent, and what they
hold stays in place. Rows come too where the source keeps them. A clone that is cut off
leaves a valid log, and the next one fetches the rest.`,
		example: "tidemark binlog clone replica.db public.items items.export\n" +
			"tidemark binlog clone --follow replica.db http://127.0.0.1:7420",
		json: true,
		setup: func(flags *flag.FlagSet) action {
			f := &cloneFlags{token: tokenFlag(flags)}
			flags.BoolVar(&f.follow, "follow", false, "keep cloning from a URL, also through outages, until Ctrl-C")
			flags.DurationVar(&f.interval, "interval", time.Second, "with --follow, wait for `DURATION` between clones")
			flags.DurationVar(&f.timeout, "timeout", httpguard.DefaultPatience, "give up on a URL that is silent for `DURATION`")
			return f.run
		},
	}
}

func (f *cloneFlags) run(ctx context.Context, c *console, args []string) (err error) {
	dir, from := args[0], args[len(args)-1]
	var name []byte // empty for all
	if len(args) == 3 {
		name, err = unescape(args[1])
	}
	switch {
	case err != nil:
		return err
	case len(args) == 3 && len(name) == 0:
		return usagef("LOG is empty; leave it out to clone every log")
	case isURL(from) && isMalformed(from):
		return usagef("the URL is malformed; write special characters as %%XX")
	case f.follow && !isURL(from):
		return usagef("--follow needs the URL of a 'binlog serve'")
	case f.interval <= 0 || f.timeout <= 0:
		return usagef("--interval and --timeout must be above zero")
	case samePath(dir, from):
		return usagef("DB and SOURCE are the same database")
	}
	return f.withSource(c, from, string(name), func(source replica.Source) error {
		return withLogStore(c, dir, create, func(store *stores.LogStore) error {
			if err := f.clone(ctx, c, store, source); err != nil {
				return explainCloneError(fmt.Errorf("cloning from %s: %w", withoutPassword(from), err))
			}
			return nil
		})
	})
}

func (f *cloneFlags) withSource(c *console, from, name string, use func(replica.Source) error) error {
	if isURL(from) {
		token, err := f.token()
		if err != nil {
			return err
		}
		return use(replica.FromURL(from, token, name))
	}
	info, err := os.Stat(from)
	switch {
	case errors.Is(err, fs.ErrNotExist) && strings.Contains(from, ":"):
		return fmt.Errorf("%s does not exist; a URL starts with http:// or https://", from)
	case err != nil:
		return describePathError(from, err)
	case !info.IsDir() && name == "":
		return usagef("LOG is missing, and an export does not hold its name")
	case !info.IsDir():
		return use(replica.FromFile(from, name))
	}
	return withLogStore(c, from, readOnly, func(store *stores.LogStore) error {
		if _, err := existingLog(store.Store, escape(name)); err != nil && name != "" {
			return err
		}
		return use(replica.FromStore(store, name))
	})
}

func (f *cloneFlags) clone(ctx context.Context, c *console, store *stores.LogStore, source replica.Source) error {
	progress := c.startProgress("cloning", 0)
	defer progress.stop()
	ctx = binlog.WithProgress(httpguard.WithPatience(ctx, f.timeout), func(p binlog.Progress) {
		progress.done.Store(p.BytesCopied + p.BytesLinked)
		progress.total.Store(p.BytesTotal)
	})
	r := replica.Replica{Store: store, Source: source, Warnf: c.warnf}
	r.Cloned = func(log *binlog.Log, stats binlog.CloneStats) error {
		progress.done.Store(0)
		progress.total.Store(0)
		return printCloned(c, log, stats)
	}
	if f.follow {
		return r.Follow(ctx, f.interval)
	}
	return r.Clone(ctx)
}

func explainCloneError(err error) error {
	switch {
	case errors.Is(err, binlog.ErrExpired):
		return fmt.Errorf("%w\nclone from a replica that still has them, or into a new database", err)
	case errors.Is(err, lsm.ErrCorrupt):
		return finalError{fmt.Errorf("%w\nthe log keeps what arrived whole", err)}
	}
	return err
}

func printCloned(c *console, log *binlog.Log, stats binlog.CloneStats) error {
	result := struct {
		logJSON
		BytesCopied int64 `json:"bytes_copied"`
		BytesLinked int64 `json:"bytes_linked"`
	}{describeLog(log), stats.BytesCopied, stats.BytesLinked}
	if err := c.result(result, "Copied %s and linked %s; %s holds versions %s.\n", formatSize(stats.BytesCopied),
		formatSize(stats.BytesLinked), escape(log.Name()), formatVersions(log.Versions())); err != nil {
		return err
	}
	return c.flush()
}

func isURL(source string) bool {
	return strings.HasPrefix(source, "http://") || strings.HasPrefix(source, "https://")
}

// isMalformed is asked first because the parser's error would quote the password.
func isMalformed(source string) bool {
	_, err := url.Parse(source)
	return err != nil
}

func withoutPassword(source string) string {
	if parsed, err := url.Parse(source); err == nil && isURL(source) {
		return parsed.Redacted()
	}
	return source
}

func samePath(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
