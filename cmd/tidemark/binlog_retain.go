package main

import (
	"cmp"
	"context"
	"flag"
	"strings"
	"time"

	"github.com/tidemark/tidemark/binlog"
)

func binlogRetainCommand() command {
	return command{
		name:    "binlog retain",
		args:    "DB LOG",
		summary: "store a log's retention, and apply it",
		details: `A limit of 0 is off, and one that is not given stays as it is; with none, the command only
shows them. Cursors hold back the age and version limits. A table's rows outlive its log.`,
		example: "tidemark binlog retain --max-age 7d --max-bytes 10GiB changes.db public.items",
		json:    true,
		setup: func(flags *flag.FlagSet) action {
			f := &retainFlags{set: flags}
			flags.Var(&f.age, "max-age", "expire commits older than `DURATION`, such as 36h or 7d")
			flags.Var(&f.bytes, "max-bytes", "expire the oldest commits once the log takes `SIZE`")
			flags.Int64Var(&f.versions, "max-versions", 0, "keep the newest `N` versions")
			return f.run
		},
	}
}

type retainFlags struct {
	set      *flag.FlagSet
	age      durationFlag
	bytes    sizeFlag
	versions int64
}

func (f *retainFlags) run(ctx context.Context, c *console, args []string) error {
	if f.versions < 0 {
		return usagef("--max-versions must not be negative")
	}
	mode := access{write: isSet(f.set, "max-age") || isSet(f.set, "max-bytes") || isSet(f.set, "max-versions")}
	return withBinlog(c, args[0], mode, func(store *binlog.Store) error {
		log, err := existingLog(store, args[1])
		if err != nil {
			return err
		}
		if mode.write {
			if err := f.apply(ctx, log); err != nil {
				return err
			}
		}
		return printRetention(c, log)
	})
}

func (f *retainFlags) apply(ctx context.Context, log *binlog.Log) error {
	limits := log.Retention()
	if isSet(f.set, "max-age") {
		limits.MaxAge = time.Duration(f.age)
	}
	if isSet(f.set, "max-bytes") {
		limits.MaxBytes = int64(f.bytes)
	}
	if isSet(f.set, "max-versions") {
		limits.MaxVersions = f.versions
	}
	if err := log.SetRetention(limits); err != nil {
		return err
	}
	return log.Compact(ctx)
}

func printRetention(c *console, log *binlog.Log) error {
	limits := log.Retention()
	var words []string
	if limits.MaxAge > 0 {
		words = append(words, "an age of "+limits.MaxAge.String())
	}
	if limits.MaxVersions > 0 {
		words = append(words, plural(limits.MaxVersions, "version", "versions"))
	}
	for name, next := range log.Cursors() {
		if len(words) > 0 && next <= log.Floor() {
			c.warnf("the cursor \"%s\" keeps version %d and all later ones; see 'tidemark binlog drop-cursor'", escape(name), next)
		}
	}
	if limits.MaxBytes > 0 {
		words = append(words, formatSize(limits.MaxBytes))
	}
	result := struct {
		logJSON
		MaxAge      float64 `json:"max_age_seconds"`
		MaxBytes    int64   `json:"max_bytes"`
		MaxVersions int64   `json:"max_versions"`
	}{describeLog(log), limits.MaxAge.Seconds(), limits.MaxBytes, limits.MaxVersions}
	return c.result(result, "%s holds versions %s. Its limits: %s.\n",
		escape(log.Name()), formatVersions(log.Versions()), cmp.Or(strings.Join(words, ", "), "none"))
}
