package changestream

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/tidemark/tidemark/lsm"
)

// MaxLineBytes is the longest line that Load takes. It has room for the old and the new image of a
// 64 MiB value, both spelled in hex.
const MaxLineBytes = 384 << 20

const (
	readBytes = 256 << 10
	keptBytes = 16 << 20 // a buffer that a long line grew past this is given up after it
)

// A lineReader gives the lines of a stream that are not blank.
type lineReader struct {
	src      io.Reader
	maxBytes int
	number   int // of the last line given or refused, from 1

	buf    []byte
	unread []byte // the end of buf
	srcErr error
}

// next returns a line that holds until the next call, or io.EOF.
func (r *lineReader) next() ([]byte, error) {
	for {
		r.number++
		line, err := r.cut()
		if err != nil {
			return nil, err
		}
		// Files joined end to end have a byte-order mark each.
		line = bytes.TrimRight(bytes.TrimPrefix(line, []byte("\uFEFF")), " \t\r")
		if len(line) > 0 {
			return line, nil
		}
	}
}

func (r *lineReader) cut() (line []byte, err error) {
	if len(r.buf) > keptBytes && len(r.unread) <= readBytes {
		r.buf = make([]byte, readBytes)
		r.unread = r.buf[:copy(r.buf, r.unread)]
	}
	for searched := 0; ; r.fill() {
		length := len(r.unread)
		if i := bytes.IndexByte(r.unread[searched:], '\n'); i >= 0 {
			length = searched + i
		}
		switch {
		case length > r.maxBytes:
			return nil, fmt.Errorf("%w: a line may have %d bytes at most", lsm.ErrTooLarge, r.maxBytes)
		case length < len(r.unread):
			line, r.unread = r.unread[:length], r.unread[length+1:]
			return line, nil
		case length > 0 && errors.Is(r.srcErr, io.EOF):
			line, r.unread = r.unread, nil
			return line, nil
		case r.srcErr != nil:
			return nil, r.srcErr
		}
		searched = length
	}
}

// fill reads once, so that a line from a pipe is given as soon as it is whole.
func (r *lineReader) fill() {
	held := len(r.unread)
	if held == cap(r.unread) {
		if 2*held >= len(r.buf) {
			r.buf = make([]byte, min(max(4*held, readBytes), r.maxBytes+readBytes))
		}
		r.unread = r.buf[:copy(r.buf, r.unread)]
	}
	n, err := r.src.Read(r.unread[held:min(held+readBytes, cap(r.unread))])
	r.unread = r.unread[:held+n]
	r.srcErr = err
}
