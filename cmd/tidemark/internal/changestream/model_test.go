package changestream

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark/tidemark/binlog"
)

// A source is a table that spells its changes as PostgreSQL's decoders do.
type source struct {
	debezium, fullIdentity, withLSN bool
	byIndex                         bool // the replica identity is the column n, which is unique

	rows         map[int]sourceRow
	transactions int
	events       []string
}

type sourceRow struct {
	id, n int
	body  string
}

func (r sourceRow) String() string {
	return fmt.Sprintf(`{"id":%d,"body":%q,"n":%d}`, r.id, r.body, r.n)
}

func (s *source) emit(action, op, before, after string) {
	if !s.debezium {
		s.events = append(s.events, walRow(action, before, after))
		return
	}
	s.events = append(s.events, debeziumRow(s.transactions, op, before, after))
}

func (s *source) identity(r sourceRow) string {
	if s.fullIdentity {
		return r.String()
	}
	switch {
	case s.byIndex && s.debezium:
		return fmt.Sprintf(`{"id":null,"body":null,"n":%d}`, r.n)
	case s.byIndex:
		return fmt.Sprintf(`{"n":%d}`, r.n)
	}
	return fmt.Sprintf(`{"id":%d}`, r.id)
}

func (s *source) change(t *rapid.T) {
	ids := rapid.IntRange(-2, 3)
	row := sourceRow{ids.Draw(t, "id"), 10*s.transactions + len(s.events), fmt.Sprint("body ", s.transactions, len(s.events))}
	old, exists := s.rows[ids.Draw(t, "old id")]
	_, taken := s.rows[row.id]
	switch kind := rapid.IntRange(0, 12).Draw(t, "kind"); {
	case kind == 12:
		clear(s.rows)
		s.emit("T", "t", "null", "null")
	case exists && kind >= 9:
		delete(s.rows, old.id)
		s.emit("D", "d", s.identity(old), "null")
	case exists && (taken || kind < 6):
		if taken {
			row.id = old.id
		}
		s.update(old, row, kind%2 == 0)
	case !taken:
		s.rows[row.id] = row
		s.emit("I", "c", "null", row.String())
	}
}

func (s *source) update(old, row sourceRow, keepsBody bool) {
	after := row.String()
	if keepsBody {
		row.body, after = old.body, fmt.Sprintf(`{"id":%d,"n":%d}`, row.id, row.n)
		if s.debezium {
			after = fmt.Sprintf(`{"id":%d,"body":%s,"n":%d}`, row.id, placeholder, row.n)
		}
	}
	delete(s.rows, old.id)
	s.rows[row.id] = row
	if s.debezium && old.id != row.id {
		s.emit("", "d", s.identity(old), "null")
		s.emit("", "c", "null", after)
		return
	}
	s.emit("U", "u", s.identity(old), after)
}

func (s *source) transaction(t *rapid.T) string {
	s.transactions++
	s.events = nil
	for range rapid.IntRange(1, 4).Draw(t, "changes") {
		s.change(t)
	}
	switch {
	case s.debezium:
		return stream(s.events...)
	case s.withLSN:
		return walTransaction(s.transactions, s.events...)
	default:
		return stream(`{"action":"B"}`, stream(s.events...), `{"action":"C"}`)
	}
}

// However often a growing stream is cut and loaded anew, the log gets each change once.
func TestLogFollowsItsSource(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := &source{
			debezium: rapid.Bool().Draw(t, "debezium"), fullIdentity: rapid.Bool().Draw(t, "full identity"),
			withLSN: rapid.Bool().Draw(t, "LSN"), byIndex: rapid.Bool().Draw(t, "by index"), rows: map[int]sourceRow{},
		}
		store, text := openStore(t), ""
		for range rapid.IntRange(1, 12).Draw(t, "transactions") {
			text += s.transaction(t)
			if rapid.Bool().Draw(t, "load") {
				cut := text[:len(text)-rapid.IntRange(0, len(text)).Draw(t, "bytes cut")]
				if rapid.Bool().Draw(t, "at a line's end") {
					cut = cut[:strings.LastIndexByte(cut, '\n')+1]
				}
				_, _ = tryLoad(t, store, cut, "id") // Most cuts are errors.
			}
		}
		load(t, store, text, "id")
		var want []string
		for _, id := range slices.Sorted(maps.Keys(s.rows)) {
			want = append(want, s.rows[id].String())
		}
		wantList(t, state(t, store, "public.t"), want...)
		wantTrueBeforeImages(t, lookup(t, store, "public.t"))
		if added := load(t, store, text, "id"); added != 0 {
			t.Fatalf("loading again added %d commits", added)
		}
	})
}

func wantTrueBeforeImages(t tester, log *binlog.Log) {
	rows := map[string]string{}
	for c, err := range log.Read(binlog.Range{}, binlog.Detail) {
		must(t, err)
		if c.Op == binlog.Truncate {
			clear(rows)
		}
		if rows[string(c.Key)] != string(c.Before) {
			t.Fatalf("version %d has the before image %s, and the row was %s", c.Version, c.Before, rows[string(c.Key)])
		}
		rows[string(c.Key)] = string(c.After)
	}
}
