package mq

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tidemark/tidemark/cq"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

// Few names, so that they meet every event. Some are prefixes of others, and "Aa" and "BB" share a tags code.
var (
	modelQueues = []Queue{{Topic: "a"}, {Topic: "a", ID: -1}, {Topic: "a\xff"}, {Topic: "b", ID: 1 << 30}}
	modelGroups = []string{"g", "g\xff", "h"}
	modelTags   = []string{"", "Aa", "BB"}
)

// A model is the store's rules over plain slices.
type model struct {
	batches   [][]Message // the live ones
	queues    map[Queue][]Message
	next      map[Queue]int64
	positions map[Position]int64 // by a Position whose Next is 0
}

func (m model) clone() model {
	m = model{slices.Clip(m.batches), maps.Clone(m.queues), maps.Clone(m.next), maps.Clone(m.positions)}
	for q, messages := range m.queues {
		m.queues[q] = slices.Clip(messages)
	}
	return m
}

func (m *model) first(q Queue) int64 { return m.next[q] - int64(len(m.queues[q])) }

// expire reports whether anything went.
func (m *model) expire(maxBytes int64) bool {
	sizeOf := func(batches [][]Message) (size int64) {
		for _, message := range slices.Concat(batches...) {
			size += int64(len(message.Queue.Topic) + len(message.Tag) + len(message.Key) + len(message.Body) + 32)
		}
		return size
	}
	before := len(m.batches)
	for ; len(m.batches) > 1 && sizeOf(m.batches) > maxBytes; m.batches = m.batches[1:] {
		for _, gone := range m.batches[0] {
			if live := m.queues[gone.Queue]; len(live) > 0 && string(live[0].Key) == string(gone.Key) {
				m.queues[gone.Queue] = live[1:]
			}
		}
	}
	return len(m.batches) < before
}

func (m *model) lag(group string) (lags []Lag) {
	for _, q := range slices.SortedFunc(slices.Values(modelQueues), compareQueues) {
		next, has := m.positions[Position{Group: group, Queue: q}]
		for p := range m.positions {
			has = has || p.Group == group && p.Queue.Topic == q.Topic && m.next[q] > 0
		}
		if has {
			lags = append(lags, Lag{Position{group, q, next}, min(m.next[q]-next, int64(len(m.queues[q])))})
		}
	}
	return lags
}

// The store matches a model of slices through any mix of writes, upkeep, reopening and power loss.
func TestStoreMatchesSlices(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &machine{fs: vfs.NewMem()}
		m.want = model{queues: map[Queue][]Message{}, next: map[Queue]int64{}, positions: map[Position]int64{}}
		m.memtableBytes = rapid.SampledFrom([]int64{4 << 10, 64 << 10, 1 << 20}).Draw(t, "memtable")
		m.open(t, false)
		defer func() { _ = m.store.Close() }() // A failing run may have closed it.
		t.Repeat(map[string]func(*rapid.T){
			"publish": m.publish, "publish more": m.publish, "publish again": m.publish, "delay": m.delay, "read": m.read,
			"expire": m.expire, "delete": m.delete, "upkeep": m.upkeep, "reopen": m.reopen,
			"": func(t *rapid.T) { must(t, m.compare(&m.want)) },
		})
		must(t, m.store.Verify(background))
	})
}

type machine struct {
	fs            *vfs.Mem
	memtableBytes int64
	store         *Store
	want          model
	unsynced      []model // the earlier states that a power loss may bring back, oldest first
	keys          int
}

func (m *machine) open(t *rapid.T, readOnly bool) {
	var err error
	m.store, err = Open(testDir, &Options{Engine: lsm.Options{FS: m.fs, MemtableBytes: m.memtableBytes, ReadOnly: readOnly}})
	must(t, err)
}

func drawQueue(t *rapid.T) Queue { return rapid.SampledFrom(modelQueues).Draw(t, "queue") }

// drawMessage gives each message a key of its own.
func (m *machine) drawMessage(t *rapid.T, q Queue) Message {
	m.keys++
	return Message{
		Queue: q, Key: fmt.Append(nil, m.keys), Tag: modelTags[m.keys*m.keys/3%len(modelTags)],
		Body: nilIfEmpty(make([]byte, rapid.SampledFrom([]int{0, 1, 300}).Draw(t, "size"))),
	}
}

