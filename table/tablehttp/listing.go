package tablehttp

import (
	"encoding/json"
	"errors"
	"slices"
	"unicode/utf8"

	"github.com/tidemark/tidemark/internal/jsonline"
	"github.com/tidemark/tidemark/lsm"
)

// A Listing is what a server says of one of its tables.
type Listing struct {
	Name    string            `json:"table"`
	Floor   uint64            `json:"floor"`   // older versions have expired
	Version uint64            `json:"version"` // the newest, or 0
	Cursors map[string]uint64 `json:"cursors,omitempty"`
	// LogOnly is set if the server's store keeps no rows. It then works them out from the log when
	// asked, and a replica should clone the log alone.
	LogOnly bool `json:"log_only,omitempty"`
}

// listingLine also carries a name that a JSON string cannot hold.
type listingLine struct {
	Listing
	ExactName []byte `json:"table_base64,omitempty"`
}

// tablesFamily is the own family that a store has once it keeps rows.
const tablesFamily = "$tables"

func (h *handler) listTables(r *request) error {
	logOnly := !slices.Contains(h.store.Binlog().Families(), tablesFamily)
	for _, name := range h.store.Tables() {
		log, err := h.store.Binlog().Lookup(name)
		if errors.Is(err, lsm.ErrNotFound) {
			continue // It has just been dropped.
		} else if err != nil {
			return err
		}
		line := listingLine{Listing: Listing{name, log.Floor(), log.Next() - 1, log.Cursors(), logOnly}}
		if !utf8.ValidString(name) {
			line.ExactName = []byte(name)
		}
		encoded, err := json.Marshal(line)
		if err != nil {
			return err
		}
		r.out.pending = append(append(r.out.pending, jsonline.Escape(encoded)...), '\n')
		if err := r.out.flushIfFull(); err != nil {
			return err
		}
	}
	return nil
}
