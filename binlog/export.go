package binlog

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/frames"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/sstable"
)

// Source is where [Log.Clone] gets versions from. A [*Log] is one.
type Source interface {
	// Export returns a stream that [Log.Export] wrote. have is the versions that the receiver does
	// not need; the stream may hold them all the same. Closing it must end a Read that is blocked.
	Export(ctx context.Context, have []Range) (io.ReadCloser, error)
}

// FileSource returns a source that reads an export which was saved to a file.
func FileSource(path string) Source { return fileSource(path) }

type fileSource string

func (path fileSource) Export(context.Context, []Range) (io.ReadCloser, error) {
	file, err := os.Open(string(path))
	if err != nil {
		return nil, err
	}
	return file, nil
}

// Export returns a checksummed stream of the versions that are not in have, with the floor and every
// version's delete vector. Saved to a file, it is a backup, which [FileSource] reads.
//
// The stream shows the log as it is when Export returns, and all of that is synced. It keeps that snapshot's
// files until it is read to its end or closed, or ctx ends.
func (l *Log) Export(ctx context.Context, have []Range) (io.ReadCloser, error) {
	return l.export(ctx, have, allVectors)
}

// ExportMissing is [Log.Export] without the delete vectors of the versions in have, so that it costs only what
// the receiver lacks. It is for a log whose rows are marked as they are appended, and never later.
func (l *Log) ExportMissing(ctx context.Context, have []Range) (io.ReadCloser, error) {
	return l.export(ctx, have, offeredVectors)
}

// vectorScope says which versions' delete vectors an export sends.
type vectorScope int

const (
	allVectors vectorScope = iota
	offeredVectors
)

func (l *Log) export(ctx context.Context, have []Range, scope vectorScope) (_ io.ReadCloser, err error) {
	defer l.annotate(&err)
	e, err := l.startExport(ctx, have, scope)
	if err != nil {
		return nil, err
	}
	reader, writer := io.Pipe()
	stream := &exportStream{reader, make(chan struct{})}
	go func() {
		defer close(stream.released)
		stop := context.AfterFunc(e.task, func() { writer.CloseWithError(l.store.interrupted(ctx)) })
		w := newStreamWriter(writer)
		err := e.sendTo(w)
		if err == nil {
			err = w.EndSection()
		}
		stop()
		if interrupted := l.store.interrupted(ctx); err != nil && interrupted != nil {
			err = interrupted
		} else if err != nil && !errors.Is(err, io.ErrClosedPipe) {
			l.logError("export failed", err) // A remote receiver sees only that the stream ends.
		}
		l.annotate(&err)
		e.close()
		writer.CloseWithError(err)
	}()
	return stream, nil
}

type exportStream struct {
	*io.PipeReader
	released chan struct{}
}

func (s *exportStream) Close() error {
	err := s.PipeReader.Close()
	<-s.released
	return err
}

// export is a snapshot, and what is to be sent of it.
type export struct {
	*view
	task    context.Context
	done    func()
	scope   vectorScope
	opening opening
	pieces  []piece
	buffer  []byte
}

func (l *Log) startExport(ctx context.Context, have []Range, scope vectorScope) (_ *export, err error) {
	e := &export{scope: scope}
	if e.task, e.done, err = l.store.startTask(ctx); err != nil {
		return nil, err
	}
	if e.view, err = l.view(); err != nil {
		e.done()
		return nil, err
	}
	if err := e.plan(disjoint(have)); err != nil {
		e.close()
		return nil, err
	}
	// A replica must not get a commit that a power cut could take from its source, or the two would fork.
	// A store that cannot sync takes no more writes, and its logs are then worth copying all the more.
	if err := l.store.Sync(); err != nil && !errors.Is(err, lsm.ErrReadOnly) {
		l.logError("exporting commits that could not be synced", err)
	}
	return e, nil
}

func (e *export) close() {
	e.view.close()
	e.done()
}

// disjoint returns a caller's ranges sorted, and clipped so that none overlap. Neighbours stay
// apart, since a receiver lists what it has expired apart from what it can compare.
func disjoint(ranges []Range) (clipped rangeSet) {
	for _, r := range slices.SortedFunc(slices.Values(ranges), func(a, b Range) int { return cmp.Compare(a.First, b.First) }) {
		r = Range{max(r.First, clipped.last()+1), min(r.Last, maxVersion)}
		if r.First <= r.Last {
			clipped = append(clipped, r)
		}
	}
	return clipped
}

