package engine

import (
	"fmt"
	"time"

	"github.com/tidemark/tidemark/bench/internal/dataset"
	"github.com/tidemark/tidemark/cq"
)

// Message is a body for a queue. Its offset, the queue's next, spares a peer the counting.
type Message struct {
	Queue  cq.Queue
	Offset int64
	Body   []byte
}

// Messages is a store of messages in queues.
type Messages interface {
	Store
	Publish(messages []Message) error
	// Read visits the bodies of count messages that the queue holds. Each holds until visit returns.
	Read(q cq.Queue, from int64, count int, visit func(body []byte) error) error
}

// OpenMessages opens a store of messages.
func OpenMessages(c Config) (Messages, error) {
	switch c.Engine {
	case Tidemark:
		return openTidemarkMessages(c)
	case JetStream:
		return openJetStream(c)
	}
	db, err := openPeer(c, messageKeys)
	return &messageLayout{peer: db}, err
}

// messageLayout keeps a key for each message, which is that of its entry in a queueLayout.
//
//	queue, offset u64  ->  time u64, body
type messageLayout struct {
	peer
	batch  pairBuffer
	bounds []byte
}

const messageTimeBytes = 8

func (l *messageLayout) Publish(messages []Message) error {
	b := &l.batch
	b.reset()
	now := time.Now().UnixMilli()
	for _, m := range messages {
		key := b.keep(dataset.AppendEntryKey(b.bytes, m.Queue, m.Offset))
		b.add(key, b.keep(append(appendInt64(b.bytes, now), m.Body...)))
	}
	return l.Write(b.pairs)
}

func (l *messageLayout) Read(q cq.Queue, from int64, count int, visit func(body []byte) error) error {
	l.bounds = dataset.AppendEntryKey(dataset.AppendEntryKey(l.bounds[:0], q, from), q, from+int64(count))
	keyBytes := len(l.bounds) / 2
	return l.Scan(l.bounds[:keyBytes], l.bounds[keyBytes:], count, func(key, value []byte) error {
		if len(value) < messageTimeBytes {
			return fmt.Errorf("%x = %x is not a message of %v", key, value, q)
		}
		return visit(value[messageTimeBytes:])
	})
}
