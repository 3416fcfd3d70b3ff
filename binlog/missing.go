package binlog

import (
	"context"
	"io"
)

type missingOnlyKey struct{}

// ExportMissing is [Log.Export] without the delete vectors of the versions in have, so that it costs only what
// the receiver lacks. It is for a log whose rows are marked as they are appended, and never later.
func (l *Log) ExportMissing(ctx context.Context, have []Range) (io.ReadCloser, error) {
	return l.Export(context.WithValue(ctx, missingOnlyKey{}, true), have)
}

// eachMarks visits the delete vectors that the export sends.
func (e *export) eachMarks(visit func(commitID, deleteVector) error) error {
	if e.task.Value(missingOnlyKey{}) == nil {
		return e.eachVector(Range{e.floor, maxVersion}, visit)
	}
	for _, r := range e.opening.offered {
		if err := e.eachVector(r, visit); err != nil {
			return err
		}
	}
	return nil
}