func (e *export) plan(have rangeSet) error {
	o := &e.opening
	o.floor = e.floor
	// An expiry stores the origin before it raises the floor. In between, or if it got no further, the
	// version is still held and has its origin with it.
	if e.lastExpired.version < e.floor {
		o.lastExpired = e.lastExpired
	}
	for _, r := range e.held {
		o.offered = append(o.offered, have.gaps(r)...)
		for _, shared := range have.within(r) {
			shared.First = shared.Last - min(shared.Last-shared.First, witnessVersions-1)
			w, err := e.witness(shared)
			if err = cmp.Or(context.Cause(e.task), err); err != nil {
				return err
			}
			o.witnesses = append(o.witnesses, w)
		}
	}
	var err error
	if e.pieces, err = e.piecesOf(o.offered); err != nil {
		return err
	}
	for _, p := range e.pieces {
		bytes, err := e.estimate(p)
		if err != nil {
			return err
		}
		o.tableBytes += bytes
	}
	return nil
}

// estimate returns about how large a piece's table will be, without reading a file.
func (e *export) estimate(p piece) (bytes int64, err error) {
	if all := p.extent; all != nil {
		return int64(float64(p.Last-p.First+1) / float64(all.Last-all.First+1) * float64(all.Bytes)), nil
	}
	err = e.eachEntry(p.Range, func(key, value []byte) error {
		bytes += int64(len(key) + len(value))
		return nil
	})
	return bytes, err
}

func (e *export) sendTo(to sink) error {
	if err := to.open(&e.opening); err != nil {
		return err
	}
	withVectors := e.opening.offered
	if e.scope == allVectors {
		withVectors = rangeSet{{e.floor, maxVersion}}
	}
	for _, r := range withVectors {
		if err := e.eachVector(r, to.deleteVector); err != nil {
			return err
		}
	}
	var previous piece
	for _, p := range e.pieces {
		t := &offer{Range: p.Range, writeTo: func(w io.Writer) error { return buildTable(w, e, p.Range) }}
		if p.whole() {
			t.localFS = e.log.store.fs
			t.local, t.writeTo = &p, func(w io.Writer) error { return e.copyTable(w, p) }
		}
		if p.extent != nil {
			t.level, t.overlapping = p.extent.Level, p.extent.Overlapping
			t.extends = p.extent.Extends && previous.extent != nil && p.First == previous.Last+1
		}
		if err := to.table(t); err != nil {
			return err
		}
		previous = p
	}
	return nil
}

// entrySource is a view or a staged table.
type entrySource interface {
	eachEntry(r Range, visit func(key, value []byte) error) error
}

// buildTable makes a table of versions that are in memory, or are only part of a file.
func buildTable(w io.Writer, from entrySource, r Range) error {
	table, entries := sstable.NewWriter(w, versionStamp), newSequence(r)
	table.Format1 = true // Stream 1 has no other.
	err := from.eachEntry(r, func(key, value []byte) error {
		if _, err := entries.step(key, value); err != nil {
			return err
		}
		return table.Set(key, value)
	})
	if err = cmp.Or(err, entries.finish()); err != nil {
		return err
	}
	_, err = table.Finish()
	return err
}

// copyTable writes the part of an sstable that is in format 1, which is all that stream 1 may hold.
// The receiver checks its blocks.
func (e *export) copyTable(w io.Writer, p piece) error {
	stored := io.NewSectionReader(p.extent.File, p.extent.Offset, p.extent.Bytes)
	r, err := sstable.Open(stored, p.extent.Bytes, p.extent.Path, nil)
	if err != nil {
		return err
	}
	for offset := int64(0); offset < r.Format1Bytes(); offset += int64(len(e.buffer)) {
		size := int(min(r.Format1Bytes()-offset, frames.MaxBytes))
		e.buffer = slices.Grow(e.buffer[:0], size)[:size]
		if err := base.ReadAt(stored, p.extent.Path, e.buffer, offset); err != nil {
			return err
		}
		if _, err := w.Write(e.buffer); err != nil {
			return err
		}
	}
	return nil
}
