package cq

import (
	"cmp"
	"maps"
	"slices"
)

// A model is the store's rules over plain slices.
type model struct {
	queues     map[Queue]modelQueue
	deletedAt  map[Queue]deletion // ID wholeTopic stands for the topic
	mark       int64
	dispatched int64
	log        []Record // all that was ever offered and not truncated, for replays
}

const wholeTopic = -7

type modelQueue struct {
	entries       []Entry // the live ones
	next, lastPhy int64
}

func (q modelQueue) first() int64 { return q.next - int64(len(q.entries)) }

func newModel() model {
	return model{queues: map[Queue]modelQueue{}, deletedAt: map[Queue]deletion{}}
}

// clone clips the slices, so that appends to the two never meet.
func (m model) clone() model {
	m.queues, m.deletedAt, m.log = maps.Clone(m.queues), maps.Clone(m.deletedAt), slices.Clip(m.log)
	for name, q := range m.queues {
		q.entries = slices.Clip(q.entries)
		m.queues[name] = q
	}
	return m
}

// append reports false if the batch is out of order. It then leaves m in pieces.
func (m *model) append(records []Record) bool {
	for _, r := range records {
		e := r.Entry
		q, known := m.queues[r.Queue]
		deletedAt := max(m.deletedAt[r.Queue].ignoreBefore, m.deletedAt[Queue{r.Queue.Topic, wholeTopic}].ignoreBefore)
		if known && e.PhyOffset <= q.lastPhy || e.PhyOffset < deletedAt {
			continue
		}
		if len(q.entries) > 0 && e.Offset != q.next {
			if !m.deleteAgain(r) {
				return false
			}
			q = modelQueue{}
		}
		if e.PhyOffset >= m.mark {
			q.entries = append(q.entries, e)
		}
		q.next, q.lastPhy = e.Offset+1, e.PhyOffset
		m.queues[r.Queue] = q
		m.dispatched = max(m.dispatched, e.PhyOffset+int64(e.Size))
		m.log = append(m.log, r)
	}
	return true
}

// deleteAgain reports whether r shows that its queue was made again, and then deletes what came before.
func (m *model) deleteAgain(r Record) bool {
	topic, last := Queue{r.Queue.Topic, wholeTopic}, m.queues[r.Queue].lastPhy
	crosses := func(target Queue) bool {
		return last < m.deletedAt[target].madeAt && m.deletedAt[target].madeAt <= r.Entry.PhyOffset
	}
	startsOver := func(target Queue) bool {
		_, deleted := m.deletedAt[target]
		return deleted && r.Entry.Offset == 0
	}
	target, before := topic, last+1
	switch {
	case crosses(topic):
		before = m.deletedAt[topic].madeAt
	case crosses(r.Queue) || startsOver(r.Queue):
		target = r.Queue
	case !startsOver(topic):
		return false
	}
	for name, q := range m.queues {
		if (name == target || target == Queue{name.Topic, wholeTopic}) && len(q.entries) > 0 && q.entries[0].PhyOffset < before {
			delete(m.queues, name)
			m.deletedAt[target] = m.deletedAt[target].covering(q.lastPhy)
		}
	}
	return true
}

func countBelow(entries []Entry, phyOffset int64) int {
	for i, e := range entries {
		if e.PhyOffset >= phyOffset {
			return i
		}
	}
	return len(entries)
}

func (m *model) expire(mark int64) {
	m.mark = max(m.mark, mark)
	m.dispatched = max(m.dispatched, m.mark)
	for name, q := range m.queues {
		q.entries = q.entries[countBelow(q.entries, m.mark):]
		m.queues[name] = q
	}
}

func (m *model) truncate(phyOffset int64) {
	if phyOffset >= m.dispatched {
		return
	}
	m.dispatched = phyOffset
	for name, q := range m.queues {
		if kept := countBelow(q.entries, phyOffset); kept < len(q.entries) {
			q.entries, q.next, q.lastPhy = q.entries[:kept:kept], q.entries[kept].Offset, m.mark-1
			if kept > 0 {
				q.lastPhy = q.entries[kept-1].PhyOffset
			}
			m.queues[name] = q
		}
	}
	for name, at := range m.deletedAt {
		m.deletedAt[name] = deletion{min(at.ignoreBefore, phyOffset), at.madeAt}
	}
	m.log = slices.DeleteFunc(slices.Clone(m.log), func(r Record) bool { return r.Entry.PhyOffset >= phyOffset })
}

func (m *model) delete(target Queue) {
	for name := range m.queues {
		if name == target || target == (Queue{name.Topic, wholeTopic}) {
			delete(m.queues, name)
		}
	}
	m.deletedAt[target] = deletion{m.dispatched, m.dispatched}
}

func (m *model) restart(name Queue, offset int64) {
	if _, exists := m.queues[name]; exists {
		m.delete(name)
	}
	m.queues[name] = modelQueue{next: offset, lastPhy: -1}
}

func (m *model) names() []Queue {
	return slices.SortedFunc(maps.Keys(m.queues), func(a, b Queue) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.ID, b.ID))
	})
}