func (m *model) join(batch []Message) {
	for i := range batch {
		q := batch[i].Queue
		batch[i].Offset = m.next[q]
		m.queues[q] = append(m.queues[q], batch[i])
		m.next[q]++
	}
	if len(batch) > 0 {
		m.batches = append(m.batches, batch)
	}
}

func (m *machine) publish(t *rapid.T) {
	var messages []Message
	next := maps.Clone(m.want.next)
	for range rapid.IntRange(0, 3).Draw(t, "runs") {
		q := drawQueue(t)
		for range rapid.SampledFrom([]int{1, 1, 2, 5, 40}).Draw(t, "count") {
			message := m.drawMessage(t, q)
			message.DeliverAt = []time.Time{{}, {}, {}, time.Unix(-5, 7), time.Unix(1<<40, 0)}[m.keys%5]
			if messages = append(messages, message); !message.DeliverAt.After(time.Now()) {
				next[q]++
			}
		}
	}
	var commits []Position
	ahead := false
	for range rapid.IntRange(0, 2).Draw(t, "positions") {
		p := Position{Group: rapid.SampledFrom(modelGroups).Draw(t, "group"), Queue: drawQueue(t)}
		p.Next = max(next[p.Queue]-rapid.SampledFrom([]int64{0, 0, 0, 1, 7, 50, -1}).Draw(t, "behind"), 0)
		commits, ahead = append(commits, p), ahead || p.Next > next[p.Queue]
	}
	err := m.store.Publish(messages, commits...)
	if ahead {
		wantError(t, err, cq.ErrOutOfRange)
		return
	}
	must(t, err)
	m.unsynced = append(m.unsynced, m.want.clone())
	joined := slices.DeleteFunc(messages, func(message Message) bool { return message.Offset == -1 })
	published := slices.Clone(joined)
	m.want.join(joined)
	wantEqual(t, "what Publish set", published, joined)
	for _, p := range commits {
		m.want.positions[Position{Group: p.Group, Queue: p.Queue}] = p.Next
	}
}

// delay waits for its message, so that the model knows which offset it takes.
func (m *machine) delay(t *rapid.T) {
	message := m.drawMessage(t, drawQueue(t))
	message.DeliverAt = time.Now().Add(time.Millisecond).Round(0)
	q, offset := message.Queue, m.want.next[message.Queue]
	must(t, errors.Join(m.store.Publish([]Message{message}), m.store.Wait(background, q, offset), m.store.Sync()))
	got, err := readAll(m.store, q, offset)
	must(t, err)
	message.Time = got[0].Time
	wantEqual(t, "it came early", message.Time.Before(message.DeliverAt), false)
	m.want.join([]Message{message})
	m.unsynced = nil
}

func (m *machine) read(t *rapid.T) {
	q := drawQueue(t)
	first, next := m.want.first(q), m.want.next[q]
	from := rapid.Int64Range(first-1, next+1).Draw(t, "from")
	tags := rapid.SliceOfN(rapid.SampledFrom(modelTags), 0, 2).Draw(t, "tags")
	got, err := readAll(m.store, q, from, tags...)
	switch {
	case from < first:
		wantError(t, err, cq.ErrExpired)
	case from > next:
		wantError(t, err, cq.ErrOutOfRange)
	default:
		must(t, err)
		var want []Message
		for _, message := range m.want.queues[q][from-first:] {
			if len(tags) == 0 || slices.Contains(tags, message.Tag) {
				want = append(want, message)
			}
		}
		wantEqual(t, "messages", got, want)
	}
	if len(got) > 0 {
		unixMilli := got[0].Time.UnixMilli()
		offset, err := m.store.SeekTime(q, unixMilli, cq.Lower)
		must(t, err)
		wantIndex := slices.IndexFunc(m.want.queues[q], func(message Message) bool { return message.Time.UnixMilli() >= unixMilli })
		wantEqual(t, "SeekTime", offset, first+int64(wantIndex))
	}
}

