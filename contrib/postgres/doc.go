// Package postgres mirrors a PostgreSQL database into a [table.Store]: each table's rows, and a log of
// its changes. It uses the built-in pgoutput, so the server needs only wal_level=logical. README.md is
// the manual.
//
// # How it stays equal
//
// The store has one position in the server's WAL, and every table is as the server's was there. A source
// transaction and the position after it are one commit. The server hears of a position only once it is
// synced.
//
// The stream says nothing of rows that were there before, or that a schema change touched. One remedy
// serves for all of that. The follower takes a snapshot through a slot, follows the stream up to that
// slot's start, and there copies each table whose definition is not the one it copied last.
//
// A copy of a table with a key is stored in commits of about 2 MiB, and one without a key in one
// transaction. To set REPLICA IDENTITY FULL, the follower waits at most 100 ms for the lock, and then
// tries again later. The store is synced five times a second, and the server is told only of what is
// synced. The slot moves while the tables are idle too.
//
// # Format
//
// The store's family "postgres" has
//
//	"source"        ->  JSON of sourceState
//	"position"      ->  the LSN, a big-endian u64
//	"table/" name   ->  JSON of tableState
//	"seen/" key     ->  nothing; the rows that the copy under way has met
//
// # Tests
//
// One test runs pgbench and schema changes while it kills the follower and the server in turn. It then
// compares the store, a late replica and an HTTP consumer with PostgreSQL. TIDEMARK_LONG=1 makes it 60
// rounds in place of 8.
package postgres
