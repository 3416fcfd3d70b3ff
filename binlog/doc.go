// Package binlog stores row binlogs: every change made to a table shard, for consumers to replay
// and replicas to copy.
//
// A [Store] holds many logs that share one write-ahead log, memory budget and worker pool. A [Log]
// is a set of commits, numbered by version from 1. Commits may arrive in any order; a read never
// crosses a gap, and [Log.Clone] fills gaps from another replica. A row's position, (version,
// index), is the same on every replica and after any compaction.
//
// [Store.Append] writes to several logs and to families of the caller's own, all or none.
//
// A write survives the end of the process once it returns, and power loss once [Store.Sync]
// returns. Stores and logs are safe for concurrent use. Arguments are not retained.
//
// # Layout
//
// Each log is a family of the engine, whose keys are written once:
//
//	version u64             -> 1 | digest u64 | rows uvarint | seconds varint | nanos uvarint | origin
//	version u64, index u32  -> 1 | codec u8 | rows uvarint | row...      (codec 1: rows are in snappy)
//	row                      = op u8 | 3 x (0 for nil, or length+1) uvarint | key | before | after
//
// A row that a rewrite dropped is the single byte 0, so that the others keep their index. One more
// family holds, under each log's name, its delete vectors, cursors and retention. Fixed-width
// integers are big-endian, and the leading 1 of a value is its format version. docs/formats.md has
// the rest, and the format of the export stream.
package binlog
