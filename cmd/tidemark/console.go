package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/tidemark/tidemark/internal/jsonline"
)

// A console is where a command prints: results to a buffered standard output, and notes and
// progress to standard error. One goroutine prints results; any may print notes.
type console struct {
	json bool // --json was given

	out     *bufio.Writer
	encoded bytes.Buffer
	encoder *json.Encoder

	mu          sync.Mutex // guards the two streams and statusWidth
	stdout      io.Writer
	stderr      io.Writer
	interactive bool // stderr is a terminal
	statusWidth int  // of the progress line that is on the screen
}

func newConsole(stdout, stderr io.Writer) *console {
	c := &console{stdout: stdout, stderr: stderr, interactive: isTerminal(stderr)}
	c.out = bufio.NewWriterSize(writerFunc(c.writeStdout), 64<<10)
	c.encoder = json.NewEncoder(&c.encoded)
	c.encoder.SetEscapeHTML(false)
	return c
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	if err != nil || info.Mode()&os.ModeCharDevice == 0 {
		return false
	}
	null, err := os.Stat(os.DevNull)
	return err != nil || !os.SameFile(info, null)
}

// printf prints text for people. Stored bytes among args must have gone through escape.
// A write error is kept, and also returned by every later print and by flush.
func (c *console) printf(format string, args ...any) error {
	_, err := fmt.Fprintf(c.out, format, args...)
	return err
}

// printJSON prints value as one line of JSON.
func (c *console) printJSON(value any) error {
	c.encoded.Reset()
	if err := c.encoder.Encode(value); err != nil {
		return err
	}
	_, err := c.out.Write(jsonline.Escape(c.encoded.Bytes()))
	return err
}

// result prints value if --json was given, and otherwise the text.
func (c *console) result(value any, format string, args ...any) error {
	if c.json {
		return c.printJSON(value)
	}
	return c.printf(format, args...)
}

// flush shows what has been printed. Only a command that prints and then waits needs to call it.
func (c *console) flush() error { return c.out.Flush() }

// notef prints a line on standard error, with whatever could drive a terminal escaped.
func (c *console) notef(format string, args ...any) {
	c.note(escapeControls(fmt.Sprintf(format, args...)) + "\n")
}

func (c *console) warnf(format string, args ...any) { c.notef("warning: "+format, args...) }

func (c *console) note(text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.replaceStatus("")
	_, _ = io.WriteString(c.stderr, text) // There is nowhere left to report a failure.
}

func (c *console) writeStdout(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.replaceStatus("")
	return c.stdout.Write(p)
}

// setStatus redraws the progress line, or removes it if line is empty.
func (c *console) setStatus(line string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.replaceStatus(line)
}

// replaceStatus erases with spaces, which unlike escape sequences work on every terminal.
func (c *console) replaceStatus(line string) {
	width := utf8.RuneCountInString(line)
	if width == 0 && c.statusWidth == 0 {
		return
	}
	_, _ = io.WriteString(c.stderr, line+strings.Repeat(" ", max(c.statusWidth-width, 0))+"\r")
	c.statusWidth = width
}
