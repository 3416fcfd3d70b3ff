package lsm_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark/tidemark/lsm"
)

// txnKeys are the keys that the model writes and the bounds that it uses. So a key stands for the gap
// after it too, and sets of keys say exactly which spans overlap.
var txnKeys = []string{"", "a", "a\x00", "b", "b\x00", "c", "c\x00", "d", "d\x00"}

// cell is a key of one of two families.
type cell struct {
	family int
	key    string
}

// modelWrite changes some cells in one way.
type modelWrite struct {
	cells []cell
	kind  string
	value string
}

func (w modelWrite) applyTo(values map[cell]string) {
	for _, c := range w.cells {
		switch w.kind {
		case "Set":
			values[c] = w.value
		case "Merge":
			values[c] += w.value
		default:
			delete(values, c)
		}
	}
}

type modelTxn struct {
	*lsm.Txn
	values map[cell]string
	writes []modelWrite
	// hidden is the cells that its own writes have replaced, and changed those that others have written.
	read, hidden, changed map[cell]bool
	iters                 []*modelIter
}

type modelIter struct {
	*lsm.Iter
	cursor
	family       int
	lower, upper []byte
}

// writer is a batch or a transaction.
type writer interface {
	Set(f *lsm.Family, key, value []byte)
	Merge(f *lsm.Family, key, operand []byte)
	Delete(f *lsm.Family, key []byte)
	DeleteRange(f *lsm.Family, lower, upper []byte)
}

type txnMachine struct {
	s        *store
	families [2]family
	values   map[cell]string
	txns     []*modelTxn
	outcomes map[string]int
}

func drawCell(t *rapid.T) cell {
	return cell{rapid.IntRange(0, 1).Draw(t, "family"), txnKeys[2*rapid.IntRange(0, 3).Draw(t, "key")+1]}
}

func drawBounds(t *rapid.T) (lower, upper []byte) {
	lower = bound(rapid.SampledFrom(txnKeys).Draw(t, "lower"))
	upper = bound(rapid.SampledFrom(txnKeys).Draw(t, "upper"))
	return lower, upper
}

func cellsIn(family int, lower, upper []byte) (cells []cell) {
	for _, key := range txnKeys {
		if inRange(key, lower, upper) {
			cells = append(cells, cell{family, key})
		}
	}
	return cells
}

func (m *txnMachine) drawWrite(t *rapid.T, to writer) modelWrite {
	c := drawCell(t)
	f := m.families[c.family].Family
	kind := rapid.SampledFrom([]string{"Set", "Merge", "Set", "Delete", "DeleteRange"}).Draw(t, "kind")
	w := modelWrite{[]cell{c}, kind, string(rune('A' + rapid.IntRange(0, 25).Draw(t, "value")))}
	switch kind {
	case "Set":
		to.Set(f, []byte(c.key), []byte(w.value))
	case "Merge":
		to.Merge(f, []byte(c.key), []byte(w.value))
	case "Delete":
		to.Delete(f, []byte(c.key))
	default:
		lower, upper := drawBounds(t)
		to.DeleteRange(f, lower, upper)
		w.cells = cellsIn(c.family, lower, upper)
	}
	return w
}

func (m *txnMachine) committed(w modelWrite) {
	w.applyTo(m.values)
	for _, txn := range m.txns {
		for _, c := range w.cells {
			txn.changed[c] = true
		}
	}
}

func (m *txnMachine) apply(t *rapid.T) {
	m.s.apply(func(b *lsm.Batch) { m.committed(m.drawWrite(t, b)) })
}

// drawTxn returns one of three transactions, and begins it if need be.
func (m *txnMachine) drawTxn(t *rapid.T) *modelTxn {
	if i := rapid.IntRange(0, 2).Draw(t, "txn"); i < len(m.txns) {
		return m.txns[i]
	}
	txn := &modelTxn{Txn: m.s.begin(), values: maps.Clone(m.values)}
	txn.read, txn.hidden, txn.changed = map[cell]bool{}, map[cell]bool{}, map[cell]bool{}
	m.txns = append(m.txns, txn)
	return txn
}

func (m *txnMachine) write(t *rapid.T) {
	txn := m.drawTxn(t)
	for range rapid.SampledFrom([]int{1, 1, 2, 10}).Draw(t, "writes") {
		w := m.drawWrite(t, txn)
		w.applyTo(txn.values)
		txn.writes = append(txn.writes, w)
		for _, c := range w.cells {
			txn.hidden[c] = txn.hidden[c] || w.kind != "Merge"
		}
	}
}

func (m *txnMachine) get(t *rapid.T) {
	txn, c := m.drawTxn(t), drawCell(t)
	value, found := lookUp(t, within{txn.Txn, m.families[c.family].Family}, c.key)
	if want, exists := txn.values[c]; value != want || found != exists {
		t.Fatalf("Get(%v) = %q, %v, want %q, %v", c, value, found, want, exists)
	}
	txn.read[c] = txn.read[c] || !txn.hidden[c]
}

