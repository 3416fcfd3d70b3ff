package engine

import (
	"github.com/tidemark/tidemark/bench/internal/scenario"
	"github.com/tidemark/tidemark/cq"
	"github.com/tidemark/tidemark/mq"
)

type tidemarkMessages struct {
	store *mq.Store
	batch []mq.Message
}

func openTidemarkMessages(c Config) (Messages, error) {
	store, err := mq.Open(c.Dir, &mq.Options{Engine: tidemarkOptions(c)})
	return &tidemarkMessages{store: store}, err
}

func (t *tidemarkMessages) Settle() error { return scenario.Settle(t.store) }

func (t *tidemarkMessages) Close() error { return t.store.Close() }

func (t *tidemarkMessages) Publish(messages []Message) error {
	t.batch = t.batch[:0]
	for _, m := range messages {
		t.batch = append(t.batch, mq.Message{Queue: m.Queue, Body: m.Body})
	}
	return t.store.Publish(t.batch)
}

func (t *tidemarkMessages) Read(q cq.Queue, from int64, count int, visit func(body []byte) error) error {
	for message, err := range t.store.Read(q, from) {
		if err == nil {
			err = visit(message.Body)
		}
		count--
		if err != nil || count == 0 {
			return err
		}
	}
	return nil
}
