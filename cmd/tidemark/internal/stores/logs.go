package stores

import (
	"context"
	"strings"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
)

// Logs is a binlog store.
var Logs = &Kind{
	Name:   "binlog",
	Noun:   "binlog store",
	Lister: "binlog logs",
	Open:   opener(OpenLogs),
	Advice: adviseOnLogs,
}

// A LogStore is an open binlog store.
type LogStore struct{ *binlog.Store }

// OpenLogs opens a binlog store.
func OpenLogs(dir string, engine lsm.Options) (LogStore, error) {
	store, err := binlog.Open(dir, &binlog.Options{Engine: engine})
	return LogStore{store}, err
}

// Compact applies each log's retention, and runs the policy until it picks nothing.
func (s LogStore) Compact(ctx context.Context) error {
	for _, name := range s.Logs() {
		log, err := s.Lookup(name)
		if err != nil {
			return err
		}
		if err := log.Compact(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Rowsets returns the rowsets of a family, or none if it is not a log's.
func (s LogStore) Rowsets(family string) []binlog.Rowset {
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
