// Package mq is a durable message store: queues of messages, the positions of their consumers, and delayed messages,
// in one database.
//
// [Store.Publish] adds a batch of messages to any number of queues, and each takes its queue's next offset. Consumers
// call [Store.Read] and [Store.Wait], and keep their place with [Store.Commit]. A position can also be committed
// with a publish, so a consumer that publishes its results handles each message exactly once.
//
// A write that has returned survives the death of the process, and after [Store.Sync] a loss of power. After any crash
// the store holds a prefix of the writes, each of them whole. A [Store] is safe for concurrent use.
//
// Underneath, package cq is the index, and the messages lie in a family beside it. They are grouped in segments of
// about one flush each, and by queue within a segment. So they are written once after the WAL, a queue is read in long
// stretches, and old messages go by deleting files. docs/mq.md is the manual.
package mq
