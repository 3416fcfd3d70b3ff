// Package tidemarkraft joins Tidemark to github.com/hashicorp/raft. Its two halves work alone or
// together:
//
//   - [Store] is a raft.LogStore and raft.StableStore. Every write is synced before it returns.
//   - [FSM] keeps a binlog or a table equal on every node. On the leader, write to a log with [Append]
//     and [MarkDeleted], to a table with [Write], and shorten either's log with [Expire]. Read on any node.
//
// # Formats
//
// Each record has a format version, which is 1. Fixed-width integers are big-endian. "bytes" is a
// uvarint that is 0 for nil and else the length plus 1, then the content. "time" is a varint of Unix
// seconds and a uvarint of nanoseconds. "deleted" is a uvarint count and that many uvarints.
//
//	family "log":     index u64  ->  version u8, type u8, term uvarint, time, extensions bytes, data bytes
//	family "stable":  key        ->  version u8, value
//	command:          version u8, kind u8, binlog version uvarint, and for
//	  kind 1, append:   deleted, time, origin bytes, rows uvarint, each (op u8, key, before, after bytes)
//	  kind 2, mark:     deleted
//	  kind 3, expire:   nothing
//	  kind 4, write:    time, writes uvarint, each (flags u8: 1 delete, 2 patch; key, value bytes)
//	commit's origin:  "TRO", version u8, Raft index u64, the caller's origin
//	table's snapshot: its export
//	log's snapshot:   "TRS", version u8, floor u64, CRC-32C of these u32, the log's export
package tidemarkraft
