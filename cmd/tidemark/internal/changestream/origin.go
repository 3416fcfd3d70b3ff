package changestream

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"github.com/tidemark/tidemark/lsm"
)

const (
	originMagic   = "TCS"
	originVersion = 1
)

type markKind byte

const (
	noMark markKind = iota // the commit is not from Load
	lsnMark
	fingerprintMark
)

// A mark tells a source transaction from every other.
type mark struct {
	kind  markKind
	value fingerprint
}

type fingerprint [16]byte

func markOfLSN(lsn uint64) mark {
	m := mark{kind: lsnMark}
	binary.BigEndian.PutUint64(m.value[8:], lsn)
	return m
}

// lsn returns 0 for a mark of another kind.
func (m mark) lsn() uint64 {
	if m.kind != lsnMark {
		return 0
	}
	return binary.BigEndian.Uint64(m.value[8:])
}

// An origin is what Load keeps with a commit.
type origin struct {
	mark    mark
	first   fingerprint // as of the commit's first row, if the mark is a fingerprint
	columns []byte
}

func (o origin) append(dst []byte) []byte {
	dst = append(append(dst, originMagic...), originVersion, byte(o.mark.kind))
	if dst = append(dst, o.mark.value[:]...); o.mark.kind == fingerprintMark {
		dst = append(dst, o.first[:]...)
	}
	return append(dst, o.columns...)
}

// parseOrigin returns the zero origin for bytes that another writer of the log put there.
func parseOrigin(stored []byte) (o origin, err error) {
	rest, ours := bytes.CutPrefix(stored, []byte(originMagic))
	switch {
	case !ours || len(rest) < 2+len(o.mark.value):
		return o, nil
	case rest[0] != originVersion:
		return o, fmt.Errorf("%w: it was loaded with origin format %d, and this program knows %d",
			lsm.ErrIncompatible, rest[0], originVersion)
	}
	o.mark.kind = markKind(rest[1])
	o.columns = rest[2+copy(o.mark.value[:], rest[2:]):]
	if o.mark.kind == fingerprintMark {
		o.columns = o.columns[copy(o.first[:], o.columns):]
	}
	return o, nil
}

// A chain fingerprints changes that have no commit LSN. It restarts wherever the stream names a new
// transaction or position, so that a change there is recognised in any file, also if its transaction
// is sent again from the middle. Other changes are recognised only after the same changes.
type chain struct {
	last                  fingerprint
	transaction, position []byte // of the last change
	buffer                []byte
}

func (c *chain) restart() { c.last = fingerprint{} }

// add takes the first half of the SHA-256 of the last fingerprint and the change. Fingerprints are
// stored, so this cannot change without a new originVersion.
func (c *chain) add(e *event) {
	if e.hasPlace() && (!bytes.Equal(e.transaction, c.transaction) || !bytes.Equal(e.position, c.position)) {
		c.restart()
		c.transaction, c.position = append(c.transaction[:0], e.transaction...), append(c.position[:0], e.position...)
	}
	b := append(append(c.buffer[:0], c.last[:]...), byte(e.op))
	for _, field := range [...][]byte{e.transaction, e.position, e.schema, e.table} {
		b = append(append(b, field...), 0)
	}
	c.buffer = e.after.appendObject(e.before.appendObject(b))
	sum := sha256.Sum256(c.buffer)
	copy(c.last[:], sum[:])
}

func (c *chain) mark() mark { return mark{fingerprintMark, c.last} }
