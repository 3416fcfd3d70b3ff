package stores

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/cmd/tidemark/internal/changestream"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/table"
)

// Logs is a binlog store that keeps no rows.
var Logs = &Kind{
	Name:        "binlog",
	Noun:        "binlog store",
	Lister:      "binlog logs",
	Open:        asAny(OpenLogs),
	Advice:      adviseOnLogs,
	application: "binlog",
	ownName:     cutOwnPrefix,
}

// A LogStore is an open binlog store.
type LogStore struct {
	*binlog.Store
	Tables *table.Store // nil if the store is open as logs alone

	folder Folder
	engine lsm.Options
}

// OpenLogs opens a binlog store, as tables if it keeps rows. One that has only logs stays so, since
// rows would outlive its retention.
func OpenLogs(f Folder, engine lsm.Options) (*LogStore, error) {
	if f.Kind.marker == tablesFamily {
		return OpenTables(f, engine)
	}
	store, err := binlog.Open(f.Dir, &binlog.Options{Engine: engine})
	if err != nil {
		return nil, err
	}
	return &LogStore{Store: store, folder: f, engine: engine}, nil
}

// OpenTables opens a binlog store as tables. If that is for writing, it keeps rows from then on.
func OpenTables(f Folder, engine lsm.Options) (*LogStore, error) {
	tables, err := table.Open(f.Dir, &table.Options{Binlog: binlog.Options{Engine: engine}, Table: changestream.TableOptions})
	if err != nil {
		return nil, err
	}
	return &LogStore{Store: tables.Binlog(), Tables: tables, folder: f, engine: engine}, nil
}

// KeepRows opens the store again as tables, unless it is open so. That closes every log in hand.
func (s *LogStore) KeepRows() error {
	if s.Tables != nil {
		return nil
	}
	if err := s.Close(); err != nil {
		return err
	}
	reopened, err := OpenTables(s.folder, s.engine)
	if err != nil {
		return err
	}
	*s = *reopened
	return nil
}

// Close closes the store.
func (s *LogStore) Close() error {
	if s.Tables != nil {
		return s.Tables.Close()
	}
	return s.Store.Close()
}

// Verify checks everything, and that rows and logs agree.
func (s *LogStore) Verify(ctx context.Context) error {
	if s.Tables != nil {
		return s.Tables.Verify(ctx)
	}
	return s.Store.Verify(ctx)
}

// Logs leaves out the logs in which a table's clone is being staged.
func (s *LogStore) Logs() []string {
	if s.Tables != nil {
		return s.Tables.Tables()
	}
	return s.Store.Logs()
}

// Drop deletes a log and its rows.
func (s *LogStore) Drop(name string) error {
	if s.Tables != nil {
		return s.Tables.DropTable(name)
	}
	return s.DropLog(name)
}

// Export returns a backup of a log, or of its whole table.
func (s *LogStore) Export(ctx context.Context, log *binlog.Log, withRows bool) (io.ReadCloser, error) {
	if !withRows {
		return log.Export(ctx, nil)
	}
	if s.Tables == nil {
		return nil, fmt.Errorf("%s keeps only logs, and no rows", s.folder.Dir)
	}
	t, err := s.Tables.Lookup(log.Name())
	if err != nil {
		return nil, err
	}
	return t.Export(ctx, nil)
}

// Compact applies each log's retention and runs its policy until that picks nothing. It rewrites rows
// and own families in full.
func (s *LogStore) Compact(ctx context.Context) error {
	for _, name := range s.Logs() {
		log, err := s.Lookup(name)
		if err != nil {
			return err
		}
		if err := log.Compact(ctx); err != nil {
			return err
		}
	}
	return compactFamilies(ctx, s.Families(), s.Family)
}

// Rowsets returns the rowsets of a family, or none if it is not a log's.
func (s *LogStore) Rowsets(family string) []binlog.Rowset {
	name, isLog := LogOfFamily(family)
	log, err := s.Lookup(name)
	if !isLog || err != nil {
		return nil
	}
	return log.Rowsets()
}

// LogOfFamily undoes the naming that [binlog.Store.Metrics] documents.
func LogOfFamily(family string) (name string, isLog bool) { return strings.CutPrefix(family, "log/") }

func adviseOnLogs(loss Loss) string {
	if len(loss.Families) == 0 && !loss.Newest {
		return "'tidemark binlog clone' fills the gaps from a replica or an export."
	}
	return "Cursors, retention and delete vectors may be lost, so rows that never took effect may show.\n" +
		"'tidemark binlog clone' restores versions and delete vectors from a replica or an export."
}
