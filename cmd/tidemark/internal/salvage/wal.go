package salvage

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/batch"
	"github.com/tidemark/tidemark/internal/manifest"
	"github.com/tidemark/tidemark/internal/walchain"
	"github.com/tidemark/tidemark/vfs"
	"github.com/tidemark/tidemark/wal"
)

// copyWAL writes the readable batches as one new file, for the copy's first Open to replay.
func (j *job) copyWAL(ctx context.Context) (err error) {
	anchor := manifest.WAL{Salt: rand.Uint32(), First: j.library.Dir.NewNumber()}
	file, err := vfs.OS{}.Create(base.WALFile.Path(j.to, anchor.First))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	writer, err := wal.NewWriter(file, walchain.Format, wal.Header{Salt: anchor.Salt + uint32(anchor.First)})
	if err != nil {
		return err
	}
	var writeErr error
	err = j.eachBatch(func(payload []byte) error {
		if payload := j.placeBatch(payload); len(payload) > 0 {
			writeErr = errors.Join(ctx.Err(), writer.Append(payload, 0))
		}
		return writeErr
	})
	if writeErr != nil {
		return writeErr
	} else if err != nil {
		return err
	}
	anchor.Synced = writer.End()
	j.state.WAL = anchor
	return file.Sync()
}

func (j *job) eachBatch(visit func(payload []byte) error) error {
	anchor, numbers := walchain.Anchor(j.state.WAL), j.listing[base.WALFile]
	replay := func(visit func([]byte) error) error {
		_, err := walchain.Replay(vfs.OS{}, j.from, anchor, numbers, visit)
		return err
	}
	if anchor.First != 0 || !j.report.History {
		err := replay(func([]byte) error { return nil })
		if err == nil {
			return replay(visit)
		} else if !isDamage(err) {
			return err
		}
		j.noteDamage(err)
		j.report.Writes = true
	}
	if j.report.Kind.StopsAtWALDamage {
		// An index that stops at the damage is a prefix of the commit log, and so can simply resume.
		if err := replay(visit); !isDamage(err) {
			return err
		}
		return nil
	}
	for _, number := range anchor.Live(numbers) {
		if err := j.eachIntactBatch(number, visit); err != nil && !isDamage(err) {
			return err
		}
	}
	return nil
}

// eachIntactBatch goes on past damage, also to the file's header if the manifest gives the salt.
func (j *job) eachIntactBatch(number uint64, visit func(payload []byte) error) error {
	path := base.WALFile.Path(j.from, number)
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	reader, err := wal.NewReader(file, info.Size(), path, walchain.Format)
	if err != nil && !errors.Is(err, base.ErrCorrupt) {
		return err
	}
	if anchor := j.state.WAL; anchor.First != 0 {
		reader.Header.Salt = anchor.Salt + uint32(number)
	}
	_, err = reader.Scan(func(record wal.Record) error { return visit(record.Payload) })
	return err
}

// placeBatch returns a batch for the copy. Writes to a family that the manifest has lost go to a new
// one, or are left out, and so is a batch that is malformed.
func (j *job) placeBatch(payload []byte) (placed []byte) {
	err := batch.Each(payload, func(op *batch.Op) {
		if op.Family >= j.knownFamilies {
			if !j.adoptsStrays() {
				j.report.Writes = true
				return
			}
			if _, known := j.strayFamilies[op.Family]; !known {
				j.strayFamilies[op.Family] = j.addFamily(fmt.Sprint("wal-", op.Family))
			}
			op.Family = j.strayFamilies[op.Family]
		}
		placed = batch.Append(placed, op.Kind, op.Family, op.Key, op.Value)
	})
	if err != nil {
		j.report.Writes = true
		return nil
	}
	return placed
}
