package postgres

import (
	"context"
	"errors"
	"maps"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// patience is how long the server may leave a connection attempt, a short query or the stream unanswered.
const patience = 2 * time.Minute

// The SQLSTATE codes that get their own treatment.
const (
	undefinedTable    = "42P01"
	undefinedSchema   = "3F000"
	undefinedObject   = "42704"
	unusableObject    = "55000"
	lockNotAvailable  = "55P03"
	objectInUse       = "55006"
	deadlockDetected  = "40P01"
	outOfSlots        = "53400"
	outOfConnections  = "53300"
	notPermittedToRun = "42501"
)

// sessionSettings override the role's and the URL's. A copy and the stream must spell a value alike on
// every connection, and no limit meant for applications may end a long copy.
var sessionSettings = map[string]string{
	"client_encoding":                     "UTF8",
	"datestyle":                           "ISO",
	"intervalstyle":                       "postgres",
	"timezone":                            "UTC",
	"bytea_output":                        "hex",
	"extra_float_digits":                  "3",
	"search_path":                         "pg_catalog",
	"standard_conforming_strings":         "on",
	"row_security":                        "off",
	"jit":                                 "off",
	"statement_timeout":                   "0",
	"idle_in_transaction_session_timeout": "0",
	"lock_timeout":                        "0",
	"default_transaction_read_only":       "off",
}

// A serverError came from PostgreSQL or the way to it, and not from the store.
type serverError struct{ error }

func (e serverError) Unwrap() error { return e.error }

func fromServer(err error) error {
	if err == nil {
		return nil
	}
	return serverError{err}
}

// hasCode reports whether PostgreSQL answered with one of the SQLSTATE codes, or classes of two characters.
func hasCode(err error, codes ...string) bool {
	var answer *pgconn.PgError
	if !errors.As(err, &answer) {
		return false
	}
	for _, code := range codes {
		if strings.HasPrefix(answer.Code, code) {
			return true
		}
	}
	return false
}

// mayPass reports whether connecting again can cure err.
func mayPass(err error) bool {
	if errors.As(err, new(*pgconn.PgError)) {
		const connection, rollback, resources, intervention = "08", "40", "53", "57"
		return hasCode(err, connection, rollback, resources, intervention, objectInUse, lockNotAvailable)
	}
	return errors.As(err, new(serverError))
}

// A conn is one connection to the server. Its errors are serverErrors.
type conn struct{ pg *pgconn.PgConn }

type connKind int

const (
	forQueries connKind = iota
	forReplication
)

func (s *Source) connect(ctx context.Context, kind connKind) (conn, error) {
	config := s.config.Copy()
	maps.DeleteFunc(config.RuntimeParams, func(name, _ string) bool {
		name = strings.ToLower(name) // The server ignores the case.
		return sessionSettings[name] != "" || name == "replication"
	})
	maps.Copy(config.RuntimeParams, sessionSettings)
	if kind == forReplication {
		config.RuntimeParams["replication"] = "database"
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	pg, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return conn{}, fromServer(err)
	}
	c := conn{pg}
	// Older servers lack these settings, and would refuse them above.
	err = c.exec(ctx, `SELECT set_config(name, '0', false) FROM unnest('{transaction_timeout,idle_session_timeout}'::text[]) name
		WHERE current_setting(name, true) <> '0'`)
	if err != nil {
		c.close()
	}
	return c, err
}

func (c conn) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = c.pg.Close(ctx) // The socket is closed whatever the server says.
}

// exec runs statements. Several make one transaction, unless one is open.
func (c conn) exec(ctx context.Context, statements ...string) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return fromServer(c.pg.Exec(ctx, strings.Join(statements, "; ")).Close())
}

// query returns all rows of a short query, as text. NULL is empty.
func (c conn) query(ctx context.Context, sql string, args ...string) ([][]string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var params [][]byte
	for _, arg := range args {
		params = append(params, []byte(arg))
	}
	var rows [][]string
	result := c.pg.ExecParams(ctx, sql, params, nil, nil, nil)
	for result.NextRow() {
		var row []string
		for _, value := range result.Values() {
			row = append(row, string(value))
		}
		rows = append(rows, row)
	}
	_, err := result.Close()
	return rows, fromServer(err)
}

// quoteName makes an SQL identifier of the parts of a name.
func quoteName(parts ...string) string {
	quoted := make([]string, len(parts))
	for i, part := range parts {
		quoted[i] = `"` + strings.ReplaceAll(part, `"`, `""`) + `"`
	}
	return strings.Join(quoted, ".")
}

// quoteText makes an SQL string. It relies on standard_conforming_strings.
func quoteText(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
