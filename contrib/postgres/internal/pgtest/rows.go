package pgtest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/table"
)

// Tables are rows as JSON, by the name of their table. An empty table may be left out.
type Tables map[string][]string

// rowQueries gives each table's name, a space, and a query in which the server itself spells the rows.
const rowQueries = `
SELECT encode(convert_to(CASE WHEN nspname ~ '[."]' THEN quote_ident(nspname) ELSE nspname END || '.' || relname, 'UTF8'), 'hex') || ' ' ||
	format('SELECT ''{'' || concat_ws('','', %s) || ''}'' FROM %s %s', coalesce((
		SELECT string_agg(format('%L || coalesce(%s, ''null'')', to_json(attname::text) || ':', format(CASE
			WHEN atttypid::regtype::text IN ('boolean', 'smallint', 'integer', 'bigint', 'real', 'double precision', 'numeric') THEN 'to_json(%I)::text'
			WHEN atttypid = 'bytea'::regtype THEN 'to_json(encode(%I, ''hex''))::text'
			ELSE 'CASE WHEN %1$I IS NOT NULL THEN to_json(concat(%1$I))::text END' END, attname)), ', ' ORDER BY attnum)
		FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
			AND (attgenerated = '' OR attgenerated = 's' AND current_setting('server_version_num')::int >= 180000)), ''''''),
		CASE relkind WHEN 'r' THEN 'ONLY' END, c.oid::regclass)
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p') AND NOT relispartition AND relpersistence = 'p' AND nspname NOT IN ('pg_catalog', 'information_schema')`

// Tables returns what a mirror of the server must hold.
func (s *Server) Tables() Tables {
	s.t.Helper()
	tables := Tables{}
	for _, line := range s.Exec(rowQueries) {
		hexName, query, _ := strings.Cut(strings.TrimSpace(line), " ")
		var name string
		_, err := fmt.Sscanf(hexName, "%x", &name)
		Must(s.t, err)
		tables[name] = s.Exec(query)
	}
	return tables
}

// Stored returns what a store holds.
func Stored(store *table.Store) (Tables, error) {
	tables := Tables{}
	for _, name := range store.Tables() {
		t, err := store.Lookup(name)
		if err != nil {
			return nil, err
		}
		tables[name], err = storedRows(t)
		if err != nil {
			return nil, err
		}
	}
	return tables, nil
}

func storedRows(t *table.Table) (rows []string, err error) {
	snapshot, err := t.Snapshot()
	if err != nil {
		return nil, err
	}
	defer snapshot.Close()
	for row, err := range snapshot.Rows(nil, nil) {
		if err != nil {
			return nil, err
		}
		rows = append(rows, string(row.Value))
	}
	return rows, nil
}

// Compare names the first difference, if there is one. It sorts the rows.
func Compare(got, want Tables) error {
	for name, rows := range got {
		if _, ok := want[name]; !ok && len(rows) > 0 {
			return fmt.Errorf("%q has %d rows, and the source has no such table", name, len(rows))
		}
	}
	for name, wanted := range want {
		rows, ok := got[name]
		if !ok {
			return fmt.Errorf("%q is missing", name)
		}
		slices.Sort(rows)
		slices.Sort(wanted)
		for i := range min(len(rows), len(wanted)) {
			if rows[i] != wanted[i] {
				return fmt.Errorf("%q has %.300s where the source has %.300s", name, rows[i], wanted[i])
			}
		}
		if len(rows) != len(wanted) {
			return fmt.Errorf("%q has %d rows, and the source %d", name, len(rows), len(wanted))
		}
	}
	return nil
}
