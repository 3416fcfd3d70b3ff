package cq

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

// TestMain sizes the property tests, unless a flag or rapid's own variables do.
func TestMain(m *testing.M) {
	flag.Parse()
	defaults := map[string]string{"checks": "100", "steps": "40"}
	if os.Getenv("TIDEMARK_LONG") != "" {
		defaults = map[string]string{"checks": "3000", "steps": "100"}
	} else if testing.Short() {
		defaults["checks"] = "10"
	}
	flag.Visit(func(given *flag.Flag) { delete(defaults, strings.TrimPrefix(given.Name, "rapid.")) })
	for name, value := range defaults {
		if err := flag.Set("rapid."+name, cmp.Or(os.Getenv("RAPID_"+strings.ToUpper(name)), value)); err != nil {
			panic(err)
		}
	}
	m.Run()
}

// Few queues, so that they meet every event, with names that are prefixes of one another.
var machineQueues = []Queue{{"a", 0}, {"a", 1}, {"a", -1}, {"a-1", 0}, {"a\x00", 1 << 30}}

// The store matches a model of slices through any mix of writes, upkeep, reopening and power loss.
func TestStoreMatchesSlices(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &machine{fs: vfs.NewMem(), want: newModel()}
		m.memtableBytes = rapid.SampledFrom([]int64{2 << 10, 16 << 10, 1 << 20}).Draw(t, "memtable")
		m.open(t, false)
		defer func() { _ = m.store.Close() }() // A failing run may have closed it.
		t.Repeat(map[string]func(*rapid.T){
			"append": m.append, "append more": m.append, "append again": m.append, "replay": m.replay,
			"expire": m.expire, "truncate": m.truncate, "delete": m.delete, "upkeep": m.upkeep,
			"reopen": m.reopen, "read": m.read, "read more": m.read,
			"": func(t *rapid.T) {
				if rapid.Bool().Draw(t, "compare") { // Not always, since comparing finds the queues' heads.
					must(t, m.compare(&m.want))
				}
			},
		})
		must(t, errors.Join(m.compare(&m.want), m.store.Verify(context.Background())))
	})
}

type machine struct {
	fs            *vfs.Mem
	memtableBytes int64
	store         *Store
	want          model
	unsynced      []model // the earlier states that a power loss may bring back, oldest first
	logEnd, clock int64
}

func (m *machine) open(t *rapid.T, readOnly bool) {
	var err error
	m.store, err = Open(testDir, &Options{Engine: lsm.Options{FS: m.fs, MemtableBytes: m.memtableBytes, ReadOnly: readOnly}})
	must(t, err)
}

func (m *machine) beforeWrite() { m.unsynced = append(m.unsynced, m.want.clone()) }

func drawQueue(t *rapid.T) Queue { return rapid.SampledFrom(machineQueues).Draw(t, "queue") }

func (m *machine) append(t *rapid.T) {
	var batch []Record
	next := map[Queue]int64{}
	for name, q := range m.want.queues {
		next[name] = q.next
	}
	for range rapid.IntRange(1, 4).Draw(t, "runs") {
		q := drawQueue(t)
		if len(m.want.queues[q].entries) == 0 && rapid.Bool().Draw(t, "jump") || rapid.IntRange(0, 19).Draw(t, "gap") == 7 {
			next[q] = rapid.SampledFrom([]int64{0, 1, 126, 128, max(next[q]-1, 0), next[q] + 1, 1 << 40}).Draw(t, "offset")
		}
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		for range rapid.SampledFrom([]int{1, 1, 2, 5, 40, 127, 200, 1200}).Draw(t, "count") {
			batch = append(batch, Record{q, m.nextEntry(random, next[q])})
			next[q]++
		}
		if light := drawQueue(t); light != q {
			batch = append(batch, Record{light, batch[len(batch)-1].Entry})
			batch[len(batch)-1].Entry.Offset = next[light]
			next[light]++
		}
	}
	m.offer(t, batch)
}

func (m *machine) nextEntry(random *rand.Rand, offset int64) Entry {
	m.clock += random.Int64N(3)
	e := Entry{offset, m.logEnd, 1 + random.Int32N(20), random.Int64N(3) * 1e9, m.clock}
	if random.IntN(50) == 0 {
		e.TagsCode = int64(random.Uint64())
	}
	m.logEnd += int64(e.Size)
	return e
}

func (m *machine) offer(t *rapid.T, batch []Record) {
	after, err := m.want.clone(), m.store.Append(batch)
	if !after.append(batch) {
		wantError(t, err, ErrOutOfOrder)
		return
	}
	must(t, err)
	m.beforeWrite()
	m.want = after
}

// replay offers old records again. The model is left as it is: they must change nothing.
func (m *machine) replay(t *rapid.T) {
	from := rapid.IntRange(0, len(m.want.log)).Draw(t, "from")
	must(t, m.store.Append(m.want.log[from:min(from+300, len(m.want.log))]))
}

// drawPhyOffset favours the places where something changes: at an entry, and at the ends of a chunk or a queue.
func (m *machine) drawPhyOffset(t *rapid.T) int64 {
	places := []int64{m.want.mark, m.want.dispatched, m.want.dispatched + 30}
	entries := m.want.queues[drawQueue(t)].entries
	for i, e := range entries {
		if i == 0 || i == len(entries)-1 || e.Offset%chunkEntries == 0 || e.Offset%97 == 3 {
			places = append(places, e.PhyOffset)
		}
	}
	return rapid.SampledFrom(places).Draw(t, "place") + rapid.Int64Range(-1, 1).Draw(t, "beside")
}

