// Package changestream stores the change streams of other databases in tables, and lists their rows.
// It reads wal2json's format 2 and Debezium's JSON.
//
// A source transaction is one atomic commit across its tables. Keys and rows are JSON objects of column
// names and values, spelled as in the source but for the escapes in a key. A table without a key has
// rows with no key. A changed key is a delete and an insert, and an update that leaves out an unchanged
// large value gets it back from the stored row.
//
// The family "changestream" is written in the same commits. It lets a later load recognise what is held,
// whatever the logs' retention. Its keys start with a table's name (length uvarint, bytes), and go on:
//
//	'r'                                -> the table's record, as JSON
//	'd'                                -> place, 16 B | the row that the last change deleted
//	'l' | LSN u64 | 16 zero bytes      -> a witness of the transaction, or nothing
//	't' | Unix milliseconds u64 | 16 B -> nothing, or an attempt; the fingerprint of a change or a transaction
//	'a' | attempt, 8 B                 -> nothing; the 't' keys that were stored ahead of this commit count
//	'o' | fingerprint, 16 B            -> the fingerprint at which that imported commit ends
//
// The key "\x00framed", with no value, says that a load has met a begin line.
//
// A commit's Origin says the same in short, so that a replica's log can be loaded further:
//
//	kind 1: "TCS" | version u8 | 1 | 8 zero bytes | LSN u64 | column names
//	kind 2: "TCS" | version u8 | 2 | last, 16 B   | first, 16 B | column names
//
// Integers are big-endian, and the names are JSON strings, back to back. Kind 2 has the fingerprints of the
// stream as of the commit's last and first row, which chain.add defines; where the stream has commit lines,
// both are as of that line. The version is 2, or 1 in a commit that was stored without a table.
//
// The samples in testdata are from PostgreSQL 15 and wal2json 2.5. "go test -bench ." measures loading.
//
// Where changes name rows by other columns than the key, each load first indexes that table on disk.
package changestream
