package conformance

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/tidemark/tidemark/lsm"
)

const (
	keysPerFamily = 3
	cellCount     = 2 * keysPerFamily
	clients       = 4
	callsEach     = 80
)

// cells is the value of each key of two families, or "" for none.
type cells [cellCount]string

type writeKind int

const (
	set writeKind = iota
	merge
	remove
	removeRest // A range delete from the cell to its family's end.
)

type write struct {
	kind  writeKind
	cell  int
	value string
}

// call reads the cells in [from, to), and then writes. Only a transaction does both.
type call struct {
	writes   []write
	from, to int
}

var model = porcupine.Model{
	Init: func() any { return cells{} },
	Step: func(state, input, output any) (bool, any) {
		now, c, seen := state.(cells), input.(call), output.(cells)
		if !slices.Equal(seen[c.from:c.to], now[c.from:c.to]) {
			return false, now
		}
		for _, w := range c.writes {
			switch w.kind {
			case set:
				now[w.cell] = w.value
			case merge:
				now[w.cell] += w.value
			case remove:
				now[w.cell] = ""
			case removeRest:
				clear(now[w.cell : (w.cell/keysPerFamily+1)*keysPerFamily])
			}
		}
		return true, now
	},
}

func randomCall(random *rand.Rand, unique string) (c call) {
	cell := random.IntN(cellCount)
	switch random.IntN(6) {
	case 0:
		return call{from: cell, to: cell + 1}
	case 1:
		first := cell - cell%keysPerFamily
		return call{from: first, to: first + keysPerFamily}
	case 2:
		return call{to: cellCount}
	}
	for range 1 + random.IntN(3) {
		kind := []writeKind{set, set, merge, merge, remove, removeRest}[random.IntN(6)]
		c.writes = append(c.writes, write{kind, random.IntN(cellCount), unique})
	}
	return c
}

// subject makes calls on a database.
type subject struct {
	db       *lsm.DB
	families [2]*lsm.Family
}

func (s subject) locate(cell int) (*lsm.Family, []byte) {
	return s.families[cell/keysPerFamily], []byte{byte(cell)}
}

func (s subject) perform(c call) (seen cells, err error) {
	switch c.to - c.from {
	case 0:
		return seen, s.apply(c.writes)
	case 1:
		seen[c.from], err = s.get(c.from, (*lsm.Family).Get)
		return seen, err
	case keysPerFamily:
		return collect(s.families[c.from/keysPerFamily].NewIter(nil, nil))
	}
	return s.readSnapshot()
}

func (s subject) apply(writes []write) error {
	var b lsm.Batch
	s.write(&b, writes)
	return s.db.Apply(&b)
}

// writer is a batch or a transaction.
type writer interface {
	Set(f *lsm.Family, key, value []byte)
	Merge(f *lsm.Family, key, operand []byte)
	Delete(f *lsm.Family, key []byte)
	DeleteRange(f *lsm.Family, lower, upper []byte)
}

func (s subject) write(b writer, writes []write) {
	for _, w := range writes {
		switch f, key := s.locate(w.cell); w.kind {
		case set:
			b.Set(f, key, []byte(w.value))
		case merge:
			b.Merge(f, key, []byte(w.value))
		case remove:
			b.Delete(f, key)
		case removeRest:
			b.DeleteRange(f, key, nil)
		}
	}
}

func (s subject) get(cell int, from func(*lsm.Family, []byte) ([]byte, error)) (string, error) {
	value, err := from(s.locate(cell))
	if errors.Is(err, lsm.ErrNotFound) {
		err = nil
	}
	return string(value), err
}

// collect reads all of a new iterator, unless making it failed.
func collect(it *lsm.Iter, err error) (cells, error) {
	var seen cells
	if err != nil {
		return seen, err
	}
	for ; it.Next(); runtime.Gosched() {
		seen[it.Key()[0]] = string(it.Value())
	}
	return seen, it.Close()
}

func (s subject) readSnapshot() (seen cells, err error) {
	snapshot, err := s.db.Snapshot()
	if err != nil {
		return seen, err
	}
	for cell := 0; cell < cellCount && err == nil; cell++ {
		seen[cell], err = s.get(cell, snapshot.Get)
		runtime.Gosched()
	}
	return seen, errors.Join(err, snapshot.Close())
}

// performer makes a call, or one like it. It returns the call that it made, and what that saw.
type performer func(s subject, random *rand.Rand, c call) (call, cells, error)

func inParallel(run func(client int)) {
	var done sync.WaitGroup
	for client := range clients {
		done.Go(func() { run(client) })
	}
	done.Wait()
}

// record returns what some clients saw. Its clock is a counter, which is exact where a real one ties.
func (s subject) record(t *testing.T, seed uint64, perform performer) []porcupine.Operation {
	history := make([]porcupine.Operation, clients*callsEach)
	var clock atomic.Int64
	inParallel(func(client int) {
		random := rand.New(rand.NewPCG(seed, uint64(client)))
		for i := client * callsEach; i < (client+1)*callsEach; i++ {
			began := clock.Add(1)
			c, seen, err := perform(s, random, randomCall(random, fmt.Sprint(i, ";")))
			history[i] = porcupine.Operation{ClientId: client, Input: c, Call: began, Output: seen, Return: clock.Add(1)}
			if random.IntN(50) == 0 {
				err = errors.Join(err, s.families[i%2].Compact(context.Background(), nil, nil))
			}
			if err != nil {
				t.Error(err)
			}
		}
	})
	return history
}

func checkHistories(t *testing.T, e *engine, histories uint64, perform performer) {
	if os.Getenv("TIDEMARK_LONG") != "" {
		histories *= 50
	}
	for seed := range histories {
		s := e.open(1 << (10 + seed%4))
		second, err := s.db.Family("second")
		if err != nil {
			t.Fatal(err)
		}
		history := subject{s.db, [2]*lsm.Family{s.family, second}}.record(t, seed, perform)
		if err := s.Close(); err != nil {
			t.Fatal(err)
		}
		if result := porcupine.CheckOperationsTimeout(model, history, time.Minute); result != porcupine.Ok {
			t.Fatalf("seed %d: %s: %+v", seed, result, history)
		}
	}
}

func TestLinearizable(t *testing.T) {
	underEachPolicy(t, func(t *testing.T, e *engine) {
		checkHistories(t, e, 100, func(s subject, _ *rand.Rand, c call) (call, cells, error) {
			seen, err := s.perform(c)
			return c, seen, err
		})
	})
}

func TestModelRefusesStaleAndTornReads(t *testing.T) {
	batch := porcupine.Operation{Input: call{writes: []write{{set, 0, "x"}, {set, 5, "x"}}}, Output: cells{}, Call: 1, Return: 4}
	for name, read := range map[string]porcupine.Operation{
		"stale": {Input: call{to: 1}, Output: cells{}, Call: 5, Return: 6},
		"torn":  {Input: call{to: cellCount}, Output: cells{"x"}, Call: 2, Return: 3},
	} {
		if porcupine.CheckOperations(model, []porcupine.Operation{batch, read}) {
			t.Errorf("a %s read passes", name)
		}
	}
}
