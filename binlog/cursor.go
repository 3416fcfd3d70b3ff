package binlog

import (
	"encoding/binary"
	"maps"

	"github.com/tidemark/tidemark/lsm"
)

// SetCursor stores the first version that a named consumer still needs; 0 means the floor. The age
// and version limits of [Retention] stop there. A version below the floor gives [ErrExpired].
func (l *Log) SetCursor(name string, next uint64) (err error) {
	defer l.annotate(&err)
	if err := checkName("cursor", name); err != nil {
		return err
	}
	if err := l.lockWriter(); err != nil {
		return err
	}
	defer l.endWrite(&err)
	if next == 0 {
		next = l.floor
	} else if next < l.floor {
		return expired(next, l.floor)
	}
	if err := l.setMeta(l.keys.cursor(name), encodeCursor(next)); err != nil {
		return err
	}
	l.update(func() { l.cursors[name] = next })
	return nil
}

// Cursors returns each consumer's next version.
func (l *Log) Cursors() map[string]uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.cursors)
}

// DeleteCursor forgets a consumer. An unknown name is no error.
func (l *Log) DeleteCursor(name string) (err error) {
	defer l.annotate(&err)
	if err := l.lockWriter(); err != nil {
		return err
	}
	defer l.endWrite(&err)
	if _, known := l.cursors[name]; !known {
		return nil
	}
	var batch lsm.Batch
	batch.Delete(l.store.meta, l.keys.cursor(name))
	if err := l.commit(&batch); err != nil {
		return err
	}
	l.update(func() { delete(l.cursors, name) })
	return nil
}

// heldBack lowers a would-be floor to the slowest cursor. The caller holds l.writer or l.mu.
func (l *Log) heldBack(floor uint64) uint64 {
	for _, next := range l.cursors {
		floor = min(floor, next)
	}
	return floor
}

func encodeCursor(next uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte{recordFormat}, next)
}

func decodeCursor(value []byte) (uint64, error) {
	d := decodeRecord(value)
	return d.Uint64(), d.finish("cursor")
}
