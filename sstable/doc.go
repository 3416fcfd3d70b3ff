// Package sstable writes and reads sorted, immutable files of keys. They are the engine's files on disk,
// and what [github.com/tidemark/tidemark/lsm.Family.Ingest] takes.
//
// An sstable has one entry for each key, and no sequence numbers. Whoever holds several knows which is
// newer. An entry is parts, newest first, and a [Kind] that says how they end. A deleted range hides
// older sstables only: an entry in the same one wins.
//
// # Format
//
// Integers are little-endian, "n" is a uvarint, and "bytes" is n and then that many bytes.
//
//	sstable: block... | meta | footer 1 | guide | footer 2
//	block:   contents, as they are or in snappy | codec u8 | crc u32
//	meta:    head | index (for each block: separator bytes, size n) | filter bytes
//	head:    entries n | deletes n | bounds span | stamps (count n, each n) | crc of the block crcs n
//	         | deleted ranges (count n, each a span) | blocks n
//	span:    lower bytes | upper bytes, empty if unbounded
//	guide:   head size n | head crc n | index pieces (count n, each: first separator bytes, size n, crc n,
//	         blocks n, their size n) | filter size n | filter pages (count n, each a crc n)
//	footer:  offset of meta or guide u64 | its crc u32 | version u32 | magic [8] | crc u32
//
// Checksums are CRC-32C. A block's is seeded with its offset, so one in the wrong place fails.
// The guide lets a reader fetch and check a few KiB of the meta section at a time. Without it and the
// second footer, the rest is a whole sstable of format 1. A small sstable is written so.
//
// A [Reader] and a [Cache] are safe for concurrent use; a [Writer] and an [Iter] are not.
package sstable
