// Package table stores primary-key tables whose every change is in their binlog.
//
// A [Table] is its log, added up. A write looks up the row that it replaces, and stores the new row and
// the change, with its before image, in one atomic batch. If the log is ahead of the rows, as after a
// clone or in a store that has only had logs, the table replays it. Rows outlive the log's retention.
//
// A write survives the end of the process once it returns, and power loss once the binlog store's Sync
// returns. All but a [Txn] is safe for concurrent use. Arguments are not retained.
//
// A table store is a binlog store. It keeps its rows in that store's own families, under names that
// start with "$"; other names are the caller's. docs/formats.md has the layout.
package table
