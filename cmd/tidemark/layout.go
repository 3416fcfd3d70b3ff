package main

import (
	"cmp"
	"math"
	"strings"
	"unicode/utf8"
)

// alignColumns lays rows out as a table. The columns whose indexes are listed align to the right.
func alignColumns(rows [][]string, right ...int) string {
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	alignsRight := map[int]bool{}
	for _, i := range right {
		alignsRight[i] = true
	}
	var table strings.Builder
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			padding := strings.Repeat(" ", widths[i]-utf8.RuneCountInString(cell))
			if alignsRight[i] {
				line.WriteString(padding + cell + "  ")
			} else {
				line.WriteString(cell + padding + "  ")
			}
		}
		table.WriteString(strings.TrimRight(line.String(), " ") + "\n")
	}
	return table.String()
}

// bar draws part as a share of whole. Any part above zero shows.
func bar(part, whole int64, width int) string {
	filled := 0
	if part > 0 {
		share := float64(part) / float64(max(whole, part))
		filled = max(int(math.Round(share*float64(width))), 1)
	}
	return strings.Repeat("█", filled) + strings.Repeat("·", width-filled)
}

// A list is a result of many items: JSON lines as they come, or aligned columns at the end.
type list struct {
	c     *console
	rows  [][]string
	right []int
	err   error
}

// startList starts a list. The columns whose indexes are listed align to the right.
func (c *console) startList(heading []string, right ...int) *list {
	return &list{c: c, rows: [][]string{heading}, right: right}
}

func (l *list) add(item any, cells ...string) {
	if l.c.json {
		l.err = cmp.Or(l.err, l.c.printJSON(item))
	} else {
		l.rows = append(l.rows, cells)
	}
}

func (l *list) finish() error {
	if l.c.json {
		return l.err
	}
	return l.c.printf("%s", alignColumns(l.rows, l.right...))
}
