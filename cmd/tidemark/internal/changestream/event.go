package changestream

import (
	"crypto/sha256"
	"errors"
	"slices"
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
	millis      int64     // the same, in a change that has the source's own time
	logPosition []byte    // the part of position that is an LSN or SCN
	located     bool      // no other row's change has the position, unless it is written in the same step
	numbered    bool      // not even then
	eventCount  int       // of an endMarker
	markerID    []byte    // of an endMarker

	op               binlog.Op
	schema, table    []byte // with their quotes
	database, server []byte // likewise; the database only if there is a schema too
	before, after    image
	hasAfter         bool  // also if it has no columns
	padsWithNulls    bool  // a null in before may stand for a value that was not sent
	key              image // the names of the key columns
	saysKey          bool  // so an empty key means that the table has none
	snapshot         bool  // a row that was read from the table, outside any real transaction
	stage            stage
}

// reset empties e and keeps its buffers.
func (e *event) reset() {
	// Old columns would keep a long line in memory.
	clear(e.before)
	clear(e.after)
	clear(e.key)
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

// group is equal in the changes that belong in one commit, and empty if the change does not say.
func (e *event) group() []byte {
	if e.snapshot {
		return snapshotGroup
	}
	return e.transaction
}

var snapshotGroup = []byte("snapshot")

// place is equal in the two halves of a changed key.
func (e *event) place() (place fingerprint) {
	sum := sha256.Sum256(slices.Concat(e.transaction, []byte{0}, e.position))
	copy(place[:], sum[:])
	return place
}

// snapshotID is equal in the rows of one snapshot.
func (e *event) snapshotID() string {
	if len(e.transaction) > 0 {
		return string(e.transaction)
	}
	return "@" + string(e.logPosition)
}

// checkRow refuses a row change that lacks what every one of its kind has.
func (e *event) checkRow(tableField, afterField string) error {
	switch {
	case len(e.table) <= len(`""`):
		return errors.New("the change has no " + tableField)
	case !e.hasAfter && (e.op == binlog.Insert || e.op == binlog.Update):
		return errors.New("the change has no " + afterField)
	}
	return nil
}

// A decoder reads the lines of one format.
type decoder interface {
	// decode fills e, which has been reset. On an error, e holds what could be read.
	decode(line []byte, e *event) error
	// namesEveryColumn reports whether an update has a placeholder for an unchanged large value, and
	// does not leave its column out.
	namesEveryColumn() bool
	// unglue splits a line where a second event starts. rest is nil if none does.
	unglue(line []byte) (first, rest []byte)
}
