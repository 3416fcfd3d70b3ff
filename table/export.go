package table

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/tidemark/tidemark/binlog"
)

// Source is where [Table.Clone] gets a table from. A [*Table] is one.
type Source interface {
	// Export returns a stream that [Table.Export] wrote, for this request or for none. Closing it must end a
	// Read that is blocked.
	Export(ctx context.Context, request []byte) (io.ReadCloser, error)
}

// FileSource returns a source that reads an export which was saved to a file.
func FileSource(path string) Source { return fileSource{binlog.FileSource(path)} }

type fileSource struct{ file binlog.Source }

func (s fileSource) Export(ctx context.Context, _ []byte) (io.ReadCloser, error) {
	return s.file.Export(ctx, nil)
}

// Export returns a checksummed stream of what a replica lacks. request is opaque, and comes from
// [Table.Clone]. An empty one asks for the rows and all of the log, which saved to a file is a backup.
//
// The stream shows the table as it is when Export returns, and all of that is synced. It keeps that moment's
// files until it is read to its end or closed, or ctx ends.
func (t *Table) Export(ctx context.Context, request []byte) (_ io.ReadCloser, err error) {
	defer t.annotate(&err)
	wanted, err := decodeRequest(request)
	if err != nil {
		return nil, err
	}
	task, done, err := t.store.life.Task(ctx)
	if err != nil {
		return nil, err
	}
	e, err := t.startExport(ctx, task, wanted)
	if err != nil {
		done()
		return nil, err
	}
	reader, writer := io.Pipe()
	stream := &exportStream{Reader: io.MultiReader(reader, e.log), rows: reader, log: e.log, released: make(chan struct{})}
	go func() {
		defer close(stream.released)
		defer done()
		defer e.snapshot.Close()
		defer context.AfterFunc(task, func() { writer.CloseWithError(context.Cause(task)) })()
		rows := e.snapshot.rows
		if !e.opening.hasRows {
			rows = stored{}
		}
		err := writeStream(writer, &e.opening, rows.scan(nil, nil))
		if err != nil && !errors.Is(err, io.ErrClosedPipe) {
			t.store.warn("export failed", t.Name(), err) // A remote receiver sees only that the stream ends.
		}
		t.annotate(&err)
		writer.CloseWithError(err)
	}()
	return stream, nil
}

// export is rows and a log of one moment.
type export struct {
	opening  opening
	snapshot *Snapshot
	log      io.ReadCloser
}

// startExport waits under task, and gives the log's export ctx, which outlasts the task.
func (t *Table) startExport(ctx, task context.Context, wanted request) (e *export, err error) {
	if err := t.writer.Acquire(task); err != nil {
		return nil, err
	}
	defer t.writer.Release()
	if !t.store.readOnly() && t.store.Err() == nil {
		if err := t.catchUp(); err != nil && !errors.Is(err, errGap) {
			return nil, err
		}
	}
	e = &export{}
	e.snapshot, err = t.snapshot()
	if err != nil {
		return nil, err
	}
	e.opening = opening{state: e.snapshot.state, lineage: t.lineage}
	if err := t.exportLog(ctx, e, wanted); err != nil {
		_ = e.snapshot.Close()
		return nil, err
	}
	if e.opening.hasRows {
		e.opening.rowBytes = t.store.familyBytes(e.snapshot.generation.familyName)
	}
	return e, nil
}

// exportLog decides whether the rows are needed, and starts the log's export to fit.
func (t *Table) exportLog(ctx context.Context, e *export, wanted request) (err error) {
	o := &e.opening
	if o.state.phase != steady {
		return fmt.Errorf("%w: a clone was cut short; open the store for writing to finish it", binlog.ErrMissingVersion)
	}
	for {
		floor := t.log.Floor()
		o.logStart = logStart(t.log, o.state.version)
		o.hasRows = wanted.version == 0 || !o.bridges(wanted.version)
		e.log, err = t.log.ExportMissing(ctx, wanted.have)
		if err != nil || t.log.Floor() == floor {
			return err
		}
		_ = e.log.Close() // Retention has moved the floor meanwhile.
	}
}

func (s *Store) familyBytes(name string) int64 {
	for _, family := range s.logs.Metrics().Families {
		if family.Name == engineName(name) {
			return family.Bytes + family.MemtableBytes
		}
	}
	return 0
}

type exportStream struct {
	io.Reader
	rows, log io.Closer
	released  chan struct{}
}

func (s *exportStream) Close() error {
	err := errors.Join(s.rows.Close(), s.log.Close())
	<-s.released
	return err
}
