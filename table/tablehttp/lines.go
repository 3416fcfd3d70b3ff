package tablehttp

import (
	"fmt"
	"net/http"

	"github.com/tidemark/tidemark/internal/httpguard"
	"github.com/tidemark/tidemark/internal/jsonline"
)

const flushBytes = 64 << 10

// lines writes an answer of JSON lines. Until its first flush, an error can still have its own status.
type lines struct {
	jsonline.Encoder
	pending []byte // routes append to it, and call flushIfFull after each line
	sent    int64
	begun   bool

	header http.Header
	to     httpguard.Response
}

func newLines(w http.ResponseWriter, giveUp func()) *lines {
	return &lines{
		Encoder: jsonline.Encoder{IsObject: jsonline.IsObject},
		header:  w.Header(),
		to:      httpguard.NewResponse(w, giveUp),
	}
}

// appendRow ends a line that has been opened.
func (l *lines) appendRow(key, value []byte) {
	if value == nil {
		value = []byte{} // A row always has a value, so it is empty and not null.
	}
	l.pending = l.AppendMember(l.pending, "key", key)
	l.pending = l.AppendMember(append(l.pending, ','), "value", value)
	l.pending = append(l.pending, "}\n"...)
}

// appendEnd adds the line by which a client knows that the answer is whole.
func (l *lines) appendEnd(next uint64) {
	l.pending = fmt.Appendf(l.pending, `{"end":true,"next":%d}`+"\n", next)
}

func (l *lines) size() int64 { return l.sent + int64(len(l.pending)) }

func (l *lines) flushIfFull() error {
	if len(l.pending) < flushBytes {
		return nil
	}
	return l.flush()
}

func (l *lines) flush() error {
	if len(l.pending) == 0 {
		return nil
	}
	if !l.begun {
		l.header.Set("Content-Type", "application/x-ndjson")
		l.begun = true
	}
	n, err := l.to.Write(l.pending)
	l.sent += int64(n)
	l.pending = l.pending[:0]
	return err
}
