package changestream

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
)

// target returns the table of a change. It is named schema.table. A connector may capture that name in
// several databases: the first keeps it, and the others' are database.schema.table.
func (l *loader) target(ctx context.Context, e *event) (*target, error) {
	l.spelling = append(append(append(append(l.spelling[:0], e.database...), 0), e.schema...), e.table...)
	if t := l.bySpelling[string(l.spelling)]; t != nil {
		return t, nil
	}
	name, database := qualify(unquote(e.schema), unquote(e.table)), unquote(e.database)
	t, err := l.targetNamed(ctx, name)
	if err != nil {
		return nil, err
	}
	if !t.claim(database) {
		first := t
		t, err = l.targetNamed(ctx, qualify(database, name))
		if err != nil {
			return nil, err
		}
		if !t.claim(database) {
			return nil, t.describe(errors.New("two tables of the source would get this name"))
		}
		if t.table == nil {
			t.warnOnce("this is %s of database %q, since that name is taken by database %q", name, database, first.record.Database)
		}
		if t.table == nil && first.record.Imported {
			first.warnOnce("an earlier release may have mixed several databases' rows in it; if so, load into a new database")
		}
	}
	t.shortName = name
	l.bySpelling[string(l.spelling)] = t
	return t, nil
}

// qualify quotes a prefix with a dot or a quote as in SQL, so that no two tables share a name.
func qualify(prefix, name string) string {
	if prefix == "" {
		return name
	}
	if strings.ContainsAny(prefix, `."`) {
		prefix = `"` + strings.ReplaceAll(prefix, `"`, `""`) + `"`
	}
	return prefix + "." + name
}

// claim reports whether the table is that of a database, which it becomes if it is no one's.
func (t *target) claim(database string) bool {
	if t.record.Database == "" {
		t.record.Database = database
	}
	return database == "" || database == t.record.Database
}

// targetNamed finds the table and does not create it, so that a bad transaction leaves no trace.
func (l *loader) targetNamed(ctx context.Context, name string) (*target, error) {
	if t := l.byName[name]; t != nil {
		return t, nil
	}
	t := &target{loader: l, summary: Summary{Log: name}, history: newHistory(l.family, name), warned: map[string]bool{}}
	if len(name) > binlog.MaxNameBytes {
		return nil, t.describe(fmt.Errorf("%w: a name may have %d bytes at most", lsm.ErrTooLarge, binlog.MaxNameBytes))
	}
	if err := t.open(ctx); err != nil {
		return nil, t.describe(err)
	}
	l.byName[name] = t
	return t, nil
}
