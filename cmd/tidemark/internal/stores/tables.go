package stores

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/table"
)

// Package table keeps its state in own families with these names.
const (
	tablePrefix  = ownPrefix + "$"
	tablesFamily = tablePrefix + "tables"
	rowsPrefix   = tablePrefix + "rows/" // and then a generation, a slash and the table's name
)

// Tables is a binlog store that also keeps rows. It has the name of [Logs], so the same commands take it.
var Tables = &Kind{
	Name:             Logs.Name,
	Noun:             Logs.Noun,
	Lister:           Logs.Lister,
	Open:             asAny(OpenTables),
	StopsAtWALDamage: true,
	Mend:             mendTables,
	Advice:           adviseOnTables,
	application:      Logs.application,
	marker:           tablesFamily,
	ownName:          cutOwnPrefix,
}

func isTableFamily(family string) bool { return strings.HasPrefix(family, tablePrefix) }

// mendTables writes only if it must, since that is refused where an own family needs its program.
func mendTables(ctx context.Context, f Folder, _ string, loss Loss) (mended Mended, err error) {
	mended.Dir = f.Dir
	if !slices.ContainsFunc(loss.Families, isTableFamily) {
		if err := f.Verify(ctx); !errors.Is(err, lsm.ErrCorrupt) {
			return mended, err
		}
	}
	engine, err := f.Complete(lsm.Options{})
	if err != nil {
		return mended, fmt.Errorf("a table is damaged, and mending it writes to the database: %w", err)
	}
	store, err := OpenTables(f, engine)
	if err != nil {
		return mended, err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	if err := store.Tables.Mend(ctx, loss.Families); err != nil {
		return mended, err
	}
	for _, name := range store.Logs() {
		status, err := store.status(name)
		if err != nil {
			return mended, err
		}
		if status.Incomplete {
			mended.Incomplete = append(mended.Incomplete, name)
		}
	}
	return mended, store.Flush()
}

func adviseOnTables(loss Loss) string {
	switch {
	case slices.ContainsFunc(loss.Families, isTableFamily):
		return "Lost rows were restored from the logs, as far as those reach.\n" +
			"For a table that is listed as incomplete, clone a replica into a new database."
	case len(loss.Families) > 0:
		return adviseOnLogs(loss)
	}
	return "Each table's rows are those of one version, but its log may start later, end earlier or have gaps.\n" +
		"'tidemark binlog clone' fetches missing versions from a replica or an export."
}

func (s *LogStore) status(name string) (table.Status, error) {
	t, err := s.Tables.Lookup(name)
	if err != nil {
		return table.Status{}, err
	}
	return t.Status()
}

// Explain says which table's rows a family holds, or nothing.
func (s *LogStore) Explain(family string) (string, error) {
	generationAndName, isRows := strings.CutPrefix(family, rowsPrefix)
	if !isRows || s.Tables == nil {
		return "", nil
	}
	_, name, _ := strings.Cut(generationAndName, "/")
	status, err := s.status(name)
	if errors.Is(err, lsm.ErrNotFound) {
		return "", nil // A clone is staging these rows.
	} else if err != nil || ownPrefix+status.Family != family {
		return "", err
	}
	text := fmt.Sprintf("the rows of table %q at version %d", name, status.Version)
	if status.Incomplete {
		text += ", of which some may be missing"
	}
	return text, nil
}
