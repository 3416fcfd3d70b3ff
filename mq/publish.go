package mq

import (
	"fmt"
	"time"

	"github.com/tidemark/tidemark/internal/base"
)

// Publish stores all of messages and commits, or none. The messages can be read when it returns, but for those that are
// delayed. On success it sets the Offset and Time of each. A position may count the messages of the same call.
func (s *Store) Publish(messages []Message, commits ...Position) error {
	size := 0
	for i := range messages {
		if err := messages[i].check(); err != nil {
			return fmt.Errorf("mq: message %d: %w", i, err)
		}
		size += messages[i].size()
		if size > MaxBatchBytes {
			return fmt.Errorf("mq: message %d: %w", i, base.TooLarge("batch", size, MaxBatchBytes))
		}
	}
	return s.write(func(w *writer) error {
		if err := s.makeRoom(size, len(messages)); err != nil {
			return err
		}
		now := time.Now().Round(0)
		for i := range messages {
			if m := &messages[i]; m.DeliverAt.After(now) {
				s.addDelayed(m, w.serial)
			} else {
				s.addMessage(m, now)
			}
		}
		for i, p := range commits {
			if err := s.addPosition(p); err != nil {
				return fmt.Errorf("mq: position %d: %w", i, err)
			}
		}
		if err := s.commit(now); err != nil {
			return err
		}
		joined := w.records
		for i := range messages {
			m := &messages[i]
			m.Time, m.Offset = now, -1
			if !m.DeliverAt.After(now) {
				m.Offset = joined[0].Entry.Offset
				joined = joined[1:]
			}
		}
		return nil
	})
}
