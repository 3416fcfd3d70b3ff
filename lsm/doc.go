// Package lsm is an embedded key-value store: a log-structured merge tree, made for data that
// arrives in order and expires from the old end.
//
// A [DB] is a directory of named families. Each [Family] is a sorted map from bytes to bytes with
// its own compaction policy. All share one write-ahead log, memory budget, cache and pool of
// workers, so a [Batch] is atomic across families and an idle family costs almost nothing.
//
// # Durability
//
// A write that has returned survives the death of the process. After [DB.Sync] it also survives a
// loss of power. Batches are recovered whole and in order. Every byte read from disk is checked, so
// damage gives [ErrCorrupt] and never a wrong answer. Once a write to the WAL or the manifest has
// failed, the database refuses writes until it is reopened; reads go on.
//
// # Expiry
//
// A [CompactionFilter] removes or changes entries as compaction passes over them. A family that
// sets [FamilyOptions.Stamp] can also call [Family.RaiseTideMark]: entries stamped below the mark
// vanish from reads at once, and their space comes back without further writes or calls.
//
// # Concurrency
//
// Everything but a [Batch], a [Txn] or an [Iter] is safe for concurrent use. A [Snapshot] or an iterator
// keeps the files and memory of its moment, so no write, filter or tide mark changes what it reads.
// Arguments are not retained. After Close, methods return [ErrClosed].
package lsm
