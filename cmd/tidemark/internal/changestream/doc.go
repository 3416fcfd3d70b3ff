// Package changestream stores the change streams of other databases in row binlogs, and adds a
// log's changes up to the rows of its table. It reads wal2json's format 2 and Debezium's JSON.
//
// Each table has a log, and each source transaction is one commit in every log it touches. A row's
// Key, Before and After are JSON objects of column names and values, spelled as in the source but
// for the escapes in a Key. A table without a key has rows with no Key. A changed key is a delete
// and an insert, and an update that leaves out an unchanged large value gets it back from the log,
// so that every read mode works on the rows as they are.
//
// A commit's Origin lets a later load recognise it, and lists the table's columns at that point:
//
//	kind 1: "TCS" | version u8 | 1 | 8 zero bytes | LSN u64, big-endian | column names
//	kind 2: "TCS" | version u8 | 2 | last, 16 B   | first, 16 B         | column names
//
// The version is 1, and the names are JSON strings, back to back. Kind 1 has the commit's place in
// PostgreSQL's log. Kind 2 has the fingerprints of the stream as of the commit's last and first
// row, which chain.add defines; where the stream has commit lines, both are as of that line.
package changestream
