package report

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"strconv"

	"github.com/tidemark/tidemark/bench/peers/internal/workload"
)

var columns = []string{
	"workload", "figure", "engine", "median", "unit", "spread %", "runs",
	"size", "loaded %", "phase", "version", "date", "call", "machine",
}

// CSV returns a line for each figure, in the order of the workloads.
func (r Report) CSV() ([]byte, error) {
	lines := [][]string{columns}
	for _, w := range workload.All {
		for _, row := range w.Rows {
			for _, name := range w.Engines {
				c := r.cell(w.Name, name, row.Figure)
				if c.runs == 0 {
					continue
				}
				lines = append(lines, []string{
					w.Name, row.Label, name, decimal(c.median / row.Unit.Size), row.Unit.Name, fmt.Sprintf("%.0f", 100*c.spread),
					strconv.Itoa(c.runs), strconv.Itoa(c.size), decimal(100 * c.loaded), c.phase, c.version, c.date, c.call, c.machine,
				})
			}
		}
	}
	var text bytes.Buffer
	err := csv.NewWriter(&text).WriteAll(lines)
	return text.Bytes(), err
}

// decimal keeps four significant digits, and every digit before the point.
func decimal(x float64) string {
	scale := 1.0
	for math.Abs(x)*scale < 1000 && scale < 1e12 {
		scale *= 10
	}
	return strconv.FormatFloat(math.Round(x*scale)/scale, 'f', -1, 64)
}

// Load reads what CSV wrote. A file that does not exist holds no figures.
func Load(path string) (Report, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return parse(path, text)
}

func parse(path string, text []byte) (Report, error) {
	lines, err := csv.NewReader(bytes.NewReader(text)).ReadAll()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(lines) == 0 || !slices.Equal(lines[0], columns) {
		return nil, fmt.Errorf("%s does not start with the columns %q", path, columns)
	}
	r := make(Report, len(lines)-1)
	for i := range r {
		r[i], err = parseCell(lines[i+1])
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, i+2, err)
		}
	}
	return r, nil
}

func parseCell(line []string) (cell, error) {
	field := func(column string) string { return line[slices.Index(columns, column)] }
	w, err := workload.Find(field("workload"))
	if err != nil {
		return cell{}, err
	}
	i := slices.IndexFunc(w.Rows, func(row workload.Row) bool {
		return row.Label == field("figure") && row.Unit.Name == field("unit")
	})
	if i < 0 || !slices.Contains(w.Engines, field("engine")) {
		return cell{}, fmt.Errorf("%s has no figure %q in %q on %q", w.Name, field("figure"), field("unit"), field("engine"))
	}
	numberIn := func(column string) float64 {
		x, parseErr := strconv.ParseFloat(field(column), 64)
		if parseErr != nil || math.IsNaN(x) || math.Abs(x) > 1e15 {
			err = errors.Join(err, fmt.Errorf("the %s, %q, is not a number", column, field(column)))
		}
		return x
	}
	c := cell{
		workload: w.Name, engine: field("engine"), figure: w.Rows[i].Figure,
		runs: int(numberIn("runs")), median: numberIn("median") * w.Rows[i].Unit.Size, spread: numberIn("spread %") / 100,
		size: int(numberIn("size")), loaded: numberIn("loaded %") / 100,
		phase: field("phase"), version: field("version"), machine: field("machine"), date: field("date"), call: field("call"),
	}
	if err == nil && c.runs < 1 {
		err = errors.New("a figure needs at least one run")
	}
	return c, err
}
