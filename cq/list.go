package cq

import (
	"slices"

	"github.com/tidemark/tidemark/internal/base"
)

// Topics returns the topics that have a queue, in order.
func (s *Store) Topics() ([]string, error) {
	var topics []string
	err := s.scanNames(prefixRange(queuePrefix), func(q Queue) {
		if len(topics) == 0 || topics[len(topics)-1] != q.Topic {
			topics = append(topics, q.Topic)
		}
	})
	if err != nil {
		return nil, err
	}
	slices.Sort(topics)
	return topics, nil
}

// Queues returns the queues of a topic in order of ID, also those whose entries have all expired.
func (s *Store) Queues(topic string) ([]Queue, error) {
	if len(topic) > MaxTopicBytes {
		return nil, s.life.Err()
	}
	var queues []Queue
	if err := s.scanNames(topicRange(topic), func(q Queue) { queues = append(queues, q) }); err != nil {
		return nil, err
	}
	return queues, nil
}

func (s *Store) scanNames(r base.Span, visit func(Queue)) error {
	if err := s.life.Err(); err != nil {
		return err
	}
	var q Queue
	return present.scan(s.meta, r, func(key, _ []byte) (err error) {
		q, err = parseQueueKey(key, q)
		if err == nil {
			visit(q)
		}
		return err
	})
}
