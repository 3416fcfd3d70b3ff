package sstable

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark/tidemark/internal/base"
)

type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

type entry struct {
	key   string
	kind  Kind
	parts []string
}

func newEntry(key []byte, parts [][]byte, kind Kind) entry {
	e := entry{key: string(key), kind: kind}
	for _, part := range parts {
		e.parts = append(e.parts, string(part))
	}
	return e
}

func (e entry) equal(o entry) bool {
	return e.key == o.key && e.kind == o.kind && slices.Equal(e.parts, o.parts)
}

func stampLength(_, value []byte) (oldest, newest uint64) {
	return uint64(len(value)), uint64(len(value))
}

func build(t tester, entries []entry, tombstones ...base.Span) []byte {
	var file bytes.Buffer
	w := NewWriter(&file, stampLength)
	for _, e := range entries {
		var parts [][]byte
		for _, part := range e.parts {
			parts = append(parts, []byte(part))
		}
		must(t, w.Add([]byte(e.key), parts, e.kind))
	}
	for _, span := range tombstones {
		must(t, w.DeleteRange(span.Lower, span.Upper))
	}
	props, err := w.Finish()
	must(t, err)
	r, err := openBytes(file.Bytes(), nil)
	if must(t, err); fmt.Sprint(r.Properties()) != fmt.Sprint(props) {
		t.Fatalf("wrote %+v, and read %+v", props, r.Properties())
	}
	return file.Bytes()
}

func openBytes(data []byte, blocks *Cache) (*Reader, error) {
	return Open(bytes.NewReader(data), int64(len(data)), "test.sst", blocks)
}

func get(r *Reader, key string) (entry, error) {
	var parts [][]byte
	kind, err := r.Get([]byte(key), func(part []byte) bool {
		parts = append(parts, bytes.Clone(part))
		return true
	})
	return newEntry([]byte(key), parts, kind), err
}

// checkReads checks both scans, and a Get and both seeks of each key.
func checkReads(t tester, r *Reader, entries []entry, keys ...string) {
	checkReadsWith(t, &Iter{reader: r}, entries, keys)
	if len(keys) > 0 { // Until is a hint, and so changes no result.
		checkReadsWith(t, &Iter{reader: r, Until: []byte(keys[0])}, entries, keys)
	}
}

func checkReadsWith(t tester, it *Iter, entries []entry, keys []string) {
	r := it.reader
	defer it.Reset(nil)
	expectAt := func(move string, found bool, i int) {
		if must(t, it.Err()); found != (i >= 0 && i < len(entries)) {
			t.Fatalf("%s found: %v, but should be at %d of %d", move, found, i, len(entries))
		}
		if found {
			if parts, kind := it.Parts(nil); !newEntry(it.Key(), parts, kind).equal(entries[i]) {
				t.Fatalf("%s is at %.40q, want %.40v", move, it.Key(), entries[i])
			}
		}
	}
	expectAt("First", it.First(), 0)
	for i := range entries {
		expectAt("Next", it.Next(), i+1)
	}
	expectAt("Last", it.Last(), len(entries)-1)
	for i := range slices.Backward(entries) {
		expectAt("Prev", it.Prev(), i-1)
	}
	many := getMany(t, r, keys)
	for at, key := range keys {
		i, exists := slices.BinarySearchFunc(entries, key, func(e entry, key string) int { return strings.Compare(e.key, key) })
		expectAt("SeekGE", it.SeekGE([]byte(key)), i)
		expectAt("SeekLT", it.SeekLT([]byte(key)), i-1)
		want := entry{key: key, kind: KindMerge}
		if exists {
			want = entries[i]
		}
		if _, covered := base.FindSpan(r.deletedRanges, []byte(key)); covered && want.kind == KindMerge {
			want.kind = KindDelete
		}
		if got, err := get(r, key); err != nil || !got.equal(want) {
			t.Fatalf("Get = %.40v, %v; want %.40v", got, err, want)
		}
		if !many[at].equal(want) {
			t.Fatalf("GetMany gave %.40v, want %.40v", many[at], want)
		}
	}
}

