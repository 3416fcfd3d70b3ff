package demo

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"time"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/compaction"
)

const (
	rowsPerCommit   = 10
	commitsPerFlush = 50
	commitCount     = 75 * commitsPerFlush
)

// smallTiers scales the policy down, so that a few thousand commits reach the Base.
var smallTiers = compaction.Tiered{GoalBytes: 512 << 10, ScoreThreshold: 4}

// missed is what the replica lacks.
var missed = binlog.Range{First: 501, Last: 520}

// A BinlogReport is what [Binlog] measured.
type BinlogReport struct {
	RowsPerCommit   int     `json:"rows_per_commit"`
	CommitsPerFlush int     `json:"commits_per_flush"`
	Commits         Rate    `json:"commits"` // with their flushes and compactions
	Stages          []Stage `json:"stages"`
	Replayed        Rate    `json:"replayed"` // rows
}

// A Stage is the shape of the log after some commits.
type Stage struct {
	Commits uint64 `json:"commits"`
	Rowsets [3]int `json:"rowsets"` // by level, apart from the Base
	// The Base holds the versions up to BaseLast, which is 0 until there is one.
	BaseLast  uint64 `json:"base_last"`
	BaseFiles int    `json:"base_files"`
}

// A RepairReport is what [Binlog] measured of a clone.
type RepairReport struct {
	FirstMissing uint64  `json:"first_missing"`
	LastMissing  uint64  `json:"last_missing"`
	Refusal      string  `json:"refusal"` // what a read across the gap gave
	BytesCopied  int64   `json:"bytes_copied"`
	BytesLinked  int64   `json:"bytes_linked"`
	SourceBytes  int64   `json:"source_bytes"`
	Seconds      float64 `json:"seconds"`
	EqualRows    int64   `json:"equal_rows"`
}

// Binlog writes small commits to a log in dir, and then repairs a replica that missed some.
func Binlog(ctx context.Context, dir string) (report BinlogReport, repair RepairReport, err error) {
	err = withLog(filepath.Join(dir, "source"), func(store *binlog.Store, source *binlog.Log) error {
		report, err = trickle(ctx, store, source)
		if err != nil {
			return err
		}
		return withLog(filepath.Join(dir, "replica"), func(_ *binlog.Store, replica *binlog.Log) error {
			repair, err = repairReplica(ctx, replica, source)
			return err
		})
	})
	return report, repair, err
}

func withLog(dir string, use func(*binlog.Store, *binlog.Log) error) error {
	store, err := binlog.Open(dir, &binlog.Options{Compaction: smallTiers})
	if err != nil {
		return err
	}
	log, err := store.Log("shop.orders")
	if err == nil {
		err = use(store, log)
	}
	return errors.Join(err, store.Close())
}

// commitAt makes the same commit for every replica. Every tenth has a row that never took effect.
func commitAt(version uint64) binlog.Commit {
	random := rand.New(rand.NewPCG(version, 0))
	commit := binlog.Commit{Version: version, Rows: make([]binlog.Row, rowsPerCommit)}
	for i := range commit.Rows {
		id := version*rowsPerCommit + uint64(i)
		commit.Rows[i] = binlog.Row{
			Op:    binlog.Insert,
			Key:   fmt.Appendf(nil, "%d", id),
			After: fmt.Appendf(nil, `{"id":%d,"buyer":"%x","cents":%d}`, id, random.Uint64(), random.IntN(100_000)),
		}
	}
	if version%10 == 0 {
		commit.Deleted = []uint32{0}
	}
	return commit
}

func trickle(ctx context.Context, store *binlog.Store, log *binlog.Log) (BinlogReport, error) {
	report := BinlogReport{RowsPerCommit: rowsPerCommit, CommitsPerFlush: commitsPerFlush}
	started, nextStage := time.Now(), uint64(3*commitsPerFlush)
	for version := uint64(1); version <= commitCount; version++ {
		if _, err := log.Append(commitAt(version)); err != nil {
			return report, err
		}
		if version%commitsPerFlush != 0 {
			continue
		}
		if err := cmp.Or(store.Flush(), log.Compact(ctx), ctx.Err()); err != nil {
			return report, err
		}
		if version >= nextStage || version == commitCount {
			report.Stages = append(report.Stages, stageOf(log, version))
			nextStage = 2*version + commitsPerFlush
		}
	}
	report.Commits = rateSince(started, commitCount)

	started = time.Now()
	var rows int64
	for _, err := range log.Read(binlog.Range{}, binlog.Detail) {
		if err != nil {
			return report, err
		}
		rows++
	}
	report.Replayed = rateSince(started, rows)
	if rows != commitCount*rowsPerCommit-commitCount/10 {
		return report, fmt.Errorf("%d commits were replayed as %d rows", commitCount, rows)
	}
	return report, nil
}

func stageOf(log *binlog.Log, commits uint64) Stage {
	stage := Stage{Commits: commits}
	for _, rowset := range log.Rowsets() {
		if rowset.First == 0 && rowset.Level == len(stage.Rowsets)-1 {
			stage.BaseLast, stage.BaseFiles = rowset.Last, rowset.Files
		} else {
			stage.Rowsets[rowset.Level]++
		}
	}
	return stage
}

func repairReplica(ctx context.Context, replica, source *binlog.Log) (RepairReport, error) {
	report := RepairReport{FirstMissing: missed.First, LastMissing: missed.Last}
	for version := uint64(1); version <= commitCount; version++ {
		if version < missed.First || version > missed.Last {
			if _, err := replica.Append(commitAt(version)); err != nil {
				return report, err
			}
		}
	}
	_, _, refusal := digest(replica)
	if !errors.Is(refusal, binlog.ErrMissingVersion) {
		return report, errors.Join(errors.New("a read across the gap was not refused"), refusal)
	}
	report.Refusal = refusal.Error()

	started := time.Now()
	stats, err := replica.Clone(ctx, source)
	if err != nil {
		return report, err
	}
	report.Seconds = time.Since(started).Seconds()
	report.BytesCopied, report.BytesLinked = stats.BytesCopied, stats.BytesLinked
	for _, rowset := range source.Rowsets() {
		report.SourceBytes += rowset.Bytes
	}
	want, _, wantErr := digest(source)
	got, rows, err := digest(replica)
	err = cmp.Or(wantErr, err)
	if err == nil && got != want {
		err = errors.New("the replica differs from its source after the clone")
	}
	report.EqualRows = rows
	return report, err
}

func digest(log *binlog.Log) (sum string, rows int64, err error) {
	hash := sha256.New()
	for change, err := range log.Read(binlog.Range{First: 1, Last: commitCount}, binlog.Detail) {
		if err != nil {
			return "", 0, err
		}
		fmt.Fprintf(hash, "%d %d %v %s %s\n", change.Version, change.Index, change.Op, change.Key, change.After)
		rows++
	}
	return string(hash.Sum(nil)), rows, nil
}
