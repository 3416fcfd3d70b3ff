package cq

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark/tidemark/lsm"
)

func pack(slot int, entries ...Entry) []byte { return new(codec).appendPart(nil, slot, entries) }

// drawColumn returns values of any width, on any slope, from few or many distinct ones.
func drawColumn(t *rapid.T, count int) []int64 {
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	base, step := rapid.Int64().Draw(t, "base"), rapid.SampledFrom([]int64{0, 0, 7, -1e15}).Draw(t, "step")
	choices, width := make([]int64, rapid.SampledFrom([]int{1, 2, 8, 1000}).Draw(t, "choices")), random.IntN(65)
	for i := range choices {
		choices[i] = int64(random.Uint64() >> (64 - width))
	}
	values := make([]int64, count)
	for i := range values {
		values[i] = base + int64(i)*step + choices[random.IntN(len(choices))]
	}
	return values
}

// Any values survive packing in pieces and merging, and any stretch of them can be read alone.
func TestChunkKeepsEveryBit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		from := rapid.IntRange(0, chunkEntries-1).Draw(t, "from")
		want := make([]Entry, rapid.IntRange(1, chunkEntries-from).Draw(t, "count"))
		phy, size, tag, time := drawColumn(t, len(want)), drawColumn(t, len(want)), drawColumn(t, len(want)), drawColumn(t, len(want))
		for i := range want {
			want[i] = Entry{0, phy[i], int32(size[i]), tag[i], time[i]}
		}
		var parts [][]byte
		for at := 0; at < len(want); {
			count := rapid.IntRange(1, len(want)-at).Draw(t, "piece")
			parts, at = append(parts, pack(from+at, want[at:at+count]...)), at+count
		}
		merged, err := chunkMerger{}.Merge([]byte("kept"), nil, parts, true)
		must(t, err)
		merged, kept := bytes.CutPrefix(merged, []byte("kept"))
		wantEqual(t, "dst is kept", kept, true)
		oldest, newest := stampChunk(nil, merged)
		wantEqual(t, "stamps", [2]int64{int64(oldest), int64(newest)}, [2]int64{phy[0], phy[len(phy)-1]})

		var c codec
		must(t, c.part.parse(merged))
		start := rapid.IntRange(0, len(want)-1).Draw(t, "start")
		got := make([]Entry, len(want)-start)
		must(t, c.read(got, from+start))
		wantSlice(t, "entries", got, want[start:])
	})
}

func TestFieldsOfEveryWidthAtEveryAlignment(t *testing.T) {
	for width := range uint(65) {
		var columns [2]column
		for row := range 16 {
			columns[0][row], columns[1][row] = int64(row%2), int64(rand.Uint64()>>(64-width))
		}
		columns[1][15] = int64(uint64(math.MaxUint64) >> (64 - width))
		lead := 1 + width%2 // An odd stride reaches each alignment.
		fields := []field{{width: lead}, {width: width}}
		got := make([]int64, 16)
		fields[1].read(got, appendRows(make([]byte, 8), fields, columns[:], 16), 0, 64+lead+width, lead+width)
		wantSlice(t, "values", got, columns[1][:16])
	}
}

func TestRowsOnBothSidesOfOneLoad(t *testing.T) {
	for phyBits := range 50 {
		want := make([]Entry, 64)
		for i := range want {
			n := int64(i)
			want[i] = Entry{0, n<<50 + rand.Int64N(1<<phyBits), 1 + rand.Int32N(1000), n%3 - 1, 1000*n + rand.Int64N(100)}
		}
		var c codec
		must(t, c.part.parse(pack(10, want...)))
		got := make([]Entry, len(want)-3)
		must(t, c.read(got, 13))
		wantSlice(t, "entries", got, want[3:])
	}
}

// The stored bytes are kept for good. These were worked out from the layout in docs/formats.md.
func TestStoredBytes(t *testing.T) {
	const tag = 1 << 40
	for want, got := range map[string][]byte{
		"020102" + "00": appendChunkKey(nil, 258, 0),
		"0000000000000102" + "05" + "00000064" + "fffffffe" + "000000000309": pack(5, Entry{0, 258, 100, -2, 777}),
		"000000000000012c" + "80010300" + "8f03c80100" + "020002" + "140000" + "000000" + "34": pack(1,
			Entry{0, 100, 1, 0, 10}, Entry{0, 200, 4, 0, 10}, Entry{0, 300, 2, 0, 10}),
		"0000000000000004" + "80000502" + "070200" + "020000" + "000000" + "000001" + "000029" + "50" + "0000000000400000000000": pack(0,
			Entry{0, 0, 1, 0, 0}, Entry{0, 1, 1, tag, 0}, Entry{0, 2, 1, 0, 0}, Entry{0, 3, 1, tag, 0}, Entry{0, 4, 1, 0, 0}),
		"71" + "0001" + "74" + "7fffffff": appendQueueKey(nil, queuePrefix, Queue{"t", -1}),
		"02" + "d804" + "06" + "02":       state{300, 3, true}.appendTo(nil),
	} {
		wantEqual(t, "bytes", hex.EncodeToString(got), want)
	}
}

