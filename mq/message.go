package mq

import (
	"errors"
	"time"

	"github.com/tidemark/tidemark/cq"
	"github.com/tidemark/tidemark/internal/base"
)

// The limits, in bytes, past which a call gives [lsm.ErrTooLarge] and stores nothing.
const (
	MaxNameBytes    = cq.MaxTopicBytes // 1 KiB, for a topic, a group or a tag
	MaxMessageBytes = 64 << 20         // for a key and a body together
	MaxBatchBytes   = 512 << 20        // for the sizes of all the messages of one Publish
)

// messageOverhead stands for what a message takes besides its own bytes.
const messageOverhead = 32

// ErrTopicDeleted means that a topic was deleted under a call that was reading it or waiting for it.
// The errors of packages cq and lsm are returned too, and [io/fs.ErrInvalid] for an argument that can never be right.
var ErrTopicDeleted = errors.New("topic was deleted")

// Queue names a queue: a topic, and an ID within it.
type Queue = cq.Queue

// Message is one message. Its size, as limits and retention count it, is the length of its topic, tag, key and body,
// plus 32.
type Message struct {
	Queue Queue
	// Offset is its place in its queue. Publish sets it, to -1 for a delayed message.
	Offset int64
	// Time is set by Publish. Read gives the time at which the message joined its queue.
	Time time.Time
	// DeliverAt is when the message joins its queue, and takes the next offset. Zero or a past time means now.
	DeliverAt time.Time
	Tag       string
	Key, Body []byte
}

// Position is how far a group of consumers has come in a queue.
type Position struct {
	Group string
	Queue Queue
	Next  int64 // the offset of the first message that is not yet handled
}

func (m *Message) size() int {
	return len(m.Queue.Topic) + len(m.Tag) + len(m.Key) + len(m.Body) + messageOverhead
}

func (m *Message) check() error {
	switch {
	case len(m.Tag) > MaxNameBytes:
		return base.TooLarge("tag", len(m.Tag), MaxNameBytes)
	case len(m.Key)+len(m.Body) > MaxMessageBytes:
		return base.TooLarge("message", len(m.Key)+len(m.Body), MaxMessageBytes)
	}
	return checkName("topic", m.Queue.Topic)
}

func checkName(what, name string) error {
	switch {
	case name == "":
		return base.Invalid("the %s is empty", what)
	case len(name) > MaxNameBytes:
		return base.TooLarge(what, len(name), MaxNameBytes)
	}
	return nil
}
