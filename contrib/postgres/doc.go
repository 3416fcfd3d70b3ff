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
// # Format
//
// The store's family "postgres" has
//
//	"source"        ->  JSON of sourceState
//	"position"      ->  the LSN, a big-endian u64
//	"table/" name   ->  JSON of tableState
//	"seen/" key     ->  nothing; the rows that the copy under way has met
package postgres
