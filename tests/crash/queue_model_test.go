package crash

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/tidemark/tidemark/cq"
	"github.com/tidemark/tidemark/lsm"
)

type queueStore struct{ *cq.Store }

func openQueues(dir string, options lsm.Options) (store, error) {
	opened, err := cq.Open(dir, &cq.Options{Engine: options})
	return queueStore{opened}, err
}

func (s queueStore) facts() (facts, error) {
	found := facts{"log": describeCommitLog(s.MinPhyOffset(), s.Dispatched())}
	if err := s.addOwnFacts(found); err != nil {
		return nil, err
	}
	topics, err := s.Topics()
	if err != nil {
		return nil, err
	}
	for _, topic := range topics {
		queues, err := s.Queues(topic)
		if err != nil {
			return nil, err
		}
		for _, queue := range queues {
			first, next, err := s.Bounds(queue)
			if err != nil {
				return nil, err
			}
			entries, err := s.Pull(nil, queue, first, -1)
			if err != nil {
				return nil, err
			}
			found[fmt.Sprint(queue)] = describeQueue(first, next, entries)
		}
	}
	return found, nil
}

// addOwnFacts reads the caller's own families, of which each holds one value.
func (s queueStore) addOwnFacts(found facts) error {
	for _, name := range s.Families() {
		family, err := s.Family(name)
		if err != nil {
			return err
		}
		value, err := family.Get(nil)
		if err == nil {
			found["own "+name] = string(value)
		} else if !errors.Is(err, lsm.ErrNotFound) {
			return err
		}
	}
	return nil
}

// withOwn gives write a batch that sets the one value of an own family.
func (s queueStore) withOwn(name, value string, write func(*lsm.Batch) error) error {
	family, err := s.Family(name)
	if err != nil {
		return err
	}
	var own lsm.Batch
	own.Set(family, nil, []byte(value))
	return write(&own)
}

func describeCommitLog(mark, dispatched int64) string {
	return fmt.Sprint("mark ", mark, ", dispatched ", dispatched)
}

func describeQueue(first, next int64, entries []cq.Entry) string {
	encoded := make([]byte, 0, 40*len(entries))
	for _, e := range entries {
		for _, field := range [...]int64{e.Offset, e.PhyOffset, int64(e.Size), e.TagsCode, e.StoreTime} {
			encoded = binary.LittleEndian.AppendUint64(encoded, uint64(field))
		}
	}
	return fmt.Sprintf("[%d, %d) with %d entries, sum %08x", first, next, len(entries), crc32.ChecksumIEEE(encoded))
}

// queueModel is a broker: a commit log with no gaps, and the live entries of each queue.
type queueModel struct {
	*script
	log              []cq.Record // From the mark on, with the records of deleted queues.
	queues           map[cq.Queue]*modelQueue
	own              facts
	mark, dispatched int64
}

type modelQueue struct {
	live []cq.Entry
	next int64
}

func newQueueModel(s *script) model {
	return &queueModel{script: s, queues: map[cq.Queue]*modelQueue{}, own: facts{}}
}

func (m *queueModel) facts() facts {
	state := facts{"log": describeCommitLog(m.mark, m.dispatched)}
	maps.Copy(state, m.own)
	for queue, q := range m.queues {
		state[fmt.Sprint(queue)] = describeQueue(q.next-int64(len(q.live)), q.next, q.live)
	}
	return state
}

func (*queueModel) begin() {}

// randomQueue favours one queue, so that it spans chunks while others expire wholly.
func (m *queueModel) randomQueue() cq.Queue {
	if m.random.IntN(3) > 0 {
		return cq.Queue{Topic: "hot"}
	}
	return cq.Queue{Topic: pick(m.script, []string{"a", "b", "b\x00"}), ID: m.random.Int32N(3)}
}

