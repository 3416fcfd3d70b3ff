package changestream

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"
)

// pauseLength is how long a live stream may give no row before its open transaction counts as whole.
const pauseLength = time.Second

// A pauseReader ends a transaction that has no commit line when a live stream falls silent. It adds
// up the waits since the last row, so that heartbeats do not keep the transaction open.
type pauseReader struct {
	src     io.Reader
	loader  *loader
	onPause func() error

	waited       time.Duration
	line, events int // of the open transaction, at the last read
}

func (r *pauseReader) Read(p []byte) (int, error) {
	open := &r.loader.open
	if r.loader.framed || open.line == 0 {
		return r.src.Read(p)
	}
	if open.line != r.line || open.events != r.events {
		*r = pauseReader{src: r.src, loader: r.loader, onPause: r.onPause, line: open.line, events: open.events}
	}
	// The loader is blocked in this call, so the timer's goroutine has it to itself.
	paused := make(chan error, 1)
	started := time.Now()
	timer := time.AfterFunc(pauseLength-r.waited, func() { paused <- r.onPause() })
	n, err := r.src.Read(p)
	if !timer.Stop() {
		return n, cmp.Or(<-paused, err)
	}
	r.waited += time.Since(started)
	// An interrupt while the stream is between lines cuts a pause short.
	if errors.Is(err, context.Canceled) && len(r.loader.lines.unread) == 0 {
		return n, cmp.Or(r.onPause(), err)
	}
	return n, err
}