func (m *machine) expire(t *rapid.T) {
	mark := m.drawPhyOffset(t)
	must(t, m.store.Expire(mark))
	if mark > m.want.mark {
		m.unsynced = nil
	}
	m.want.expire(mark)
}

func (m *machine) truncate(t *rapid.T) {
	phyOffset := m.drawPhyOffset(t)
	err := m.store.Truncate(phyOffset)
	if phyOffset < m.want.mark {
		wantError(t, err, ErrExpired)
		return
	}
	must(t, err)
	m.want.truncate(phyOffset)
	m.unsynced, m.logEnd = nil, min(m.logEnd, phyOffset)
}

func (m *machine) delete(t *rapid.T) {
	m.beforeWrite()
	switch q := drawQueue(t); rapid.SampledFrom([]string{"queue", "restart", "topic"}).Draw(t, "what") {
	case "queue":
		must(t, m.store.DeleteQueue(q))
		m.want.delete(q)
		m.unsynced = nil
	case "topic":
		must(t, m.store.DeleteTopic(q.Topic))
		m.want.delete(Queue{q.Topic, wholeTopic})
		m.unsynced = nil
	default:
		m.clock++ // A new offset each time, so that the states before and after can be told apart.
		must(t, m.store.RestartQueue(q, m.clock))
		m.want.restart(q, m.clock)
	}
}

func (m *machine) upkeep(t *rapid.T) {
	switch rapid.SampledFrom([]string{"flush", "compact", "sync"}).Draw(t, "what") {
	case "flush":
		must(t, m.store.Flush())
	case "compact":
		must(t, m.store.Compact(context.Background()))
	default:
		must(t, m.store.Sync())
	}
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
	must(t, errors.Join(m.store.Verify(context.Background()), m.store.Close()))
	m.want, m.unsynced = candidates[found], nil
	m.open(t, false)
}

func (m *machine) compare(want *model) error {
	if d, mark := m.store.Dispatched(), m.store.MinPhyOffset(); d != want.dispatched || mark != want.mark {
		return fmt.Errorf("dispatched %d and mark %d, want %d and %d", d, mark, want.dispatched, want.mark)
	}
	var names []Queue
	topics, err := m.store.Topics()
	for _, topic := range topics {
		queues, queuesErr := m.store.Queues(topic)
		names, err = append(names, queues...), errors.Join(err, queuesErr)
	}
	if err != nil || !slices.Equal(names, want.names()) {
		return errors.Join(err, fmt.Errorf("queues %v, want %v", names, want.names()))
	}
	for _, name := range machineQueues {
		q := want.queues[name]
		if first, next, err := m.store.Bounds(name); err != nil || first != q.first() || next != q.next {
			return errors.Join(err, fmt.Errorf("%v is [%d, %d), want [%d, %d)", name, first, next, q.first(), q.next))
		}
		if got, err := m.store.Pull(nil, name, q.first(), -1); err != nil || !slices.Equal(got, q.entries) {
			return errors.Join(err, fmt.Errorf("%v holds other entries than the model", name))
		}
	}
	return nil
}

func (m *machine) read(t *rapid.T) {
	name := drawQueue(t)
	q := m.want.queues[name]
	offset := rapid.Int64Range(q.first()-2, q.next+1).Draw(t, "offset")
	limit := rapid.SampledFrom([]int{1, 32, 300}).Draw(t, "limit")
	got, err := m.store.Pull(nil, name, offset, limit)
	tagged, next, taggedErr := m.store.PullTags(nil, name, offset, &PullOptions{Tags: []int64{1e9}, Limit: -1, Budget: limit})
	wantEqual(t, "the offset to go on from", next, min(max(offset+int64(len(got)), q.first()), q.next))
	switch {
	case offset < q.first():
		wantError(t, err, ErrExpired)
		wantError(t, taggedErr, ErrExpired)
	case offset > q.next:
		wantError(t, err, ErrOutOfRange)
		wantError(t, taggedErr, ErrOutOfRange)
	default:
		must(t, errors.Join(err, taggedErr))
		want := q.entries[offset-q.first():]
		wantSlice(t, "pull", got, want[:min(limit, len(want))])
		wantSlice(t, "pull by tags", tagged, slices.DeleteFunc(got, func(e Entry) bool { return e.TagsCode != 1e9 }))
		estimate, err := m.store.Estimate(name, offset, offset+int64(limit), 1e9)
		must(t, err)
		wantEqual(t, "estimate", estimate, int64(len(tagged)))
	}
	m.seek(t, name, q)
}

func (m *machine) seek(t *rapid.T, name Queue, q modelQueue) {
	unixMilli := rapid.Int64Range(-1, 1).Draw(t, "beside")
	if len(q.entries) > 0 {
		unixMilli += q.entries[rapid.IntRange(0, len(q.entries)-1).Draw(t, "entry")].StoreTime
	}
	wantLower, wantUpper := q.first(), q.first()-1
	for _, e := range q.entries {
		if e.StoreTime < unixMilli {
			wantLower++
		}
		if e.StoreTime <= unixMilli {
			wantUpper++
		}
	}
	lower, err := m.store.SeekTime(name, unixMilli, Lower)
	must(t, err)
	wantEqual(t, "Lower", lower, wantLower)
	if upper, err := m.store.SeekTime(name, unixMilli, Upper); wantUpper < q.first() {
		wantError(t, err, lsm.ErrNotFound)
	} else {
		must(t, err)
		wantEqual(t, "Upper", upper, wantUpper)
	}
}