func getMany(t tester, r *Reader, keys []string) (found []entry) {
	sought, parts, kinds := make([][]byte, len(keys)), make([][][]byte, len(keys)), make([]Kind, len(keys))
	for i, key := range keys {
		sought[i] = []byte(key)
	}
	must(t, r.GetMany(sought, kinds, func(i int, part []byte) bool {
		parts[i] = append(parts[i], bytes.Clone(part))
		return true
	}))
	for i := range keys {
		found = append(found, newEntry(sought[i], parts[i], kinds[i]))
	}
	return found
}

func TestTheFilterIsLeftUnaskedOnlyWhileKeysAreFound(t *testing.T) {
	var entries []entry
	for i := range 5000 {
		entries = append(entries, newEntry(fmt.Appendf(nil, "%05d", i), [][]byte{[]byte("value")}, KindSet))
	}
	blocks := NewCache(1 << 20)
	defer blocks.Close()
	r, err := openBytes(build(t, entries), blocks)
	must(t, err)
	blocksReadFor := func(suffix string) int64 {
		_, hits, misses := blocks.Stats()
		for _, e := range entries[:100] {
			_, err := get(r, e.key+suffix)
			must(t, err)
		}
		_, laterHits, laterMisses := blocks.Stats()
		return laterHits + laterMisses - hits - misses
	}
	if present := blocksReadFor(""); present != 100 || r.foundInARow.Load() != skipFilterAfter {
		t.Errorf("100 keys took %d blocks, and %d were found in a row", present, r.foundInARow.Load())
	}
	if absent := blocksReadFor("x"); absent < 1 || absent > 6 {
		t.Errorf("100 absent keys took %d blocks, want the first one's and few more", absent)
	}
}

func noise(random *rand.Rand, size int) string {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(random.Uint32())
	}
	return string(data)
}

func TestSSTableMatchesItsEntries(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		prefix := strings.Repeat("p", rapid.SampledFrom([]int{0, 7, 30, 5000}).Draw(t, "prefix"))
		pieces := []string{"", "\x00", "a", "b", "\xff", "12345678"}
		valueBytes := rapid.SampledFrom([]int{1, 30, 600, 6000}).Draw(t, "value bytes")
		byKey, sought := map[string]entry{}, []string{"", "\xff"}
		for range rapid.SampledFrom([]int{1, 10, 100, 400}).Draw(t, "entries") {
			key := prefix
			for range 5 {
				key += pieces[random.IntN(len(pieces))]
			}
			value := []string{noise(random, random.IntN(valueBytes)), strings.Repeat("v", random.IntN(valueBytes))}[random.IntN(2)]
			byKey[key] = []entry{
				{key, KindSet, []string{value}}, {key, KindMerge, []string{value}},
				{key, KindDelete, nil}, {key, Kind(random.IntN(3)), []string{value, "older"}},
			}[random.IntN(4)]
			sought = append(sought, key, key+"\x00", key[:len(key)/2])
		}
		entries := slices.SortedFunc(maps.Values(byKey), func(a, b entry) int { return strings.Compare(a.key, b.key) })
		data := build(t, entries, base.Span{Lower: []byte(prefix + "a"), Upper: []byte(prefix + "b")})
		r, err := openBytes(data, NewCache(rapid.SampledFrom([]int64{0, 10_000, 1 << 20}).Draw(t, "cache")))
		must(t, err)
		must(t, r.Verify(nil))
		checkReads(t, r, entries, sought...)
	})
}

func TestEntriesPastSixteenBitOffsets(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	entries := []entry{
		{"a", KindSet, []string{"small"}}, {"b" + noise(random, 70_000), KindSet, []string{"long key"}},
		{"c", KindSet, []string{noise(random, maxReadAheadBytes+1)}}, {"d", KindSet, []string{"small"}},
	}
	r, err := openBytes(build(t, entries), nil)
	must(t, err)
	must(t, r.Verify(nil))
	checkReads(t, r, entries, "a", entries[1].key, "c", "d")
}

