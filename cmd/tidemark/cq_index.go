package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"time"

	"github.com/tidemark/tidemark/cmd/tidemark/internal/rocketmq"
	"github.com/tidemark/tidemark/cq"
)

type indexFlags struct {
	options rocketmq.Options
	classic string
	memory  *sizeFlag
}

func cqIndexCommand() command {
	return command{
		name:    "cq index",
		args:    "DB COMMITLOG_DIR",
		summary: "index a RocketMQ commit log, resuming where the last run stopped",
		details: `COMMITLOG_DIR is a broker's store folder or its commitlog folder, and is only read.
For a log in several folders, list them all with commas between them.
Entries that point before the log's oldest file expire. If the log has lost its tail,
so does the index. Damage stops the run, and the entries before it are kept.`,
		example: "tidemark cq index index.db ~/store\ntidemark cq index --follow --classic ~/store index.db ~/store",
		json:    true,
		setup: func(flags *flag.FlagSet) action {
			f := &indexFlags{memory: memoryFlag(flags)}
			flags.BoolVar(&f.options.Follow, "follow", false, "keep indexing as the log grows, until Ctrl-C")
			flags.BoolVar(&f.options.RestartOnGap, "restart-on-gap", false,
				"where a queue's offsets jump, drop its older entries and go on")
			flags.BoolVar(&f.options.Rebuild, "rebuild", false,
				"forget the live entries first, and index the log from its start")
			flags.Int64Var(&f.options.End, "end", 0,
				"the physical `OFFSET` at which the broker's log ends, if records that it dropped follow")
			flags.BoolVar(&f.options.RecordCRC, "record-crc", false,
				"check each record's __CRC32# property, like a broker with forceVerifyPropCRC")
			flags.StringVar(&f.classic, "classic", "",
				"take the ends of wholly expired queues from the classic queue files in `DIR`")
			flags.Func("delay-levels", "the broker's messageDelayLevel, if changed: a `LIST` such as \"1s 5m 2h\"",
				func(setting string) (err error) {
					f.options.DelayLevels, err = rocketmq.ParseDelayLevels(setting)
					return err
				})
			return f.run
		},
	}
}

func (f *indexFlags) run(ctx context.Context, c *console, args []string) error {
	if f.options.End < 0 || f.options.End > 0 && f.options.Follow {
		return usagef("--end takes a physical offset, and cannot go with --follow")
	}
	log, err := rocketmq.OpenLog(args[1])
	if err != nil {
		return describePathError(args[1], err)
	}
	isDB := func(dir string) bool { return samePath(args[0], dir) }
	if isDB(args[1]) || slices.ContainsFunc(log.Dirs(), isDB) {
		return usagef("DB must be a folder of its own, not the commit log's")
	}
	if f.classic != "" {
		f.options.ExpiredEnds, err = rocketmq.ReadExpiredEnds(ctx, f.classic, log.Start())
		if err != nil {
			return describePathError(f.classic, err)
		}
	}
	return withQueues(c, args[0], create.withMemory(f.memory), func(store *cq.Store) error {
		started := time.Now()
		stats, err := f.index(ctx, c, store, log)
		elapsed := time.Since(started)
		if flushErr := store.Flush(); flushErr != nil {
			return joinNew(err, flushErr)
		}
		if err == nil {
			err = settle(ctx, c, store)
		}
		if f.options.Follow && errors.Is(err, context.Canceled) {
			err = nil
		}
		if err != nil && stats.Messages == 0 {
			return err
		}
		return errors.Join(err, printIndexed(c, store, stats, elapsed))
	})
}

func (f *indexFlags) index(ctx context.Context, c *console, store *cq.Store, log *rocketmq.Log) (rocketmq.Stats, error) {
	progress := c.startProgress("indexing", 0)
	defer progress.stop()
	f.options.Warn = func(message string) { c.warnf("%s", message) }
	f.options.Progress = func(done, total int64) {
		progress.done.Store(done)
		if !f.options.Follow {
			progress.total.Store(total)
		}
	}
	stats, err := rocketmq.Index(ctx, store, log, f.options)
	switch {
	case errors.Is(err, rocketmq.ErrOldTail):
		err = fmt.Errorf("%w\neverything before it is indexed, and a later run resumes there; "+
			"if the broker's log ends there, give --end or --follow", err)
	case errors.Is(err, cq.ErrOutOfOrder) && !f.options.RestartOnGap:
		err = fmt.Errorf("%w\n--restart-on-gap drops that queue's older entries and goes on", err)
	case errors.Is(err, rocketmq.ErrOtherLog):
		err = fmt.Errorf("%w\nif this is the right log, index it into a new folder", err)
	case errors.Is(err, rocketmq.ErrDamaged), errors.Is(err, rocketmq.ErrUnfinished):
		err = fmt.Errorf("%w\neverything before it is indexed, and a later run resumes there", err)
	}
	return stats, err
}

// settle waits for the background work, so that what has expired has left the disk. It gives up on
// work that fails, of which the engine warns, since the index is whole without it.
func settle(ctx context.Context, c *console, store *cq.Store) error {
	progress := c.startProgress("compacting", 0)
	defer progress.stop()
	for m := store.Metrics(); m.PendingJobs > 0 && m.BackgroundErrors == 0; m = store.Metrics() {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil
}

func printIndexed(c *console, store *cq.Store, stats rocketmq.Stats, elapsed time.Duration) error {
	result := struct {
		Messages     int64   `json:"messages"`
		Entries      int64   `json:"entries"`
		Bytes        int64   `json:"bytes"`
		Seconds      float64 `json:"seconds"`
		MinPhyOffset int64   `json:"min_phy_offset"`
		Dispatched   int64   `json:"dispatched"`
	}{stats.Messages, stats.Entries, stats.Bytes, elapsed.Seconds(), store.MinPhyOffset(), store.Dispatched()}
	return c.result(result, "Indexed %s (%s) as %s in %s.\nThe index covers physical offsets %d to %d.\n",
		plural(stats.Messages, "message", "messages"), formatSize(stats.Bytes), plural(stats.Entries, "entry", "entries"),
		formatDuration(elapsed), result.MinPhyOffset, result.Dispatched)
}
