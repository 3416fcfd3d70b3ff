package conformance

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/tidemark/tidemark/lsm"
)

// outcomes counts how the transactions of many histories ended.
type outcomes struct{ commits, conflicts atomic.Int64 }

// transact makes a call that both reads and writes in one transaction. If that conflicts, it returns the
// call without its writes: they must never show, and its reads must still be of one moment.
func (s subject) transact(c call, count *outcomes) (made call, seen cells, err error) {
	txn, err := s.db.Begin()
	if err != nil {
		return c, seen, err
	}
	defer txn.Close()
	if c.to-c.from == keysPerFamily {
		seen, err = collect(txn.NewIter(s.families[c.from/keysPerFamily], nil, nil))
	} else {
		for cell := c.from; cell < c.to && err == nil; cell++ {
			seen[cell], err = s.get(cell, txn.Get)
			runtime.Gosched()
		}
	}
	if err != nil {
		return c, seen, err
	}
	s.write(txn, c.writes)
	err = txn.Commit()
	if errors.Is(err, lsm.ErrTxnConflict) {
		count.conflicts.Add(1)
		return call{from: c.from, to: c.to}, seen, nil
	}
	count.commits.Add(1)
	return c, seen, err
}

// A transaction that commits is one step of the model, so a history with write skew or a phantom has no order.
func TestTransactionsAreStrictlySerializable(t *testing.T) {
	underEachPolicy(t, func(t *testing.T, e *engine) {
		var count outcomes
		checkHistories(t, e, 50, func(s subject, random *rand.Rand, c call) (call, cells, error) {
			if len(c.writes) == 0 || random.IntN(4) == 0 {
				seen, err := s.perform(c)
				return c, seen, err
			}
			c.from = random.IntN(cellCount - 1)
			c.to = c.from + 1 + random.IntN(2)
			if c.from%keysPerFamily == 0 && random.IntN(2) == 0 {
				c.to = c.from + keysPerFamily
			}
			return s.transact(c, &count)
		})
		if count.commits.Load() == 0 || count.conflicts.Load() == 0 {
			t.Errorf("%d commits and %d conflicts", count.commits.Load(), count.conflicts.Load())
		}
	})
}

// Each client has its own keys, between those of the others, and a plain writer has the gaps.
func TestUnrelatedWritesNeverConflict(t *testing.T) {
	underEachPolicy(t, func(t *testing.T, e *engine) {
		s := e.open(4 << 10)
		inParallel(func(client int) {
			for round := range 500 {
				prefix := []byte{byte(client), 'k'}
				err := errors.Join(s.replaceAll(prefix, round), s.family.Set([]byte{byte(round % clients), 'l'}, prefix))
				if round%100 == 0 {
					err = errors.Join(err, s.family.Compact(context.Background(), nil, nil))
				}
				if err != nil {
					t.Error(err)
					return
				}
			}
		})
		if err := s.Close(); err != nil {
			t.Fatal(err)
		}
	})
}

// replaceAll replaces the one key under a prefix with that of the next round.
func (s store) replaceAll(prefix []byte, round int) error {
	txn, err := s.db.Begin()
	if err != nil {
		return err
	}
	defer txn.Close()
	lower, upper := lsm.PrefixBounds(prefix)
	it, err := txn.NewIter(s.family, lower, upper)
	if err != nil {
		return err
	}
	found := 0
	for ; it.Next(); runtime.Gosched() {
		txn.Delete(s.family, it.Key())
		found++
	}
	if err := it.Close(); err != nil {
		return err
	}
	if found != min(round, 1) {
		return fmt.Errorf("%d keys under %q in round %d", found, prefix, round)
	}
	txn.Set(s.family, fmt.Append(slices.Clone(prefix), round), nil)
	return txn.Commit()
}

func TestModelRefusesWriteSkew(t *testing.T) {
	history := []porcupine.Operation{
		{Input: call{writes: []write{{set, 1, "x"}}, from: 0, to: 1}, Output: cells{}, Call: 1, Return: 3},
		{Input: call{writes: []write{{set, 0, "y"}}, from: 1, to: 2}, Output: cells{}, Call: 2, Return: 4},
	}
	if result := porcupine.CheckOperationsTimeout(model, history, time.Minute); result != porcupine.Illegal {
		t.Errorf("write skew is %s", result)
	}
}
