package lsm_test

import (
	"context"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/lsm"
)

// A setup is options, and how often the database is flushed, compacted or reopened by hand.
type setup struct {
	opts       lsm.Options
	policy     compaction.Policy
	upkeepOdds int
}

// The first never leaves the memtable. The others reach sstables of one entry and of many blocks.
var setups = []setup{
	{lsm.Options{MemtableBytes: -1}, nil, 0},
	{lsm.Options{}, nil, 20},
	{lsm.Options{SyncWrites: true}, compaction.Tiered{}, 20},
	{lsm.Options{MemtableBytes: 16 << 10, CacheBytes: -1, MaxOpenFiles: 1}, nil, 0},
	{lsm.Options{MemtableBytes: 16 << 10, CacheBytes: 16 << 10}, compaction.Leveled{L0Runs: 1, L1Bytes: 100, TableBytes: 1000}, 300},
	{lsm.Options{MemtableBytes: 128 << 10, MaxOpenFiles: 4}, compaction.Leveled{L0Runs: 2, L1Bytes: 5000, TableBytes: 1}, 0},
	{lsm.Options{MemtableBytes: 64 << 10, CacheBytes: -1}, compaction.Leveled{L0Runs: 30, TableBytes: 1 << 30}, 300},
	{lsm.Options{MemtableBytes: 16 << 10, MaxOpenFiles: 2}, compaction.Tiered{ScoreThreshold: 2, GoalBytes: 4000}, 0},
	{lsm.Options{MemtableBytes: 16 << 10, CacheBytes: 1}, compaction.Tiered{ScoreThreshold: 4, MaxInputs: 2, MaxLevel: 5}, 100},
	{lsm.Options{MemtableBytes: 32 << 10}, compaction.Tiered{TimeThreshold: time.Nanosecond, MaxLevel: -1}, 0},
}

func TestOptionsDoNotChangeAnswers(t *testing.T) {
	for seed := range uint64(effort(2)) {
		want := play(t, setups[0], seed)
		for i, setup := range setups[1:] {
			for step, got := range play(t, setup, seed) {
				if got != want[step] {
					t.Fatalf("seed %d, setup %d, answer %d:\n got %s\nwant %s", seed, i+1, step, got, want[step])
				}
			}
		}
	}
}

// player makes the same calls for the same seed, and notes every answer.
type player struct {
	s        *store
	random   *rand.Rand
	step     int
	snapshot *lsm.Snapshot
	answers  []string
}

const playedKeys = 2000

func play(t *testing.T, with setup, seed uint64) []string {
	with.opts.Family = func(name string) lsm.FamilyOptions {
		return map[string]lsm.FamilyOptions{"merged": withPolicy(with.policy), "stamped": stamped(with.policy)}[name]
	}
	p, upkeep := &player{s: open(t, with.opts), random: rand.New(rand.NewPCG(seed, 0))}, rand.New(rand.NewPCG(seed, 1))
	for p.step = range 1000 {
		if p.step%100 == 0 {
			p.renewSnapshot(with.upkeepOdds > 0 && upkeep.IntN(3) == 0)
		}
		f := p.s.family([]string{"merged", "stamped"}[p.random.IntN(2)])
		p.write(f)
		p.read([]reader{f, f, asOf{p.snapshot, f.Family}}[p.random.IntN(3)])
		if with.upkeepOdds == 0 || upkeep.IntN(with.upkeepOdds) > 0 {
			continue
		}
		if from := upkeep.IntN(playedKeys); upkeep.IntN(3) == 0 {
			must(t, f.Compact(context.Background(), []byte(numberedKey(from)), []byte(numberedKey(from+500))))
		} else {
			must(t, p.s.Flush())
		}
	}
	for _, name := range p.s.Families() {
		pairs := scan(t, p.s.family(name))
		if p.note("scan", len(pairs), []byte(words(pairs))); len(pairs) < 100 {
			t.Fatalf("family %s ends with only %d keys", name, len(pairs))
		}
	}
	must(t, p.s.Verify(context.Background()))
	p.s.close()
	return p.answers
}

func (p *player) renewSnapshot(reopening bool) {
	if p.snapshot != nil {
		must(p.s.t, p.snapshot.Close())
	}
	if reopening {
		p.s.reopen()
	}
	p.snapshot = p.s.snapshot()
}

func (p *player) key() []byte { return []byte(numberedKey(p.random.IntN(playedKeys))) }

func (p *player) write(f family) {
	p.s.apply(func(b *lsm.Batch) {
		for range p.random.IntN(8) {
			n := p.random.IntN(playedKeys)
			key, value := []byte(numberedKey(n)), fmt.Appendf(nil, "%d:%s", p.step, noise(n, p.random.IntN(200)))
			switch kind := p.random.IntN(100); {
			case kind < 2:
				b.DeleteRange(f.Family, key, []byte(numberedKey(n+p.random.IntN(100))))
			case kind < 15:
				b.Delete(f.Family, key)
			case kind < 60 && f.Name() == "merged":
				b.Merge(f.Family, key, value)
			default:
				b.Set(f.Family, key, value)
			}
		}
	})
	if f.Name() == "stamped" && p.random.IntN(50) == 0 {
		must(p.s.t, f.RaiseTideMark(uint64(p.step)*2/3))
	}
}

func (p *player) read(r reader) {
	key := p.key()
	value, found := lookUp(p.s.t, r, string(key))
	if p.note("Get "+string(key), found, []byte(value)); p.random.IntN(4) > 0 {
		return
	}
	it, err := r.NewIter([][]byte{nil, key}[p.random.IntN(2)], [][]byte{nil, p.key()}[p.random.IntN(2)])
	must(p.s.t, err)
	for range 20 {
		name := moves[p.random.IntN(len(moves))]
		found := move(it, name, p.key())
		p.note(name+" to "+string(it.Key()), found, it.Value())
	}
	must(p.s.t, it.Close())
}

func (p *player) note(call string, result any, value []byte) {
	p.answers = append(p.answers, fmt.Sprintf("step %d: %s: %v %.20q %x", p.step, call, result, value, crc32.ChecksumIEEE(value)))
}
