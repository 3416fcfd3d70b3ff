package tablehttp

import (
	"cmp"
	"fmt"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
)

func cursorOf(r *request, log *binlog.Log) (next uint64, err error) {
	name, err := r.text("cursor")
	if err != nil {
		return 0, err
	}
	next, known := log.Cursors()[name]
	if !known {
		return 0, fmt.Errorf("the cursor %.200q: %w", name, lsm.ErrNotFound)
	}
	return next, nil
}

func (h *handler) getCursor(r *request) error {
	t, err := h.tableOf(r)
	if err != nil {
		return err
	}
	next, err := cursorOf(r, t.Log())
	if err != nil {
		return err
	}
	r.out.pending = fmt.Appendf(r.out.pending, `{"next":%d}`+"\n", next)
	return nil
}

func (h *handler) putCursor(r *request) error {
	t, tableErr := h.tableOf(r)
	name, nameErr := r.text("cursor")
	next, nextErr := r.number("next")
	if err := cmp.Or(tableErr, nameErr, nextErr); err != nil {
		return err
	}
	if err := h.setCursor(t.Log(), name, next); err != nil {
		return err
	}
	if err := h.store.Binlog().Sync(); err != nil {
		return err
	}
	return h.getCursor(r)
}

func (h *handler) setCursor(log *binlog.Log, name string, next uint64) error {
	// A cursor past the end would skip the versions that are yet to come, and let them expire.
	if end := log.Next(); next > end {
		return fmt.Errorf("%w: version %d is past the log's next, %d", binlog.ErrMissingVersion, next, end)
	}
	h.cursors.Lock()
	defer h.cursors.Unlock()
	cursors := log.Cursors()
	if _, known := cursors[name]; !known && len(cursors) >= maxCursors {
		return fmt.Errorf("%w: the table has %d cursors already", lsm.ErrTooLarge, len(cursors))
	}
	return log.SetCursor(name, next)
}

func (h *handler) deleteCursor(r *request) error {
	t, tableErr := h.tableOf(r)
	name, nameErr := r.text("cursor")
	if err := cmp.Or(tableErr, nameErr); err != nil {
		return err
	}
	if err := t.Log().DeleteCursor(name); err != nil {
		return err
	}
	return h.store.Binlog().Sync()
}
