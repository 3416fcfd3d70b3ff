package binlog

import (
	"encoding/binary"
	"time"

	"github.com/tidemark/tidemark/lsm"
)

// encoder turns a commit into stored values.
type encoder struct {
	header header
	rows   []byte // the group being filled
	values []byte // each group, then the header
	groups []encodedGroup
	key    [groupKeyBytes]byte

	storedBytes int64 // of the commit's keys and values
}

type encodedGroup struct {
	firstRow uint32
	end      int // in values
}

func (e *encoder) encode(c *Commit) {
	e.header = header{rows: uint32(len(c.Rows)), time: c.Time, origin: c.Origin}
	if c.Time.IsZero() {
		e.header.time = time.Now()
	}
	e.values = e.values[:0]
	e.groups = e.groups[:0]
	for next := 0; next < len(c.Rows); {
		first := next
		e.rows = appendRow(e.rows[:0], &c.Rows[next])
		next++
		for next < len(c.Rows) && int64(len(e.rows))+c.Rows[next].bytes()+rowOverheadBytes <= groupBytes {
			e.rows = appendRow(e.rows, &c.Rows[next])
			next++
		}
		e.header.digest = e.header.digest.update(e.rows)
		e.values = appendGroup(e.values, e.rows, uint32(next-first))
		e.groups = append(e.groups, encodedGroup{firstRow: uint32(first), end: len(e.values)})
	}
	e.values = e.header.appendTo(e.values)
	e.storedBytes = int64(len(e.values) + (1+len(e.groups))*groupKeyBytes)
	e.rows = keepIfSmall(e.rows)
}

// keepIfSmall lets go of a buffer that a large commit grew, so that its copies are not all in memory at once.
func keepIfSmall(buffer []byte) []byte {
	if cap(buffer) > maxPooledBytes {
		return nil
	}
	return buffer
}

// fillBatch moves the encoded commit into a batch.
func (e *encoder) fillBatch(batch *lsm.Batch, family *lsm.Family, version uint64) {
	headerAt := 0
	if len(e.groups) > 0 {
		headerAt = e.groups[len(e.groups)-1].end
	}
	binary.BigEndian.PutUint64(e.key[:], version)
	batch.Set(family, e.key[:headerKeyBytes], e.values[headerAt:])
	start := 0
	for _, g := range e.groups {
		binary.BigEndian.PutUint32(e.key[headerKeyBytes:], g.firstRow)
		batch.Set(family, e.key[:], e.values[start:g.end])
		start = g.end
	}
	e.values = keepIfSmall(e.values)
}
