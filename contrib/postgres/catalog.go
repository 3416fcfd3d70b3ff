package postgres

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"strings"
)

//go:embed catalog.sql
var catalogQuery string

// A relation is a table or a partition on the server.
type relation struct {
	OID    uint32 `json:"OID"`
	Schema string `json:"Schema"`
	Name   string `json:"Name"`
}

// storedName is the name of the relation's table in the store, as binlog load gives it.
func (r relation) storedName() string {
	if strings.ContainsAny(r.Schema, `."`) {
		return quoteName(r.Schema) + "." + r.Name
	}
	return r.Schema + "." + r.Name
}

func (r relation) sqlName() string { return quoteName(r.Schema, r.Name) }

// A sourceTable is what the server's catalog says of a table.
type sourceTable struct {
	relation
	Partitioned bool
	Partitions  []uint32
	Columns     []column
	// Definition changes whenever rows may have changed without a word in the stream.
	Definition string
	File       uint32 // changes when the table is truncated or rewritten
	Estimate   int64  // of its rows
	Published  bool
	// Unidentified are the table and those of its partitions whose changes would not say which row they mean.
	Unidentified []replicaIdentity
	Obstacle     string // why it cannot be mirrored, if so
}

// ownRows names the table with its partitions, but without tables that inherit from it.
func (t sourceTable) ownRows() string {
	if t.Partitioned {
		return t.sqlName()
	}
	return "ONLY " + t.sqlName()
}

const allTables = 0

// readCatalog describes the table with that OID, or allTables.
func (c conn) readCatalog(ctx context.Context, publication string, oid uint32) ([]sourceTable, error) {
	rows, err := c.query(ctx, catalogQuery, publication, fmt.Sprint(oid))
	if err != nil {
		return nil, fmt.Errorf("reading the catalog: %w", err)
	}
	tables := make([]sourceTable, len(rows))
	for i, row := range rows {
		if err := json.Unmarshal([]byte(row[0]), &tables[i]); err != nil {
			return nil, fmt.Errorf("reading the catalog: %w", err)
		}
	}
	return tables, nil
}