func (m *queueModel) change() {
	switch roll := m.random.IntN(100); {
	case roll < 6:
		m.expire()
	case roll < 11:
		m.truncate()
	case roll < 14:
		topic := m.randomQueue().Topic
		maps.DeleteFunc(m.queues, func(queue cq.Queue, _ *modelQueue) bool { return queue.Topic == topic })
		note := fmt.Sprint(topic, " in step ", len(m.steps))
		m.own["own meta"] = note
		m.emit(on("delete topic", func(s queueStore) error {
			return s.withOwn("meta", note, func(own *lsm.Batch) error { return s.DeleteTopicWith(topic, own) })
		}).thenDurable())
	case roll < 17:
		queue := m.randomQueue()
		delete(m.queues, queue)
		m.emit(on("delete queue", func(s queueStore) error { return s.DeleteQueue(queue) }).thenDurable())
	case roll < 21:
		m.emit(on("compact", func(s queueStore) error { return s.Compact(context.Background()) }))
	case roll < 30:
		m.replay()
	case roll < 45:
		m.grow()
	default:
		m.add()
	}
}

func (m *queueModel) add() { m.append(1 + m.random.IntN(8)) }

func (m *queueModel) grow() { m.append(60) }

func (m *queueModel) append(count int) {
	queues := make([]cq.Queue, count)
	for i := range queues {
		queues[i] = m.randomQueue()
	}
	m.appendTo(queues)
}

func (m *queueModel) appendTo(queues []cq.Queue) {
	records := make([]cq.Record, len(queues))
	for i, queue := range queues {
		if m.queues[queue] == nil {
			m.queues[queue] = &modelQueue{next: m.random.Int64N(2) * m.random.Int64N(1000)}
		}
		q := m.queues[queue]
		entry := cq.Entry{
			Offset: q.next, PhyOffset: m.dispatched, Size: 1 + m.random.Int32N(5000),
			TagsCode: int64(m.random.Uint64()), StoreTime: m.dispatched / 10,
		}
		q.live, q.next = append(q.live, entry), q.next+1
		records[i] = cq.Record{Queue: queue, Entry: entry}
		m.dispatched += int64(entry.Size)
	}
	m.log = append(m.log, records...)
	if m.random.IntN(3) > 0 {
		m.emitWrite(on("append", func(s queueStore) error { return s.Append(records) }))
		return
	}
	position := fmt.Sprint(m.dispatched)
	m.own["own entries"] = position
	m.emitWrite(on("append with own", func(s queueStore) error {
		return s.withOwn("entries", position, func(own *lsm.Batch) error { return s.AppendWith(records, own) })
	}))
}

// replay changes nothing, provided that the store has kept what no read shows: when queues were deleted.
func (m *queueModel) replay() {
	records := slices.Clone(m.log[m.random.IntN(len(m.log)+1):])
	m.emit(on("replay", func(s queueStore) error { return s.Append(records) }))
}

func (m *queueModel) expire() {
	if len(m.log) == 0 {
		return
	}
	m.log = m.log[len(m.log)-m.random.IntN(len(m.log)/2+1):]
	mark := m.dispatched
	if len(m.log) > 0 {
		mark = m.log[0].Entry.PhyOffset
	}
	m.mark = mark
	for _, q := range m.queues {
		q.live = slices.DeleteFunc(q.live, func(e cq.Entry) bool { return e.PhyOffset < mark })
	}
	m.emit(on("expire", func(s queueStore) error { return s.Expire(mark) }).thenDurable())
}

func (m *queueModel) truncate() {
	if len(m.log) == 0 {
		return
	}
	keep := len(m.log) - 1 - m.random.IntN(min(len(m.log), 150))
	cut := m.log[keep].Entry.PhyOffset
	m.log, m.dispatched = m.log[:keep], cut
	for _, q := range m.queues {
		before := len(q.live)
		q.live = slices.DeleteFunc(q.live, func(e cq.Entry) bool { return e.PhyOffset >= cut })
		q.next -= int64(before - len(q.live))
	}
	truncating := on("truncate", func(s queueStore) error { return s.Truncate(cut) }).thenDurable()
	truncating.gradual = true
	m.emit(truncating)
}
