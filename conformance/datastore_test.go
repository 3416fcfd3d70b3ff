package conformance

import (
	"bytes"
	"context"
	"errors"
	"testing"

	"github.com/ipfs/go-datastore"
	"github.com/ipfs/go-datastore/query"
	dstest "github.com/ipfs/go-datastore/test"

	"github.com/tidemark/tidemark/lsm"
)

func TestDatastoreSuite(t *testing.T) {
	underEachPolicy(t, func(t *testing.T, e *engine) {
		var ds datastore.Batching = ipfsStore{e.open(24 << 10)}
		dstest.SubtestAll(t, ds)
		if err := ds.Close(); err != nil {
			t.Error(err)
		}
	})
}

type ipfsStore struct{ store }

func (s ipfsStore) Get(_ context.Context, key datastore.Key) ([]byte, error) {
	value, err := s.family.Get(key.Bytes())
	if errors.Is(err, lsm.ErrNotFound) {
		return nil, datastore.ErrNotFound
	}
	return value, err
}

func (s ipfsStore) Has(_ context.Context, key datastore.Key) (bool, error) { return s.has(key.Bytes()) }

func (s ipfsStore) GetSize(ctx context.Context, key datastore.Key) (int, error) {
	return datastore.GetBackedSize(ctx, s, key)
}

func (s ipfsStore) Put(_ context.Context, key datastore.Key, value []byte) error {
	return s.family.Set(key.Bytes(), value)
}

func (s ipfsStore) Delete(_ context.Context, key datastore.Key) error {
	return s.family.Delete(key.Bytes())
}

func (s ipfsStore) Sync(context.Context, datastore.Key) error { return s.db.Sync() }

// Query leaves the prefix and any order by key to the engine, so that the suite tests those too.
func (s ipfsStore) Query(_ context.Context, q query.Query) (query.Results, error) {
	var prefix []byte
	if parent := datastore.NewKey(q.Prefix).String(); parent != "/" {
		prefix = []byte(parent + "/")
	}
	it, err := s.family.NewIter(lsm.PrefixBounds(prefix))
	if err != nil {
		return nil, err
	}
	rest, step := q, it.Next
	if rest.Prefix = ""; len(q.Orders) > 0 {
		switch q.Orders[0].(type) {
		case query.OrderByKey:
			rest.Orders = nil
		case query.OrderByKeyDescending:
			rest.Orders, step = nil, it.Prev
		}
	}
	var entries []query.Entry
	for step() {
		entry := query.Entry{Key: string(it.Key()), Size: len(it.Value())}
		if !q.KeysOnly {
			entry.Value = bytes.Clone(it.Value())
		}
		entries = append(entries, entry)
	}
	return query.NaiveQueryApply(rest, query.ResultsWithEntries(q, entries)), it.Close()
}

func (s ipfsStore) Batch(context.Context) (datastore.Batch, error) {
	return &ipfsBatch{store: s.store}, nil
}

type ipfsBatch struct {
	store store
	batch lsm.Batch
}

func (b *ipfsBatch) Put(_ context.Context, key datastore.Key, value []byte) error {
	b.batch.Set(b.store.family, key.Bytes(), value)
	return nil
}

func (b *ipfsBatch) Delete(_ context.Context, key datastore.Key) error {
	b.batch.Delete(b.store.family, key.Bytes())
	return nil
}

func (b *ipfsBatch) Commit(context.Context) error { return b.store.db.Apply(&b.batch) }
