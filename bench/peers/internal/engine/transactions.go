package engine

import (
	"errors"
	"fmt"

	"github.com/dgraph-io/badger/v4"

	"github.com/tidemark/tidemark/lsm"
)

// Transactions is a store of plain keys with serializable transactions, which may run concurrently.
type Transactions interface {
	KV
	// Change reads the keys and writes each back, as edit left a copy of its value. After a conflict it has
	// written nothing, and reports false.
	Change(keys [][]byte, edit func(value []byte)) (committed bool, err error)
}

// OpenTransactions opens Tidemark or Badger.
func OpenTransactions(c Config) (Transactions, error) {
	switch c.Engine {
	case Tidemark:
		return openTidemarkKV(c)
	case Badger:
		db, err := badger.Open(badgerOptions(c, plainKeys).WithDetectConflicts(true))
		return &badgerDB{db}, err
	}
	return nil, fmt.Errorf("%s takes no part in this workload", c.Engine)
}

// committed turns the error of a commit into its answer.
func committed(err, conflict error) (bool, error) {
	if errors.Is(err, conflict) {
		return false, nil
	}
	return err == nil, err
}

func (t *tidemarkKV) Change(keys [][]byte, edit func(value []byte)) (bool, error) {
	txn, err := t.Begin()
	if err != nil {
		return false, err
	}
	defer txn.Close()
	for _, key := range keys {
		value, err := txn.Get(t.family, key)
		if err != nil {
			return false, err
		}
		edit(value) // Get gave a copy.
		txn.Set(t.family, key, value)
	}
	return committed(txn.Commit(), lsm.ErrTxnConflict)
}

func (b *badgerDB) Change(keys [][]byte, edit func(value []byte)) (bool, error) {
	err := b.Update(func(txn *badger.Txn) error {
		for _, key := range keys {
			item, err := txn.Get(key)
			if err != nil {
				return err
			}
			value, err := item.ValueCopy(nil)
			if err != nil {
				return err
			}
			edit(value)
			if err := txn.Set(key, value); err != nil {
				return err
			}
		}
		return nil
	})
	return committed(err, badger.ErrConflict)
}
