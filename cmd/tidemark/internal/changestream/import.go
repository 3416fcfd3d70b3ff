package changestream

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
)

// importBatchBytes bounds the memory that importing takes.
const importBatchBytes = 1 << 20

// open reads the table's record. A log that has none is imported from its commits' origins: it was
// loaded by a release without records, or cloned, or has lost commits in a salvage.
func (t *target) open(ctx context.Context) error {
	stored, found, err := t.history.record()
	if err != nil {
		return err
	}
	var newest origin
	t.table, err = t.loader.store.Lookup(t.summary.Log)
	if err == nil {
		newest, err = originAt(t.table.Log(), 0)
	}
	if err != nil && !errors.Is(err, lsm.ErrNotFound) {
		return err
	}
	empty := t.table == nil || t.table.Log().Next() == 1
	switch {
	case found && !empty && (stored.Mark == newest.mark.String() || newest.mark.kind == noMark):
		t.record = stored
		t.record.columns = string(newest.columns)
		t.loadedUntil = stored.StreamMillis
		t.lastDelete, err = t.history.lastDelete()
		return err
	case empty && !found:
		return nil
	}
	return t.importLog(ctx, newest)
}

// importLog writes the record last, so that an import that is cut off starts again.
func (t *target) importLog(ctx context.Context, newest origin) error {
	var b lsm.Batch
	t.history.clear(&b)
	if t.table == nil || t.table.Log().Next() == 1 {
		return t.commitOwn(&b)
	}
	t.record = record{
		Mark: newest.mark.String(), Imported: true, MixedColumns: true, columns: string(newest.columns),
		Snapshot: snapshotState{ID: unknownSnapshot},
	}
	if err := t.repair(ctx, newest); err != nil {
		return err
	}
	if err := errors.Join(t.importKey(ctx), t.importOrigins(ctx, &b)); err != nil {
		return err
	}
	t.importOrigin(&b, newest)
	if err := t.history.setRecord(&b, &t.record); err != nil {
		return err
	}
	return t.commitOwn(&b)
}

func (t *target) commitOwn(b *lsm.Batch) error {
	_, err := t.loader.store.Binlog().Append(nil, b)
	b.Reset()
	return err
}

func (t *target) importKey(ctx context.Context) error {
	var key image
	var names []byte
	first := true
	for row, err := range storedRows(ctx, t.table) {
		if err != nil {
			return err
		}
		key = key.parse(row.Key)
		names = key.appendNames(names[:0])
		if !first && string(names) != t.record.Key {
			t.record.Key = mixedKeys
			break
		}
		first = false
		t.record.Key = string(names)
	}
	status, err := t.table.Status()
	if status.Incomplete {
		t.warnOnce("its log had lost versions before its rows were stored, so rows that only they wrote are missing")
	}
	return err
}

func (t *target) importOrigins(ctx context.Context, b *lsm.Batch) error {
	log := t.table.Log()
	held := log.Versions()
	for _, versions := range held {
		for version := versions.First; version <= versions.Last; version++ {
			o, err := originAt(log, version)
			if err != nil && !errors.Is(err, binlog.ErrExpired) {
				return err
			}
			t.importOrigin(b, o)
			if b.Size() < importBatchBytes {
				continue
			}
			if err := errors.Join(t.commitOwn(b), ctx.Err()); err != nil {
				return err
			}
		}
	}
	if len(held) == 0 {
		return nil
	}
	if log.Floor() > 1 {
		t.record.Times.Horizon = uint64(max(commitMillis(log, held[0].First), 0))
	}
	t.record.Snapshot.Millis = commitMillis(log, held[len(held)-1].Last)
	return nil
}

// commitMillis returns 0 for a commit whose time cannot be read.
func commitMillis(log *binlog.Log, version uint64) int64 {
	for c, err := range log.Read(binlog.Range{First: version, Last: version}, binlog.Detail) {
		if err == nil {
			return c.Time.UnixMilli()
		}
	}
	return 0
}

func (t *target) importOrigin(b *lsm.Batch, o origin) {
	h, r, log := t.history, &t.record, t.table.Log()
	switch o.mark.kind {
	case lsnMark:
		lsn := o.mark.lsn()
		if log.Floor() > 1 && (r.LSNs.Horizon == 0 || lsn < r.LSNs.Horizon) {
			r.LSNs.Horizon = lsn
		}
		r.Form = withLSNs
		h.add(b, r, historyKey{kind: lsnEntry, place: lsn}, nil, log)
	case fingerprintMark:
		b.Set(h.family, h.key(importedEntry, o.first[:]...), o.mark.value[:])
		b.Set(h.family, h.key(importedEntry, o.mark.value[:]...), o.mark.value[:])
	case noMark:
	}
}

// importedEnd reports whether an imported commit starts or ends at a fingerprint, and where it ends.
func (t *target) importedEnd(at fingerprint) (end fingerprint, found bool, err error) {
	if !t.record.Imported {
		return end, false, nil
	}
	stored, found, err := get(t.history.family, t.history.key(importedEntry, at[:]...))
	copy(end[:], stored)
	return end, found, err
}

// An importedRest is the rest of an imported commit, of which only the first and last change are known.
type importedRest struct {
	open        bool
	transaction []byte
	end         fingerprint
}

func (t *target) holdsImportedChange(e *event) (bool, error) {
	p, at := t.pending, t.loader.chain.last
	end, found, err := t.importedEnd(at)
	inside := t.skipping.open && bytes.Equal(e.transaction, t.skipping.transaction)
	switch {
	case err != nil:
		return false, err
	case inside:
		t.skipping.open = at != t.skipping.end
	case !found:
		t.skipping.open = false
		return false, nil
	case end != at:
		t.skipping = importedRest{open: true, transaction: slices.Clone(e.transaction), end: end}
	case len(e.transaction) > 0 && p.rows == 0:
		// The commit is being sent again from its middle, so the changes before this one are in it too.
		p.changes = nil
		p.marks = nil
		p.record = t.record
	}
	if t.summary.Commits == 0 && p.record.Times.Newest == 0 {
		p.record.Snapshot.follow(e)
	}
	return true, nil
}
