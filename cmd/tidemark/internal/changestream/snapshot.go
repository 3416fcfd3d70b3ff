package changestream

import "github.com/tidemark/tidemark/binlog"

// A stage is where a row stands in a snapshot of whole tables. An incremental snapshot has none.
type stage int

const (
	noStage stage = iota
	firstRow
	middleRow
	lastRow
)

func parseStage(value []byte) stage {
	switch string(value) {
	case `"first"`, `"first_in_data_collection"`:
		return firstRow
	case `"true"`, `true`:
		return middleRow
	case `"last"`, `"last_in_data_collection"`:
		return lastRow
	}
	return noStage
}

// A snapshotState tells a table's next snapshot from more rows of its last one.
type snapshotState struct {
	ID       string `json:"id,omitempty"`     // the last one's transaction or position, or unknownSnapshot
	Millis   int64  `json:"millis,omitempty"` // of the table's newest change
	Ended    bool   `json:"ended,omitempty"`
	Streamed bool   `json:"streamed,omitempty"` // changes have come since
}

// unknownSnapshot stands for the last snapshot of an imported log.
const unknownSnapshot = "?"

// noteSnapshot empties the table when a new snapshot begins, since that does not name the rows that
// were deleted before it.
func (t *target) noteSnapshot(e *event, keyed bool) {
	p := t.pending
	s := &p.record.Snapshot
	older := 0 < e.millis && e.millis < s.Millis
	newer := e.millis > s.Millis
	s.Millis = max(s.Millis, e.millis)
	if !e.snapshot {
		s.Streamed = true
		p.record.StreamMillis = max(p.record.StreamMillis, e.millis)
	}
	if e.snapshot && e.stage == noStage && !keyed && (s.Streamed || s.ID != "") {
		t.warnOnce("it has no key, so rows that it holds are doubled if an incremental snapshot has them too")
	}
	if !e.snapshot || e.stage == noStage {
		return
	}
	id := e.snapshotID()
	another := id != s.ID
	begins := e.stage == firstRow || s.Ended
	hasRows := t.table != nil || len(p.changes) > 0
	switch {
	case another && older && s.ID != "":
		t.warnOnce("rows of an earlier snapshot came after newer changes, and may have been deleted since")
		return
	case !another && (!begins || !newer):
		// Kafka's partitions may put the first row late, or the last one early.
		s.Ended = s.Ended || e.stage == lastRow
		return
	case !hasRows:
	case !older && (begins || s.Streamed):
		p.changes = append(p.changes, change{Row: binlog.Row{Op: binlog.Truncate}})
		t.loader.replacing = &newSnapshot{id: id, server: p.record.Server}
		t.warnOnce("a new snapshot replaces its rows; one that has a filter, or is cut off, leaves some out")
	default:
		t.warnOnce("a snapshot is added to its rows, so any that were deleted unseen before it remain")
	}
	*s = snapshotState{ID: id, Millis: s.Millis, Ended: e.stage == lastRow}
}

// A newSnapshot is one that has replaced a table's rows.
type newSnapshot struct{ id, server string }

// warnOfTablesLeftOut names the tables that a new snapshot did not reach. It has no row for a table that
// is now empty, and none for one whose topic is loaded apart.
func (l *loader) warnOfTablesLeftOut() error {
	if l.replacing == nil {
		return nil
	}
	for _, name := range l.store.Tables() {
		r, found, err := newHistory(l.family, name).record()
		if err != nil {
			return err
		}
		if found && r.Form == "" && r.Server == l.replacing.server && r.Snapshot.ID != l.replacing.id {
			l.warnf("table %s: the new snapshot had none of its rows, so it keeps them, even if the source's table is now empty", name)
		}
	}
	return nil
}

// follow learns an imported log's state from a change that it holds.
func (s *snapshotState) follow(e *event) {
	if !e.snapshot {
		s.Streamed = true
	} else if e.stage != noStage {
		*s = snapshotState{ID: e.snapshotID(), Millis: s.Millis, Ended: e.stage == lastRow}
	}
}
