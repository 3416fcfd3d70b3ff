package changestream

import (
	"errors"
	"strings"
	"time"

	"github.com/tidemark/tidemark/binlog"
)

type eventKind int

const (
	noChange eventKind = iota // a message, heartbeat, schema change or tombstone
	rowChange
	begin     // wal2json's
	commit    // wal2json's
	endMarker // Debezium's, which comes on a topic of its own and so may be out of place
)

// An event is one line of either format. Its bytes hold until the next line is read.
type event struct {
	kind eventKind
	// transaction is equal in the events of one source transaction, and empty if they do not say.
	// Its first byte tells which field it came from.
	transaction []byte
	position    []byte    // in the source's own log, if given; several changes may share one
	lsn         uint64    // of a begin or commit, if given
	time        time.Time // of the source's commit, if given
	eventCount  int64     // of an endMarker
	markerID    []byte    // of an endMarker

	op            binlog.Op
	schema, table []byte // with their quotes
	before, after image
	key           image // the names of the key columns
	saysKey       bool  // so an empty key means that the table has none
	snapshot      bool  // a row that was read from the table, outside any real transaction
}

// reset empties e and keeps its buffers.
func (e *event) reset() {
	*e = event{transaction: e.transaction[:0], position: e.position[:0], before: e.before[:0], after: e.after[:0], key: e.key[:0]}
}

// hasPlace reports whether the line says anything of where in the source's history it belongs.
func (e *event) hasPlace() bool { return len(e.transaction) > 0 || len(e.position) > 0 }

// addPosition takes one of the fields that a position is made of.
func (e *event) addPosition(value []byte) {
	if value != nil {
		e.position = append(append(e.position, value...), ',')
	}
}

// logName returns "schema.table". A schema with a dot or a quote is quoted as in SQL, so that no
// two tables share a name.
func (e *event) logName() string {
	schema, table := unquote(e.schema), unquote(e.table)
	if schema == "" {
		return table
	}
	if strings.ContainsAny(schema, `."`) {
		schema = `"` + strings.ReplaceAll(schema, `"`, `""`) + `"`
	}
	return schema + "." + table
}

// checkRow refuses a row change that lacks what every one of its kind has.
func (e *event) checkRow(tableField, afterField string) error {
	switch {
	case len(e.table) <= len(`""`):
		return errors.New("the change has no " + tableField)
	case len(e.after) == 0 && (e.op == binlog.Insert || e.op == binlog.Update):
		return errors.New("the change has no " + afterField)
	}
	return nil
}

// A decoder reads the lines of one format.
type decoder interface {
	// decode fills e, which has been reset. On an error, e holds what could be read.
	decode(line []byte, e *event) error
	// complete gives after the values that the source left out as unchanged, from the old row.
	complete(after, old image) image
}
