package lsm_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"pgregory.net/rapid"

	"github.com/tidemark/tidemark/lsm"
)

// commonKeys are few, so that writes collide. They include the empty key, each other's successors,
// and keys on both sides of the 16 bytes that a memtable compares at once.
var commonKeys = func() (keys []string) {
	for _, prefix := range []string{"", "m23456789012345"} {
		keys = append(keys, prefix)
		for _, first := range []string{"\x00", "a", "b", "\xff"} {
			keys = append(keys, prefix+first, prefix+first+"\x00", prefix+first+"a", prefix+first+"\xff")
		}
	}
	slices.Sort(keys)
	return keys
}()

func ascendingKey(n uint32) string { return fmt.Sprintf("n%04d", n) }

// chooser picks a number below n. Single actions draw from rapid, and long ones from a drawn seed.
type chooser func(n int) int

func drawing(t *rapid.T) chooser {
	return func(n int) int { return rapid.IntRange(0, n-1).Draw(t, "choice") }
}

func seeded(t *rapid.T) chooser { return rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)).IntN }

func (m *machine) key(choose chooser) string {
	if choose(4) == 3 {
		return ascendingKey(uint32(choose(int(m.ascendingKeys) + 1)))
	}
	return commonKeys[choose(len(commonKeys))]
}

// bounds are mostly in order, but may be unbounded, empty or reversed.
func (m *machine) bounds(choose chooser) (lower, upper []byte) {
	a, b := m.key(choose), m.key(choose)
	switch choose(8) {
	case 5:
		return nil, []byte(b)
	case 6:
		return []byte(a), nil
	case 7:
		return []byte(a), []byte(b)
	}
	return []byte(min(a, b)), []byte(max(a, b))
}

// value returns no item or one. Stamps mostly rise with time, but a new value may die before an old one.
func (m *machine) value(choose chooser, name string) (items []item, value []byte) {
	padding := []int{0, 0, 0, 0, 10, 10, 10, 40, 40, 40, 40, 300, 300, 1500, -1, 0}[choose(16)]
	if padding < 0 {
		return nil, nil
	}
	if padding == 1500 && choose(4) == 3 {
		padding = 17_000 // Past what a block's offsets can hold.
	}
	m.items++
	doomed := m.traits[name].Filter != "none" && choose(4) == 3
	stamp := m.items + uint32(choose(20))
	if choose(8) == 7 {
		stamp /= 4
	}
	i := newItem(m.items, stamp, doomed, padding)
	return []item{i}, []byte(i)
}

// draft is a batch, and the state that it leads to.
type draft struct {
	lsm.Batch
	next   state
	copied map[string]bool
}

func (m *machine) newDraft() *draft {
	return &draft{next: maps.Clone(m.now()), copied: map[string]bool{}}
}

func (d *draft) entries(name string) map[string][]item {
	if !d.copied[name] {
		d.next[name], d.copied[name] = d.next[name].clone(), true
	}
	return d.next[name].entries
}

func (m *machine) commit(t *rapid.T, d *draft, err error) {
	must(t, err)
	if m.states = append(m.states, d.next); m.s.opts.SyncWrites {
		m.noteDurable()
	}
}

// addWrite deletes a range once in rangeOdds.
func (m *machine) addWrite(choose chooser, d *draft, rangeOdds int) {
	name := familyNames[choose(len(familyNames))]
	f, entries := m.families[name], d.entries(name)
	if choose(rangeOdds) == rangeOdds-1 {
		lower, upper := m.bounds(choose)
		d.DeleteRange(f, lower, upper)
		maps.DeleteFunc(entries, func(key string, _ []item) bool { return inRange(key, lower, upper) })
		return
	}
	key := m.key(choose)
	switch items, value := m.value(choose, name); choose(5) {
	case 0, 1:
		d.Set(f, []byte(key), value)
		entries[key] = items
	case 2, 3:
		d.Merge(f, []byte(key), value)
		entries[key] = slices.Concat(entries[key], items)
	default:
		d.Delete(f, []byte(key))
		delete(entries, key)
	}
}

func (m *machine) batch(t *rapid.T) {
	d := m.newDraft()
	for range rapid.IntRange(0, 8).Draw(t, "writes") {
		m.addWrite(drawing(t), d, 4)
	}
	m.commit(t, d, m.s.Apply(&d.Batch))
}

func (m *machine) singleWrite(t *rapid.T) {
	d, name, key := m.newDraft(), oneOf(t, "family", familyNames...), m.key(drawing(t))
	if rapid.Bool().Draw(t, "delete") {
		delete(d.entries(name), key)
		m.commit(t, d, m.families[name].Delete([]byte(key)))
		return
	}
	items, value := m.value(drawing(t), name)
	d.entries(name)[key] = items
	m.commit(t, d, m.families[name].Set([]byte(key), value))
}

func (m *machine) scatteredWrites(t *rapid.T) {
	choose, flushOdds := seeded(t), oneOf(t, "flush odds", 1000, 3)
	for range oneOf(t, "batches", 4, 12, 24) {
		d := m.newDraft()
		for range 1 + choose(10) {
			m.addWrite(choose, d, 30)
		}
		if m.commit(t, d, m.s.Apply(&d.Batch)); choose(flushOdds) == 0 {
			m.flush(t)
		}
	}
}

