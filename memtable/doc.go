// Package memtable is a sorted map in memory that keeps every version of its keys. It holds the engine's
// newest writes, until they are flushed to an sstable.
//
// Each write has a sequence number, and a read sees the writes up to the number that it gives. As in
// package sstable, a key reads as parts, newest first, and a kind that says how they end.
//
// A hash index leads from a key to its versions, so a write or a point read never descends a tree.
// A B-tree orders the keys, and is brought up to date when an iterator needs it. Keys and values lie in
// large chunks with no pointers in them.
//
// One goroutine writes. Any number read through a [View], without waiting for the writer.
package memtable
