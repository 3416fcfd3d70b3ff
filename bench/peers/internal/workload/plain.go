package workload

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/bench/internal/dataset"
	"github.com/tidemark/tidemark/bench/peers/internal/engine"
	"github.com/tidemark/tidemark/bench/peers/internal/measure"
)

const (
	scanning       phase = "scan"
	gettingPresent phase = "present"
	gettingAbsent  phase = "absent"
	seeking        phase = "seek"
	syncingAlone   phase = "synced-1"
	syncingInGroup phase = "synced-16"

	plainKeys    = 3_000_000
	batchKeys    = 100
	seekSteps    = 10
	groupWriters = 16
)

var plainMemory = memory{64 << 20, 256 << 20}

// fill is a way to load plain keys.
type fill struct {
	keysPerWrite  int
	order         func(i, n int) int
	thenRead      bool
	writtenTarget Target
}

func ascending(i, _ int) int { return i }

func (f fill) workload(name, title string, shortSize int, target Target) Workload {
	rows := append(loading.rows("write keys", target), settleRow)
	once := []string{engine.PebbleNoSync, engine.Badger, engine.RocksDB}
	if target.Rival == BestPeer {
		once = once[:2]
	}
	if f.thenRead {
		once = once[:1] // Badger is slow to write, but it and RocksDB read fast.
		rows = slices.Concat(rows,
			gettingPresent.rows("read a present key", timesGoPeers(1)),
			gettingAbsent.rows("read an absent key", timesGoPeers(1)),
			seeking.rows("seek and 10 steps", timesGoPeers(1)),
			[]Row{
				{"scan keys, second pass", scanning.rate(), thousandsPerSecond, timesGoPeers(1)},
				{"scan keys, CPU for each", scanning.cpu(), microseconds, Target{}},
			})
	}
	return Workload{
		Name: name, Title: title,
		Describe: func(size int) string {
			return fmt.Sprintf("%s keys of %d bytes with values of %d, written %d at a time.",
				Count(size), dataset.KeyBytes, dataset.ValueBytes, f.keysPerWrite)
		},
		Engines:  withNoSync,
		Once:     once,
		FullSize: plainKeys, ShortSize: shortSize, IsHeadline: f.thenRead,
		Rows: append(rows,
			Row{"written per key", writtenBytes, bytesUnit, f.writtenTarget},
			Row{"on disk per key", diskBytes, bytesUnit, Target{}}),
		memory: plainMemory,
		run: func(t *trial) error {
			return with(engine.OpenKV, t.config, func(store engine.KV) error { return f.run(t, store) })
		},
	}
}

// load fills a store, and returns a function that picks a random one of its keys.
func (f fill) load(t *trial, store engine.KV) (pick func() int, err error) {
	total := max(t.Size/f.keysPerWrite, 1) * f.keysPerWrite
	keys, pairs := make([]dataset.Key, f.keysPerWrite), make([]engine.Pair, f.keysPerWrite)
	err = t.load(store, f.keysPerWrite, func(write int) error {
		for i := range pairs {
			number := f.order(write*len(pairs)+i, total)
			pairs[i] = engine.Pair{Key: keys[i].Present(number), Value: dataset.Value(number)}
		}
		if len(pairs) == 1 {
			return store.Set(pairs[0].Key, pairs[0].Value)
		}
		return store.Write(pairs)
	})
	var random dataset.Random
	return func() int { return f.order(random.Below(t.Loaded), total) }, err
}

func (f fill) run(t *trial, store engine.KV) error {
	pick, err := f.load(t, store)
	if err != nil {
		return err
	}
	r := newPlainReader(store, pick)
	// This pass has a limit, so it fills the peers' caches. The timed one need not.
	if err := r.scanAll(t.Loaded, t.Loaded+1); err != nil || !f.thenRead || !t.readsToo() {
		return err
	}
	scan := func() error { return r.scanAll(t.Loaded, engine.Unlimited) }
	return inOrder(
		func() error { return t.once(scanning, t.Loaded, scan) },
		func() error { return t.read(gettingPresent, r.getPresent) },
		func() error { return t.read(gettingAbsent, r.getAbsent) },
		func() error { return t.read(seeking, r.seek) },
	)
}

var syncedPlainWorkload = Workload{
	Name: "plain-synced", Title: "Plain keys, synced",
	Describe: func(int) string { return "Random keys, written singly, each durable before its write returns." },
	Engines:  equallyDurable,
	Rows: slices.Concat(
		syncingAlone.rows("1 writer", timesGoPeers(1)),
		syncingInGroup.rows("16 writers", timesGoPeers(1))),
	memory: plainMemory,
	run: func(t *trial) error {
		const mostBytesPerSecond = 8 << 20
		t.syncWrites(mostBytesPerSecond)
		return with(engine.OpenKV, t.config, func(store engine.KV) error { return runSyncedPlain(t, store) })
	},
}

func runSyncedPlain(t *trial, store engine.KV) error {
	const keySpace = 1 << 30
	writers := make([]measure.Loop, 1+groupWriters)
	for writer := range writers {
		var key dataset.Key
		writers[writer] = t.forPhase(1, func(i int) error {
			number := dataset.Shuffle(i*len(writers)+writer, keySpace)
			return store.Set(key.Present(number), dataset.Value(number))
		})
	}
	alone, aloneErr := t.measure(syncingAlone, 1, writers[0])
	inGroup, groupErr := t.measure(syncingInGroup, 1, writers[1:]...)
	if err := errors.Join(aloneErr, groupErr); err != nil {
		return err
	}
	return newPlainReader(store, nil).scanAll(alone+inGroup, engine.Unlimited)
}