// ascendingWrites makes the sstables that are linked, moved and dropped unread.
func (m *machine) ascendingWrites(t *rapid.T) {
	choose, name, flushes := seeded(t), oneOf(t, "family", familyNames...), rapid.Bool().Draw(t, "flushes")
	for range oneOf(t, "batches", 2, 5, 9) {
		d := m.newDraft()
		for range 1 + choose(6) {
			m.ascendingKeys++
			key := ascendingKey(m.ascendingKeys)
			items, value := m.value(choose, name)
			d.Set(m.families[name], []byte(key), value)
			d.entries(name)[key] = items
		}
		if m.commit(t, d, m.s.Apply(&d.Batch)); flushes {
			m.flush(t)
		}
	}
}

// deleteInTurn empties a stretch of keys one by one, as a work queue does. That makes shortcuts and purges.
func (m *machine) deleteInTurn(t *rapid.T) {
	choose, name, first := seeded(t), oneOf(t, "family", familyNames...), m.ascendingKeys+1
	m.ascendingKeys += 36
	d := m.newDraft()
	for n := first; n <= m.ascendingKeys; n++ {
		items, value := m.value(choose, name)
		d.Set(m.families[name], []byte(ascendingKey(n)), value)
		d.entries(name)[ascendingKey(n)] = items
	}
	m.commit(t, d, m.s.Apply(&d.Batch))
	if choose(2) == 0 {
		m.flush(t)
	}
	d = m.newDraft()
	for n := first + 1; n < m.ascendingKeys; n++ {
		d.Delete(m.families[name], []byte(ascendingKey(n)))
		delete(d.entries(name), ascendingKey(n))
	}
	m.commit(t, d, m.s.Apply(&d.Batch))
}

func (m *machine) sync(t *rapid.T) {
	must(t, m.s.Sync())
	m.noteDurable()
}

func (m *machine) flush(t *rapid.T) {
	must(t, m.s.Flush())
	if m.noteDurable(); m.inStep {
		m.s.settle()
	}
}

func (m *machine) compact(t *rapid.T) {
	name := oneOf(t, "family", familyNames...)
	var lower, upper []byte
	if !oneOf(t, "everything", false, false, true) {
		lower, upper = m.bounds(drawing(t))
	}
	must(t, m.families[name].Compact(context.Background(), lower, upper))
	m.noteDurable()
	if m.hadEras && m.traits[name].Filter == "values" {
		return // Operands in a newer era than their value are not for this filter.
	}
	for _, p := range scan(t, m.families[name]) {
		if inRange(p.key, lower, upper) && slices.ContainsFunc(itemsOf(p.value), item.doomed) {
			t.Fatalf("key %q escaped the filter: %v", p.key, itemsOf(p.value))
		}
	}
}

func (m *machine) raiseMark(t *rapid.T) {
	name := oneOf(t, "family", familyNames...)
	if !m.traits[name].Stamped {
		t.Skip("the family has no stamps")
	}
	mark := uint64(m.items) * oneOf[uint64](t, "eighths", 4, 6, 2, 7, 9) / 8
	must(t, m.families[name].RaiseTideMark(mark))
	if model := m.now()[name]; mark > model.mark {
		m.change(name, familyModel{model.entries, mark})
	}
}

// dropFamily makes the family again at once, so nothing of the old one may show in the new.
func (m *machine) dropFamily(t *rapid.T) {
	name := oneOf(t, "family", familyNames...)
	must(t, m.s.DropFamily(name))
	wantError(t, m.families[name].Set(nil, nil), lsm.ErrClosed)
	wantError(t, errorOf(m.families[name].Get(nil)), lsm.ErrClosed)
	m.families[name] = m.s.family(name).Family
	m.change(name, familyModel{entries: map[string][]item{}})
}

func (m *machine) reopen(t *rapid.T) {
	m.releaseReaders(t)
	m.s.close()
	m.noteDurable()
	m.openCopy(t, storeDir, m.now(), true)
	m.s.opts = m.drawOptions(t)
	m.s.open()
	m.findFamilies()
}

// crash checks that all families went back to one and the same batch, and no further than the last sync.
func (m *machine) crash(t *rapid.T) {
	seed := rapid.Uint64Range(0, 1000).Draw(t, "crash seed")
	m.releaseReaders(t)
	for range oneOf(t, "last batches", 2, 0, 5) {
		m.batch(t)
	}
	m.s.cutPower(seed)
	m.s.opts = m.drawOptions(t)
	m.s.open()
	m.findFamilies()
	if seed%8 == killProcess {
		m.noteDurable()
	}
	scans := map[string][]pair{}
	for name, f := range m.families {
		scans[name] = scan(t, f)
	}
	var refusals []error
	for _, candidate := range slices.Backward(m.states) {
		err := candidate.allowsScans(scans)
		if err == nil {
			m.reach("lost writes", len(refusals) > 0)
			m.states = []state{candidate}
			return
		}
		refusals = append(refusals, err)
	}
	t.Fatalf("the recovered state is none of those since the last sync: %q", refusals)
}

func (s state) allowsScans(scans map[string][]pair) error {
	for _, name := range familyNames {
		if err := s[name].allowsScan(scans[name], nil, nil); err != nil {
			return fmt.Errorf("family %s: %w", name, err)
		}
	}
	return nil
}
