// Package wal appends checksummed records to a file, and replays them after a crash. It is the
// engine's write-ahead log, and can serve any program that needs one.
//
// A WAL may go on through several files. An offset counts bytes from the start of the first, so each
// file's header says at which offset it starts. Integers are little-endian:
//
//	file:    magic [8] | version u32 | salt u32 | start u64 | crc u32 | record...
//	record:  crc u32 | length u32 | synced u64 | payload crc u32 | payload
//
// Checksums are CRC-32C. The file's covers the fields before it. A record's covers the three after it,
// and is seeded with the salt plus the record's place in the file. So bytes from a payload, or from an
// earlier use of the file, never pass for a record.
//
// synced is the offset that was known to be durable when the record was written. Damage below a later
// record's synced is corruption. Other damage is a torn tail: a crash cut off writes that nobody had
// been promised. A file may end in zeros.
//
// Nothing here is safe for concurrent use.
package wal