func (m *machine) expire(t *rapid.T) {
	maxBytes := rapid.SampledFrom([]int64{1, 500, 5000, 20_000}).Draw(t, "bytes")
	must(t, m.store.Expire(0, maxBytes))
	if m.want.expire(maxBytes) {
		m.unsynced = nil
	}
}

func (m *machine) delete(t *rapid.T) {
	if rapid.Bool().Draw(t, "group") {
		group := rapid.SampledFrom(modelGroups).Draw(t, "group")
		m.unsynced = append(m.unsynced, m.want.clone())
		must(t, m.store.DeleteGroup(group))
		maps.DeleteFunc(m.want.positions, func(p Position, _ int64) bool { return p.Group == group })
		return
	}
	topic := drawQueue(t).Topic
	must(t, m.store.DeleteTopic(topic))
	var batches [][]Message
	for _, batch := range m.want.batches {
		batch = slices.DeleteFunc(slices.Clone(batch), func(message Message) bool { return message.Queue.Topic == topic })
		if len(batch) > 0 {
			batches = append(batches, batch)
		}
	}
	m.want.batches = batches
	maps.DeleteFunc(m.want.queues, func(q Queue, _ []Message) bool { return q.Topic == topic })
	maps.DeleteFunc(m.want.next, func(q Queue, _ int64) bool { return q.Topic == topic })
	maps.DeleteFunc(m.want.positions, func(p Position, _ int64) bool { return p.Queue.Topic == topic })
	m.unsynced = nil
}

func (m *machine) upkeep(t *rapid.T) {
	compact := func() error { return errors.Join(m.store.Compact(background), m.store.Sync()) }
	must(t, []func() error{m.store.Flush, m.store.Sync, compact}[rapid.IntRange(0, 2).Draw(t, "what")]())
	m.unsynced = nil
}

func (m *machine) reopen(t *rapid.T) {
	candidates := []model{m.want}
	if rapid.Bool().Draw(t, "power loss") {
		m.fs, candidates = m.fs.Crash(rapid.Uint64().Draw(t, "seed")), append(m.unsynced, m.want)
	}
	must(t, m.store.Close())
	m.open(t, true)
	found := slices.IndexFunc(candidates, func(want model) bool { return m.compare(&want) == nil })
	if found < 0 {
		t.Fatalf("the store is in none of %d states; against the newest: %v", len(candidates), m.compare(&m.want))
	}
	must(t, errors.Join(m.store.Verify(background), m.store.Close()))
	m.want, m.unsynced = candidates[found], nil
	m.open(t, false)
}

func (m *machine) compare(want *model) error {
	for _, q := range modelQueues {
		if first, next, err := m.store.Bounds(q); err != nil || first != want.first(q) || next != want.next[q] {
			return errors.Join(err, fmt.Errorf("%v is [%d, %d), want [%d, %d)", q, first, next, want.first(q), want.next[q]))
		}
		got, err := readAll(m.store, q, want.first(q))
		if err != nil || !slices.EqualFunc(got, want.queues[q], func(a, b Message) bool { return reflect.DeepEqual(a, b) }) {
			return errors.Join(err, fmt.Errorf("%v holds other messages than the model", q))
		}
	}
	var wantGroups []string
	for _, group := range modelGroups {
		wantLags := want.lag(group)
		if lags, err := m.store.Lag(group); err != nil || !slices.Equal(lags, wantLags) {
			return errors.Join(err, fmt.Errorf("lag %v, want %v", lags, wantLags))
		}
		for _, q := range modelQueues {
			if next, err := m.store.Committed(group, q); err != nil || next != want.positions[Position{Group: group, Queue: q}] {
				return errors.Join(err, fmt.Errorf("group %q is at %d in %v, unlike the model", group, next, q))
			}
		}
		if len(wantLags) > 0 {
			wantGroups = append(wantGroups, group)
		}
	}
	if groups, err := m.store.Groups(); err != nil || !slices.Equal(groups, wantGroups) {
		return errors.Join(err, fmt.Errorf("groups %q, want %q", groups, wantGroups))
	}
	return nil
}
