// Package rocketmq reads the files of an Apache RocketMQ broker and indexes them into a [cq.Store].
// It never writes to them, and is safe to run beside a live broker.
//
// The commit log is a folder of files of one size, each named by the 20-digit physical offset of its
// first byte. A file holds records, then either an end marker (bytes left i32, magic CBD43194) or,
// where the log ends, zeros. Integers are big-endian. A record is:
//
//	size i32 | magic u32 | body CRC u32 | queue ID i32 | flag i32 | queue offset i64 | own offset i64 |
//	system flags i32 | born time i64 | born host | store time i64 | store host | retries i32 |
//	prepared offset i64 | body length i32, body | topic length, topic | properties length u16, properties
//
// A host is 8 bytes, or 20 for IPv6. The topic's length is one byte under magic DAA320A7 and two under
// DAA320AB. Properties are name 01 value 02, repeated.
//
// Where no whole record can be read, what comes later decides. With a record after it, the place is
// damage or, in the last file, the end of a log that the broker has cut. With none, zeros are the
// clean end, and anything else is a last record that is half written.
//
// A classic consume queue is a folder topic/ID of files named by their 20-digit byte position. They
// hold units of physical offset i64, size i32 and tags code i64.
//
// To notice a cut, each run compares the last 64 MiB that it has indexed with the log again, and --follow
// compares the last 8 MiB every two seconds. After a deeper cut, use --rebuild.
package rocketmq