func TestEveryFlipAndCutIsFound(t *testing.T) {
	intact := build(t, []entry{
		{"a", KindSet, []string{strings.Repeat("x", targetBlockBytes)}}, {"b", KindSet, []string{"plain"}},
	}, base.Span{Lower: []byte("t")})
	for at := range intact {
		flipped := slices.Clone(intact)
		flipped[at] ^= 1 << (at % 8)
		for _, data := range [][]byte{flipped, intact[:at]} {
			r, err := openBytes(data, nil)
			if err == nil {
				err = probe(r, []byte("a"))
			}
			if !errors.Is(err, base.ErrCorrupt) || !strings.Contains(err.Error(), "test.sst at offset") {
				t.Fatalf("damage at %d of %d: error = %v", at, len(intact), err)
			}
		}
	}
}

func TestWriterRefusesDisorderAndEmptiness(t *testing.T) {
	if _, err := NewWriter(&bytes.Buffer{}, nil).Finish(); err == nil {
		t.Error("an empty sstable was written")
	}
	for _, second := range []string{"a", "b"} {
		w := NewWriter(&bytes.Buffer{}, nil)
		must(t, w.Set([]byte("b"), nil))
		if w.Set([]byte(second), nil) == nil {
			t.Errorf("%q was taken after b", second)
		}
	}
}

func TestSnappyOnlyWhereItPays(t *testing.T) {
	for value, want := range map[string]byte{strings.Repeat("ab", 500): codecSnappy, noise(rand.New(rand.NewPCG(1, 0)), 1000): codecNone} {
		data := build(t, []entry{{"k", KindSet, []string{value}}})
		r, err := openBytes(data, nil)
		if must(t, err); data[r.metaOffset-trailerBytes] != want {
			t.Errorf("the value %.8q has codec %d, want %d", value, data[r.metaOffset-trailerBytes], want)
		}
	}
}

func TestBloomFilterRefusesMostAbsentKeys(t *testing.T) {
	const keys = 20_000
	for _, format := range []string{"%d", "%016d", "%d, and a long common tail"} {
		var hashes []uint64
		for i := range 2 * keys {
			hashes = append(hashes, hashKey(fmt.Appendf(nil, format, i)))
		}
		filter, passed := (&base.Decoder{Rest: appendBloom(nil, hashes[:keys])}).Bytes(), 0
		for i, hash := range hashes {
			if (*bloomLine)(filter[lineOffset(hash, len(filter)):]).mayContain(hash) {
				passed++
			} else if i < keys {
				t.Fatalf("key %d is missing", i)
			}
		}
		if wrong := passed - keys; wrong > keys*15/1000 {
			t.Errorf("%q: %d of %d absent keys pass", format, wrong, keys)
		}
	}
}

func TestStampsEstimateTheShareOfBytes(t *testing.T) {
	const count = 10_000
	for name, stampOf := range map[string]func(i uint64) (oldest, newest uint64){
		"rising":    func(i uint64) (uint64, uint64) { return i, i },
		"scattered": func(i uint64) (uint64, uint64) { return i * 7919 % count, i * 7919 % count },
		"packed":    func(uint64) (uint64, uint64) { return 0, count - 1 },
	} {
		var sampler stampSampler
		for i := range uint64(count) {
			oldest, newest := stampOf(i)
			sampler.add(oldest, newest, 50)
		}
		stamps := sampler.quantiles()
		if len(stamps) != base.StampQuantiles+1 || stamps[0] != 0 || stamps[base.StampQuantiles] != count-1 {
			t.Errorf("%s: the stamps are %v", name, stamps)
		}
		for i, stamp := range stamps {
			if math.Abs(float64(stamp)/count-float64(i)/base.StampQuantiles) > 0.1 {
				t.Errorf("%s: the stamp at eighth %d is %d of %d", name, i, stamp, count)
			}
		}
	}
}
