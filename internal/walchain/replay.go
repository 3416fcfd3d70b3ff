package walchain

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/vfs"
	"github.com/tidemark/tidemark/wal"
)

// Anchor is what the manifest knows of the WAL.
type Anchor struct {
	// Salt is drawn once for a database. A file's salt is this plus the file's number.
	Salt uint32
	// First is the oldest file that is not flushed, and Start its offset. First is 0 in a new database.
	First, Start uint64
	// Synced is an offset known to be durable.
	Synced uint64
}

// Live returns those of some ascending file numbers that are not flushed.
func (a Anchor) Live(numbers []uint64) []uint64 {
	from, _ := slices.BinarySearch(numbers, a.First)
	return numbers[from:]
}

// Replayed says how far a WAL could be read.
type Replayed struct {
	Files        []uint64 // Those that are not flushed.
	End          uint64   // The offset after the last record.
	Claimed      uint64   // The highest offset that any record calls durable.
	DroppedBytes int64    // Never synced.
	Torn         bool     // Not all of them are zeros, as padding is.
}

// Replay gives apply the payloads of a WAL, in order, up to the first damage. numbers lists the
// directory's WAL files. Damage to anything that was synced is an ErrCorrupt.
func Replay(fsys vfs.FS, dir string, anchor Anchor, numbers []uint64, apply func([]byte) error) (Replayed, error) {
	return replayUpTo(math.MaxUint64, fsys, dir, anchor, numbers, apply)
}

// ReplayLive is Replay for a WAL that may be being written. A reader can then find a record after the
// zeros that it has just passed, so only damage below anchor.Synced is an error.
func ReplayLive(fsys vfs.FS, dir string, anchor Anchor, numbers []uint64, apply func([]byte) error) (Replayed, error) {
	return replayUpTo(anchor.Synced, fsys, dir, anchor, numbers, apply)
}

// replayUpTo takes damage after the offset limit for a torn tail, whatever later records say.
func replayUpTo(limit uint64, fsys vfs.FS, dir string, anchor Anchor, numbers []uint64, apply func([]byte) error) (Replayed, error) {
	result, synced := Replayed{Files: anchor.Live(numbers), End: anchor.Start}, anchor.Synced
	lastPath, lastIntact := base.WALFile.Path(dir, anchor.First), int64(0)
	if anchor.First != 0 && !slices.Contains(result.Files, anchor.First) {
		return Replayed{}, base.Missing(lastPath)
	}
	for _, number := range result.Files {
		path, salt := base.WALFile.Path(dir, number), anchor.Salt+uint32(number)
		err := ReadFile(fsys, path, Format, func(r *wal.Reader, size int64) error {
			foreign := r.Header.Salt != salt
			r.Header.Salt = salt
			// A file that does not start where the WAL has got to was written after a part that is lost.
			follows := !foreign && r.Header.Start == result.End
			summary, err := r.Scan(func(record wal.Record) error {
				if !follows || record.AfterDamage {
					return nil
				}
				if err := apply(record.Payload); err != nil {
					return fmt.Errorf("%w: %w", base.Corrupt(path, record.At, "bad record"), err)
				}
				return nil
			})
			if err != nil {
				return err
			}
			headerLost := summary.IntactBytes == 0
			if foreign && !headerLost {
				return base.Corrupt(path, 0, "the file belongs to another database")
			}
			synced = max(synced, min(summary.Synced, limit))
			result.Claimed = max(result.Claimed, summary.Synced)
			result.DroppedBytes += size
			result.Torn = result.Torn || size > 0 && (!follows || summary.Torn)
			if follows && !headerLost {
				result.End += uint64(summary.IntactBytes)
				result.DroppedBytes -= summary.IntactBytes
				lastPath, lastIntact = path, summary.IntactBytes
			}
			return nil
		})
		if err != nil {
			return Replayed{}, err
		}
	}
	if result.End < synced {
		return Replayed{}, base.Corrupt(lastPath, lastIntact, "synced records after this point are damaged or missing")
	}
	return result, nil
}

// ReadFile opens a file in the framing of package wal, and gives use a reader of it and its size.
func ReadFile(fsys vfs.FS, path string, format wal.Format, use func(r *wal.Reader, size int64) error) (err error) {
	info, err := fsys.Stat(path)
	if err != nil {
		return err
	}
	file, err := fsys.Open(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	r, err := wal.NewReader(file, info.Size(), path, format)
	if err != nil {
		return err
	}
	return use(r, info.Size())
}