func (m *txnMachine) iterate(t *rapid.T) {
	txn := m.drawTxn(t)
	if len(txn.iters) == 0 || rapid.Bool().Draw(t, "new") {
		it := &modelIter{family: drawCell(t).family}
		it.lower, it.upper = drawBounds(t)
		for _, c := range cellsIn(it.family, it.lower, it.upper) {
			if value, exists := txn.values[c]; exists {
				it.pairs = append(it.pairs, pair{c.key, value})
			}
		}
		var err error
		it.Iter, err = txn.NewIter(m.families[it.family].Family, it.lower, it.upper)
		must(t, err)
		txn.iters = append(txn.iters, it)
	}
	last := len(txn.iters) - 1
	for range rapid.IntRange(0, 3).Draw(t, "moves") {
		txn.move(t, txn.iters[last], rapid.SampledFrom(moves).Draw(t, "move"), rapid.SampledFrom(txnKeys).Draw(t, "to"))
	}
	if rapid.Bool().Draw(t, "close") {
		must(t, txn.iters[last].Close())
		txn.iters = txn.iters[:last]
	}
}

// move checks a move, and marks as read what lies between its start and its end.
func (txn *modelTxn) move(t *rapid.T, it *modelIter, name, key string) {
	forward := name == "First" || name == "SeekGE" || name == "Next"
	var from []byte
	switch {
	case name == "SeekGE" || name == "SeekLT":
		from = append([]byte{}, key...)
	case name == "First" || name == "Last" || !it.moved:
	case it.at >= 0 && it.at < len(it.pairs):
		from = []byte(it.pairs[it.at].key)
	case forward == (it.at >= 0): // It has run off that end already.
		from = []byte{}
		if forward {
			from = []byte("z")
		}
	}
	want, exists := it.move(name, key)
	if found := move(it.Iter, name, []byte(key)); found != exists || current(it.Iter) != want {
		t.Fatalf("%s(%q) = %v, %v, want %v", name, key, current(it.Iter), it.Err(), want)
	}
	for _, c := range cellsIn(it.family, it.lower, it.upper) {
		passed := inRange(c.key, from, nil) && (!exists || c.key <= want.key)
		if !forward {
			passed = inRange(c.key, nil, from) && (!exists || c.key >= want.key)
		}
		txn.read[c] = txn.read[c] || passed
	}
}

func (m *txnMachine) commit(t *rapid.T) {
	txn := m.drawTxn(t)
	var want error
	for c := range txn.changed {
		if txn.read[c] {
			want = lsm.ErrTxnConflict
		}
	}
	if err := txn.Commit(); !errors.Is(err, want) {
		t.Fatalf("Commit = %v, want %v: read %v, and others wrote %v", err, want, txn.read, txn.changed)
	}
	m.forget(t, txn)
	if want != nil {
		m.outcomes["a conflict"]++
		return
	}
	if len(txn.changed) > 0 && len(txn.read) > 0 && len(txn.writes) > 0 {
		m.outcomes["a commit beside unrelated writes"]++
	}
	for _, w := range txn.writes {
		m.committed(w)
	}
}

func (m *txnMachine) forget(t *rapid.T, txn *modelTxn) {
	must(t, txn.Close())
	for _, it := range txn.iters {
		must(t, it.Close())
	}
	m.txns = slices.DeleteFunc(m.txns, func(other *modelTxn) bool { return other == txn })
}

func (m *txnMachine) check(t *rapid.T) {
	got := map[cell]string{}
	for i, f := range m.families {
		for _, p := range scan(t, f) {
			got[cell{i, p.key}] = p.value
		}
	}
	if !maps.Equal(got, m.values) {
		t.Fatalf("the database holds %v, want %v", got, m.values)
	}
}

// A transaction reads its moment under its own writes, and conflicts exactly if what it read was written.
func TestTxnsMatchModel(t *testing.T) {
	outcomes := map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		s := open(t, lsm.Options{MemtableBytes: 4 << 10, Family: always(lsm.FamilyOptions{Merger: concat})})
		m := &txnMachine{s: s, families: [2]family{s.family("f"), s.family("g")}, values: map[cell]string{}, outcomes: outcomes}
		actions := map[string]func(*rapid.T){
			"apply": m.apply, "write": m.write, "get": m.get, "iterate": m.iterate, "iterate on": m.iterate, "commit": m.commit,
			"rarely": func(t *rapid.T) {
				switch rapid.IntRange(0, 2).Draw(t, "what") {
				case 0:
					s.flush()
				case 1:
					must(t, m.families[drawCell(t).family].Compact(context.Background(), nil, nil))
				default:
					m.forget(t, m.drawTxn(t))
				}
			},
			"": m.check,
		}
		for range 4 {
			t.Repeat(actions)
		}
		for len(m.txns) > 0 {
			m.forget(t, m.txns[0])
		}
	})
	if len(outcomes) != 2 && !t.Failed() {
		t.Errorf("the runs reached only %v", outcomes)
	}
}
