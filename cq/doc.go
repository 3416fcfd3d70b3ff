// Package cq stores a message broker's consume queues.
//
// A broker appends every message to one commit log. A consume queue is the index that finds message n of one
// (topic, queue) in that log. The broker hands each [Record] to [Store.Append], and consumers read with
// [Store.Pull]. When the log's oldest files go, the broker raises the mark, through [Store.Expire] or
// [Options.MinPhyOffset]: entries below it vanish at once, and their space comes back in the background.
//
// An append that has returned survives the death of the process, and after [Store.Sync] a loss of power. After any
// crash the store holds a prefix of the batches, and [Store.Dispatched] says where in the log to resume. Records that
// are dispatched a second time are ignored.
//
// A [Store] is safe for concurrent use. Writes take turns; reads run beside them.
//
// Underneath, a queue is a small number, and its entries lie in chunks of 128. An append is a merge operand, which
// flush and compaction pack into its chunk at a few bytes an entry. docs/cq.md is the manual, and docs/formats.md
// has the stored layout.
package cq
