package binlog

import (
	"fmt"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/lsm"
)

// recordFormat is the first byte of every stored value.
const recordFormat = 1

// record decodes a stored value.
type record struct {
	base.Decoder
	format byte
}

func decodeRecord(value []byte) record {
	r := record{Decoder: base.Decoder{Rest: value}}
	r.format = r.Byte()
	r.Require(r.format == recordFormat)
	return r
}

// finish reports a newer format, a field that did not fit, or bytes left over.
func (r *record) finish(what string) error {
	if r.format > recordFormat {
		return fmt.Errorf("%w: %s has format %d, and this release reads format %d",
			lsm.ErrIncompatible, what, r.format, recordFormat)
	}
	return finishDecoding(&r.Decoder, what)
}

// finishDecoding reports a field that did not fit, or bytes left over.
func finishDecoding(d *base.Decoder, what string) error {
	if !d.Done() {
		return base.Corruptf("malformed %s", what)
	}
	return nil
}
