package binlog

import (
	"cmp"
	"context"
	"errors"

	"github.com/tidemark/tidemark/lsm"
)

// Verify reads everything. It checks the engine's checksums, that each log has every version it
// claims, and that each commit's rows are well formed and match their digest.
func (s *Store) Verify(ctx context.Context) error {
	if err := s.db.Verify(ctx); err != nil {
		return err
	}
	for _, l := range s.allLogs() {
		err := l.verify(ctx)
		droppedMeanwhile := errors.Is(err, lsm.ErrClosed) && s.life.Err() == nil
		if err != nil && !droppedMeanwhile {
			return err
		}
	}
	return nil
}

func (l *Log) verify(ctx context.Context) (err error) {
	defer l.annotate(&err)
	v, err := l.view()
	if err != nil {
		return err
	}
	defer v.close()
	for _, r := range v.held {
		audit := auditor{sequence: newSequence(r)}
		err := v.eachEntry(r, func(key, value []byte) error { return cmp.Or(ctx.Err(), audit.check(key, value)) })
		if err := cmp.Or(err, audit.finish()); err != nil {
			return err
		}
	}
	return v.eachVector(Range{v.floor, maxVersion}, func(commitID, deleteVector) error { return ctx.Err() })
}
