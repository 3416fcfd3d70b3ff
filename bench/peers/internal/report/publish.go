package report

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// The lines of benchmarks.md between which the summary stands.
const (
	beginMarker = "<!-- results:begin -->\n"
	endMarker   = "<!-- results:end -->\n"
)

// Docs is a directory with benchmarks.md, and with the figures of its summary in benchmarks.csv.
type Docs struct {
	Stored             Report
	dir, before, after string
}

// ReadDocs reads the page and the figures of a directory.
func ReadDocs(dir string) (Docs, error) {
	path := filepath.Join(dir, "benchmarks.md")
	text, err := os.ReadFile(path)
	if err != nil {
		return Docs{}, err
	}
	before, rest, _ := strings.Cut(string(text), beginMarker)
	_, after, found := strings.Cut(rest, endMarker)
	if !found {
		return Docs{}, fmt.Errorf("%s lacks the lines %q and %q", path, beginMarker, endMarker)
	}
	stored, err := Load(filepath.Join(dir, "benchmarks.csv"))
	return Docs{stored, dir, before, after}, err
}

// Publish merges figures into benchmarks.csv, and makes the page's summary and benchmarks.svg from that file.
func (d Docs) Publish(fresh Report) error {
	path := filepath.Join(d.dir, "benchmarks.csv")
	data, err := fresh.Over(d.Stored).CSV()
	if err != nil {
		return err
	}
	if err := replaceFile(path, data); err != nil {
		return err
	}
	all, err := Load(path) // With the file's rounding, the same file always gives the same page.
	if err != nil {
		return err
	}
	page := d.before + beginMarker + all.Summary() + endMarker + d.after
	return errors.Join(
		replaceFile(filepath.Join(d.dir, "benchmarks.svg"), []byte(all.SVG())),
		replaceFile(filepath.Join(d.dir, "benchmarks.md"), []byte(page)))
}

// replaceFile leaves the old file whole if the new one cannot be written.
func replaceFile(path string, data []byte) error {
	if err := os.WriteFile(path+".new", data, 0o666); err != nil {
		return errors.Join(err, os.Remove(path+".new"))
	}
	return os.Rename(path+".new", path)
}