func TestMergeDropsWhatLiesBeforeAGap(t *testing.T) {
	e := entriesOf(run(orders, 0, 0, 6))
	got, err := chunkMerger{}.Merge(nil, nil, [][]byte{pack(0, e[:2]...), pack(4, e[4]), pack(5, e[5])}, false)
	must(t, err)
	wantSlice(t, "chunk", got, pack(4, e[4:]...))

	_, err = chunkMerger{}.Merge(nil, nil, [][]byte{pack(0, e[:2]...), pack(1, e[1])}, false)
	wantError(t, err, lsm.ErrCorrupt)
}

func TestChunkKeysSortByNumberAndIndex(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		v := rapid.SliceOfN(rapid.Int64Range(0, math.MaxInt64/chunkEntries), 4, 4).Draw(t, "numbers")
		a, b := appendChunkKey(nil, v[0], v[1]), appendChunkKey(nil, v[2], v[3])
		wantEqual(t, "order", bytes.Compare(a, b), cmp.Or(cmp.Compare(v[0], v[2]), cmp.Compare(v[1], v[3])))
		number, index, err := parseChunkKey(a)
		must(t, err)
		wantSlice(t, "parsed", []int64{number, index}, v[:2])
	})
}

// Whatever a chunk holds, nothing panics, and what is accepted keeps its entries when it is packed again.
func FuzzChunk(f *testing.F) {
	w := newWorkload(1)
	f.Add(pack(3, w.batch()[0].Entry), int64(0))
	f.Add(pack(0, entriesOf(w.batch()[:100])...), w.logEnd-200*700)
	f.Add(pack(126, Entry{0, 5, 1, math.MinInt64, -1}, Entry{0, math.MaxInt64, math.MaxInt32, 0, math.MaxInt64}), int64(6))
	f.Fuzz(func(t *testing.T, data []byte, mark int64) {
		stampChunk(nil, data)
		(&trimFilter{mark: markFilter(max(mark, 0))}).Filter(nil, data)
		r := reader{unfilled: make([]Entry, 8), slot: int(uint64(mark) % (chunkEntries - 8))}
		r.fillFrom(data)
		var first, second chunk
		if err := first.unpack(data); err != nil {
			wantError(t, err, lsm.ErrCorrupt)
			return
		}
		must(t, second.unpack(first.appendTo(nil)))
		wantEqual(t, "slot", second.from, first.from)
		wantSlice(t, "entries", second.slots[second.from:second.to], first.slots[first.from:first.to])
	})
}

// Whatever a key or a record holds, nothing panics, and a key that is accepted has no other spelling.
func FuzzMeta(f *testing.F) {
	f.Add(appendQueueKey(nil, queuePrefix, orders), appendVarints(nil, 1, 2, 3))
	f.Add(appendChunkKey(nil, 300, 2), state{dispatched: 9}.appendTo(nil))
	f.Add([]byte{}, appendVarints(nil, 5))
	f.Fuzz(func(t *testing.T, key, value []byte) {
		if number, index, err := parseChunkKey(key); err == nil {
			wantSlice(t, "chunk key", appendChunkKey(nil, number, index), key)
		}
		if q, err := parseQueueRecord(key, value, orders); err == nil {
			wantSlice(t, "queue key", appendQueueKey(nil, key[0], q.name()), key)
			wantEqual(t, "a field is out of range", q.number < 0 || q.next < 0 || q.lastPhy < noPhyOffset, false)
		}
		if st, err := parseState(value); err == nil {
			again, err := parseState(st.appendTo(nil))
			must(t, err)
			wantEqual(t, "state", again, st)
		}
		if at, err := parseDeletion(key, value); err == nil && at.ignoreBefore < 0 {
			t.Fatalf("a deletion at %d", at)
		}
	})
}

func TestCutOrLongerChunkIsCorrupt(t *testing.T) {
	for _, count := range []int{1, 100} {
		data := pack(0, entriesOf(newWorkload(1).batch()[:count])...)
		for size := range len(data) {
			wantError(t, new(chunk).unpack(data[:size]), lsm.ErrCorrupt)
		}
		wantError(t, new(chunk).unpack(append(slices.Clip(data), 0)), lsm.ErrCorrupt)
	}
}
