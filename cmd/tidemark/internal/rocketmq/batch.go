package rocketmq

import "errors"

// A topic with batch queues numbers the messages inside its batches, so the offsets of its single
// messages jump. The whole topic is skipped. Only a batch shows its kind, so the store remembers it.
const batchTopicsFamily = "rocketmq batch topics"

func (ix *indexer) readBatchTopics() (err error) {
	ix.isBatchTopic = map[string]bool{}
	ix.batchTopics, err = ix.store.Family(batchTopicsFamily)
	if err != nil {
		return err
	}
	it, err := ix.batchTopics.NewIter(nil, nil)
	if err != nil {
		return err
	}
	for ok := it.First(); ok; ok = it.Next() {
		ix.isBatchTopic[string(it.Key())] = true
	}
	return errors.Join(it.Err(), it.Close())
}

// addBatchTopic deletes first, so that a run that is cut off here meets the batch again.
func (ix *indexer) addBatchTopic(m *message) error {
	if err := ix.store.DeleteTopic(string(m.topic)); err != nil {
		return err
	}
	ix.isBatchTopic[string(m.topic)] = true
	return ix.batchTopics.Set(m.topic, nil)
}

func (ix *indexer) forgetBatchTopics() error {
	for topic := range ix.isBatchTopic {
		if err := ix.batchTopics.Delete([]byte(topic)); err != nil {
			return err
		}
	}
	clear(ix.isBatchTopic)
	return nil
}

func (ix *indexer) warnOfBatchTopic(m *message) {
	ix.warnOnce("batch topic "+string(m.topic), "topic %q has inner batches, and batch queues are not indexed: it is skipped", m.topic)
}
