package workload

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/bench/internal/dataset"
	"github.com/tidemark/tidemark/bench/peers/internal/engine"
	"github.com/tidemark/tidemark/bench/peers/internal/measure"
)

const (
	transactingAlone   phase = "txn-1"
	transactingInGroup phase = "txn-16"
)

var transactionWorkload = Workload{
	Name: "txn", Title: "Transactions",
	Describe: func(size int) string {
		return "A transaction reads two random keys of " + Count(size) +
			" and writes both, for two phases. One that conflicts is tried again."
	},
	Engines:  []string{engine.Tidemark, engine.Badger},
	FullSize: 1_000_000,
	Rows: slices.Concat(
		transactingAlone.rows("1 goroutine", times(1.5)),
		transactingInGroup.rows("16 goroutines", times(1.5))),
	memory: plainMemory,
	run: func(t *trial) error {
		return with(engine.OpenTransactions, t.config, func(store engine.Transactions) error { return runTransactions(t, store) })
	},
}

// A transaction adds one to the number that each of its values starts with, so a lost update shows in their sum.
func counter(value []byte) uint64 { return binary.BigEndian.Uint64(value) }
func increment(value []byte)      { binary.BigEndian.PutUint64(value, counter(value)+1) }

func runTransactions(t *trial, store engine.Transactions) error {
	if _, err := (fill{keysPerWrite: batchKeys, order: ascending}).load(t, store); err != nil {
		return err
	}
	before, err := sumCounters(store, t.Loaded)
	if err != nil {
		return err
	}
	writers := make([]measure.Loop, 1+groupWriters)
	for i := range writers {
		writers[i] = t.forPhase(sampleStride, transact(store, t.Loaded, dataset.Random(i)<<40))
		writers[i].Limit *= 2
	}
	alone, aloneErr := t.measure(transactingAlone, 1, writers[0])
	inGroup, groupErr := t.measure(transactingInGroup, 1, writers[1:]...)
	after, err := sumCounters(store, t.Loaded)
	if err := errors.Join(aloneErr, groupErr, err); err != nil {
		return err
	}
	if want := 2 * uint64(alone+inGroup); after-before != want {
		return fmt.Errorf("the counters rose by %d, want %d", after-before, want)
	}
	return nil
}

// transact returns a function that commits one transaction on two different keys.
func transact(store engine.Transactions, keys int, random dataset.Random) func(int) error {
	var first, second dataset.Key
	pair := [][]byte{first[:], second[:]}
	return func(int) error {
		number := random.Below(keys)
		first.Present(number)
		second.Present((number + 1 + random.Below(keys-1)) % keys)
		for {
			committed, err := store.Change(pair, increment)
			if committed || err != nil {
				return err
			}
		}
	}
}

// sumCounters scans with a limit, so that it fills every engine's cache.
func sumCounters(store engine.KV, keys int) (sum uint64, err error) {
	err = store.Scan(nil, nil, keys, func(_, value []byte) error {
		sum += counter(value)
		return nil
	})
	return sum, err
}
