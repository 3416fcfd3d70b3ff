package changestream

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
)

const (
	originMagic   = "TCS"
	originVersion = 2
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

func (m mark) String() string { return hex.EncodeToString(bytes.TrimLeft(m.value[:], "\x00")) }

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

	withoutTable bool // it has version 1
}

func (o origin) append(dst []byte) []byte {
	dst = append(append(dst, originMagic...), originVersion, byte(o.mark.kind))
	dst = append(dst, o.mark.value[:]...)
	if o.mark.kind == fingerprintMark {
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
	case rest[0] != originVersion && rest[0] != 1:
		return o, fmt.Errorf("%w: it was loaded with origin format %d, and this program knows %d",
			lsm.ErrIncompatible, rest[0], originVersion)
	}
	o.withoutTable = rest[0] == 1
	o.mark.kind = markKind(rest[1])
	o.columns = rest[2+copy(o.mark.value[:], rest[2:]):]
	if o.mark.kind == fingerprintMark {
		o.columns = o.columns[copy(o.first[:], o.columns):]
	}
	return o, nil
}

// originAt takes version 0 for the newest, which outlives expiry.
func originAt(log *binlog.Log, version uint64) (origin, error) {
	stored, err := log.Origin(version)
	if err != nil {
		return origin{}, err
	}
	return parseOrigin(stored)
}
