package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"

	"github.com/tidemark/tidemark/contrib/postgres/internal/pgtest"
)

// A consumer keeps every table by HTTP alone, as a program in another language would.
type consumer struct {
	baseURL string
	tables  map[string]*consumedTable
}

type consumedTable struct {
	next uint64
	rows map[string]int // how many times each row is there
}

// A line has the fields of every kind of line that the server sends.
type line struct {
	Table, Op            string
	Value, Before, After json.RawMessage
	End                  bool
	Next                 uint64
}

// errUnreachable is what killing the follower causes. Any other error is a fault.
var errUnreachable = errors.New("no whole answer")

func (c *consumer) call(ctx context.Context, method, path string) ([]line, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.baseURL+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, errors.Join(errUnreachable, err)
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		body, _ := io.ReadAll(response.Body)
		return nil, fmt.Errorf("%s %s: %s: %s", method, path, response.Status, body)
	}
	var lines []line
	for decoder := json.NewDecoder(response.Body); ; {
		var l line
		switch err := decoder.Decode(&l); {
		case errors.Is(err, io.EOF):
			return lines, nil
		case err != nil:
			return nil, errors.Join(errUnreachable, err)
		}
		lines = append(lines, l)
	}
}

// poll reads once what is new in each table.
func (c *consumer) poll(ctx context.Context) error {
	listed, err := c.call(ctx, http.MethodGet, "/tables")
	if err != nil {
		return err
	}
	for _, l := range listed {
		if err := c.pollTable(ctx, l.Table); err != nil {
			return fmt.Errorf("%s: %w", l.Table, err)
		}
	}
	return nil
}

func (c *consumer) pollTable(ctx context.Context, name string) error {
	query := "?table=" + url.QueryEscape(name)
	t, path := c.tables[name], "/snapshot"+query
	if t == nil {
		t = &consumedTable{rows: map[string]int{}}
	} else {
		path = fmt.Sprintf("/changes%s&from=%d&wait=10ms", query, t.next)
	}
	if _, err := c.call(ctx, http.MethodPut, fmt.Sprintf("/cursor%s&cursor=test&next=%d", query, t.next)); err != nil {
		return err
	}
	lines, err := c.call(ctx, http.MethodGet, path)
	if err != nil {
		return err
	}
	if len(lines) == 0 || !lines[len(lines)-1].End {
		return errors.New("a whole answer lacks its last line")
	}
	c.tables[name] = t
	for _, l := range lines {
		if err := t.apply(l); err != nil {
			return err
		}
	}
	return nil
}

func (t *consumedTable) apply(l line) error {
	switch l.Op {
	case "truncate":
		clear(t.rows)
	case "update", "delete":
		if t.rows[string(l.Before)] == 0 {
			return fmt.Errorf("the before image %.200s of an %s is no row", l.Before, l.Op)
		}
		t.rows[string(l.Before)]--
		if t.rows[string(l.Before)] == 0 {
			delete(t.rows, string(l.Before))
		}
	}
	switch {
	case l.End:
		t.next = l.Next
	case l.Op == "":
		t.rows[string(l.Value)]++
	case l.Op == "insert" || l.Op == "update":
		t.rows[string(l.After)]++
	}
	return nil
}

func (c *consumer) held() pgtest.Tables {
	tables := pgtest.Tables{}
	for name, t := range c.tables {
		tables[name] = nil
		for row, times := range t.rows {
			tables[name] = append(tables[name], slices.Repeat([]string{row}, times)...)
		}
	}
	return tables
}
