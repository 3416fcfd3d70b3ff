package tablehttp

import (
	"cmp"
	"fmt"

	"github.com/tidemark/tidemark/table"
)

func (h *handler) getRow(r *request) error {
	t, err := h.tableOf(r)
	if err != nil {
		return err
	}
	key, err := r.text("key")
	if err != nil {
		return err
	}
	snapshot, err := t.Snapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close()
	value, err := snapshot.Get([]byte(key))
	if err != nil {
		return fmt.Errorf("the row %.200q: %w", key, err)
	}
	r.out.pending = fmt.Appendf(r.out.pending, `{"version":%d,`, snapshot.Version())
	r.out.appendRow([]byte(key), value)
	return nil
}

func (h *handler) getSnapshot(r *request) error {
	t, err := h.tableOf(r)
	if err != nil {
		return err
	}
	if err := h.streams.take(); err != nil {
		return err
	}
	defer h.streams.release()
	snapshot, err := snapshotFor(r, t)
	if err != nil {
		return err
	}
	defer snapshot.Close()
	if err := h.sync(); err != nil {
		return err
	}
	for row, err := range snapshot.Rows(r.bound("lower"), r.bound("upper")) {
		if err := cmp.Or(err, r.Context().Err()); err != nil {
			return err
		}
		r.out.pending = append(r.out.pending, '{')
		r.out.appendRow(row.Key, row.Value)
		if err := r.out.flushIfFull(); err != nil {
			return err
		}
	}
	r.out.appendEnd(snapshot.Version() + 1)
	return nil
}

func snapshotFor(r *request, t *table.Table) (*table.Snapshot, error) {
	if !r.query.Has("version") {
		return t.Snapshot()
	}
	version, err := r.number("version")
	if err != nil {
		return nil, err
	}
	return t.SnapshotAt(version)
}
