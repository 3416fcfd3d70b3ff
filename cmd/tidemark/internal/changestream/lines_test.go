package changestream

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
)

func TestLayoutChangesNothing(t *testing.T) {
	text, plain := sample(t, "full.jsonl"), openStore(t)
	load(t, plain, text)
	for name, variant := range map[string]io.Reader{
		"byte-order mark": strings.NewReader("\uFEFF" + text),
		"CRLF":            strings.NewReader(strings.ReplaceAll(text, "\n", "\r\n")),
		"blank lines":     strings.NewReader("\n" + strings.ReplaceAll(text, "\n", "\n \t\r\n\n")),
		"no last newline": iotest.DataErrReader(strings.NewReader(strings.TrimSpace(text))),
		"spaces":          strings.NewReader(strings.NewReplacer(`":`, `" : `, `,"`, `, "`).Replace(text)),
		"long lines":      strings.NewReader(strings.Replace(text, `,"xid"`, strings.Repeat(" ", 3*readBytes)+`,"xid"`, 3)),
		"byte by byte":    iotest.OneByteReader(strings.NewReader(text)),
	} {
		t.Run(name, func(t *testing.T) {
			store := openStore(t)
			_, err := Load(context.Background(), store, variant, Options{})
			must(t, err)
			wantList(t, changes(t, store), changes(t, plain)...)
		})
	}
}

// endless is a line that never ends.
type endless struct{}

func (endless) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestLineLimit(t *testing.T) {
	const limit = 2*readBytes + 1
	r := lineReader{src: io.MultiReader(strings.NewReader(strings.Repeat("x", limit)+"\n\n"), endless{}), maxBytes: limit}
	line, err := r.next()
	must(t, err)
	if len(line) != limit {
		t.Errorf("the line has %d bytes, want %d", len(line), limit)
	}
	if _, err := r.next(); !errors.Is(err, lsm.ErrTooLarge) || r.number != 3 {
		t.Errorf("line %d: %v, want ErrTooLarge at line 3", r.number, err)
	}
}

func TestColumnNamesHaveALimit(t *testing.T) {
	store := openStore(t)
	wide := `{"id":1,"` + strings.Repeat("n", binlog.MaxOriginBytes) + `":1}`
	if _, err := tryLoad(t, store, walTransaction(1, `{"action":"T","table":"first"}`, walRow("I", "", wide))); !errors.Is(err, lsm.ErrTooLarge) {
		t.Errorf("%v, want ErrTooLarge", err)
	}
	wantList(t, changes(t, store))
}

func TestReadErrorIsNoEndOfStream(t *testing.T) {
	store := openStore(t)
	broken := io.MultiReader(strings.NewReader(stream(debeziumRow(1, "c", "null", `{"id":1}`))), iotest.ErrReader(io.ErrClosedPipe))
	if _, err := Load(context.Background(), store, broken, Options{}); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("%v, want the reader's error", err)
	}
	wantList(t, store.Tables())
}
