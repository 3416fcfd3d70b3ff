package main

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/tidemark/tidemark/contrib/postgres"
)

// A display shares standard error between the log and a copy's progress. On a terminal the progress is one
// line that is drawn over; elsewhere it is a line now and then.
type display struct {
	out      io.Writer
	terminal bool
	interval time.Duration

	mu       sync.Mutex
	shownAt  time.Time
	lineOpen bool
}

func newDisplay(out io.Writer) *display {
	if file, ok := out.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
			return &display{out: out, terminal: true, interval: 100 * time.Millisecond}
		}
	}
	return &display{out: out, interval: 5 * time.Second}
}

// Write takes a line of the log.
func (d *display) Write(line []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.eraseLine()
	return d.out.Write(line)
}

func (d *display) eraseLine() {
	if d.lineOpen {
		fmt.Fprint(d.out, "\r\x1b[K")
		d.lineOpen = false
	}
}

func (d *display) showProgress(p postgres.Progress) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !p.Done && time.Since(d.shownAt) < d.interval {
		return
	}
	d.shownAt = time.Now()
	d.eraseLine()
	switch {
	case p.Done:
		fmt.Fprintf(d.out, "copied %q: %d rows", p.Table, p.Rows)
	case p.Estimate > p.Rows:
		fmt.Fprintf(d.out, "copying %q: %d of about %d rows", p.Table, p.Rows, p.Estimate)
	default:
		fmt.Fprintf(d.out, "copying %q: %d rows", p.Table, p.Rows)
	}
	d.lineOpen = d.terminal && !p.Done
	if !d.lineOpen {
		fmt.Fprintln(d.out)
	}
}
