package crash

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/lsm"
)

// The families. Keys in the timed one are big-endian stamps; the scratch one comes and goes.
const leveled, tiered, timed, scratch = "leveled", "tiered", "timed", "scratch"

// concatenate shows an operand that is applied twice, or out of order.
type concatenate struct{}

func (concatenate) Name() string { return "concatenate" }

func (concatenate) Merge(dst, _ []byte, oldestFirst [][]byte, _ bool) ([]byte, error) {
	return append(dst, bytes.Join(oldestFirst, nil)...), nil
}

func familyOptions(name string) lsm.FamilyOptions {
	options := lsm.FamilyOptions{Merger: concatenate{}, Policy: compaction.Leveled{L0Runs: 2}}
	switch name {
	case tiered:
		options.Policy = smallTiers
	case timed:
		options.Policy = compaction.Leveled{L0Runs: 2, Eras: true}
		options.Stamp = func(key, _ []byte) (oldest, newest uint64) {
			return binary.BigEndian.Uint64(key), binary.BigEndian.Uint64(key)
		}
	}
	return options
}

var smallTiers = compaction.Tiered{GoalBytes: 4 << 10, ScoreThreshold: 3}

type engine struct{ *lsm.DB }

func openEngine(dir string, options lsm.Options) (store, error) {
	options.Family = familyOptions
	db, err := lsm.Open(dir, &options)
	return engine{db}, err
}

func (e engine) facts() (facts, error) {
	found := facts{}
	for _, name := range e.Families() {
		family, err := e.Family(name)
		if err != nil {
			return nil, err
		}
		found[name] = fmt.Sprint("tide mark ", family.TideMark())
		if err := scanFamily(family, found); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// scanFamily also gets each key, because point reads have indexes and filters of their own.
func scanFamily(family *lsm.Family, found facts) error {
	iter, err := family.NewIter(nil, nil)
	if err != nil {
		return err
	}
	for ok := iter.First(); ok && err == nil; ok = iter.Next() {
		found[family.Name()+"/"+string(iter.Key())] = string(iter.Value())
		var value []byte
		if value, err = family.Get(iter.Key()); err == nil && !bytes.Equal(value, iter.Value()) {
			err = fmt.Errorf("%q: Get gives %q, and a scan %q", iter.Key(), value, iter.Value())
		}
	}
	return errors.Join(err, iter.Err(), iter.Close())
}

// engineModel keeps its facts directly: "family" gives the tide mark, and "family/key" a value.
type engineModel struct {
	*script
	state       facts
	mark, clock uint64
}

func newEngineModel(s *script) model { return &engineModel{script: s, state: facts{}} }

func (m *engineModel) facts() facts { return maps.Clone(m.state) }

func (m *engineModel) begin() {
	for _, name := range []string{leveled, tiered, timed} {
		m.create(name)
	}
}

func onFamily(what, name string, do func(*lsm.Family) error) step {
	return on(what+" "+name, func(e engine) error {
		family, err := e.Family(name)
		if err != nil {
			return err
		}
		return do(family)
	})
}

func (m *engineModel) create(name string) {
	m.state[name] = "tide mark 0"
	m.emit(onFamily("create", name, func(*lsm.Family) error { return nil }).thenDurable())
}

func (m *engineModel) forget(lower, upper string) {
	maps.DeleteFunc(m.state, func(key, _ string) bool { return lower <= key && key < upper })
}

func (m *engineModel) change() {
	switch roll := m.random.IntN(100); {
	case roll < 4 && m.state[scratch] == "":
		m.create(scratch)
	case roll < 4:
		m.forget(scratch, scratch+"0")
		m.emit(on("drop", func(e engine) error { return e.DropFamily(scratch) }).thenDurable())
	case roll < 8:
		m.emit(onFamily("compact", pick(m.script, []string{leveled, tiered, timed}), func(f *lsm.Family) error {
			return f.Compact(context.Background(), nil, nil)
		}))
	case roll < 13:
		m.expire()
	case roll < 19:
		m.deleteMost()
	case roll < 38:
		m.grow()
	default:
		m.add()
	}
}

// deleteMost leaves garbage, and has it purged and its files repacked without the usual delay.
func (m *engineModel) deleteMost() {
	name, from := pick(m.script, []string{leveled, tiered}), fmt.Appendf(nil, "%02d", m.random.IntN(15))
	m.forget(name+"/"+string(from), name+"0")
	m.apply([]edit{{name, func(b *lsm.Batch, f *lsm.Family) { b.DeleteRange(f, from, nil) }}})
	m.emit(onFamily("purge", name, func(f *lsm.Family) error { return f.Settle(context.Background()) }))
}

func (m *engineModel) add() {
	edits := make([]edit, 1+m.random.IntN(8))
	for i := range edits {
		edits[i] = m.randomEdit()
	}
	m.apply(edits)
}

// An edit is one operation of a batch.
type edit struct {
	family string
	addTo  func(*lsm.Batch, *lsm.Family)
}

func (m *engineModel) randomEdit() edit {
	name := pick(m.script, []string{leveled, leveled, tiered, scratch})
	if m.state[name] == "" {
		name = tiered
	}
	number := m.random.IntN(40)
	key, value := fmt.Appendf(nil, "%02d", number), m.text(200)
	fact := name + "/" + string(key)
	switch roll := m.random.IntN(200); {
	case roll < 8:
		end := fmt.Appendf(nil, "%02d", number+1+m.random.IntN(8))
		m.forget(fact, name+"/"+string(end))
		return edit{name, func(b *lsm.Batch, f *lsm.Family) { b.DeleteRange(f, key, end) }}
	case roll < 35:
		delete(m.state, fact)
		return edit{name, func(b *lsm.Batch, f *lsm.Family) { b.Delete(f, key) }}
	case roll < 90:
		operand := m.text(20)
		m.state[fact] += string(operand)
		return edit{name, func(b *lsm.Batch, f *lsm.Family) { b.Merge(f, key, operand) }}
	case roll < 92:
		value = m.text(12 << 10) // Spans sectors, pages and blocks.
	}
	m.state[fact] = string(value)
	return edit{name, func(b *lsm.Batch, f *lsm.Family) { b.Set(f, key, value) }}
}

func (m *engineModel) apply(edits []edit) {
	m.emitWrite(on("apply", func(e engine) error {
		var batch lsm.Batch
		for _, next := range edits {
			family, err := e.Family(next.family)
			if err != nil {
				return err
			}
			next.addTo(&batch, family)
		}
		return e.Apply(&batch)
	}))
}

func stampKey(stamp uint64) []byte { return binary.BigEndian.AppendUint64(nil, stamp) }

func (m *engineModel) grow() {
	edits := make([]edit, 4)
	for i := range edits {
		key, value := stampKey(m.clock), m.text(400)
		m.state[timed+"/"+string(key)] = string(value)
		edits[i] = edit{timed, func(b *lsm.Batch, f *lsm.Family) { b.Set(f, key, value) }}
		m.clock++
	}
	m.apply(edits)
}

func (m *engineModel) expire() {
	mark := m.clock - m.random.Uint64N((m.clock-m.mark)/2+1)
	if mark == m.mark {
		return
	}
	m.mark, m.state[timed] = mark, fmt.Sprint("tide mark ", mark)
	m.forget(timed+"/", timed+"/"+string(stampKey(mark)))
	m.emit(onFamily("expire", timed, func(f *lsm.Family) error { return f.RaiseTideMark(mark) }).thenDurable())
}
