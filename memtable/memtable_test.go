package memtable

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/sstable"
)

// write is to one key, or else deletes a span. Its sequence number is its place in a list, from 1.
type write struct {
	kind       sstable.Kind
	key, value string
	span       *base.Span
}

func describe(parts [][]byte, kind sstable.Kind) string {
	return fmt.Sprintf("%q kind %d", parts, kind)
}

func history(writes []write, key string) string {
	var parts [][]byte
	for _, w := range slices.Backward(writes) {
		switch {
		case w.span != nil && w.span.Contains([]byte(key)), w.span == nil && w.key == key && w.kind == sstable.KindDelete:
			return describe(parts, sstable.KindDelete)
		case w.span == nil && w.key == key:
			if parts = append(parts, []byte(w.value)); w.kind == sstable.KindSet {
				return describe(parts, sstable.KindSet)
			}
		}
	}
	return describe(parts, sstable.KindMerge)
}

func get(v View, seq uint64, key string) (parts [][]byte, kind sstable.Kind) {
	kind = v.Get(seq, []byte(key), func(part []byte) bool {
		parts = append(parts, part)
		return true
	})
	return parts, kind
}

func TestEachViewShowsTheWritesOfItsMoment(t *testing.T) {
	keys := []string{"", "a", "a\x00", "b", "c, longer than a node holds", "d"}
	rapid.Check(t, func(t *rapid.T) {
		m, anyKey := New(nil), rapid.SampledFrom(keys)
		var writes []write
		var views []View
		for seq := range uint64(rapid.IntRange(1, 30).Draw(t, "writes")) {
			w := write{kind: sstable.Kind(rapid.IntRange(0, 2).Draw(t, "kind")), key: anyKey.Draw(t, "key")}
			w.value = strings.Repeat(fmt.Sprint(seq), rapid.SampledFrom([]int{1, 0, 100}).Draw(t, "size"))
			if rapid.IntRange(0, 3).Draw(t, "range") < 3 {
				m.Add(seq+1, Write{w.kind, []byte(w.key), []byte(w.value)})
			} else {
				if w.span = (&base.Span{Lower: []byte(w.key), Upper: []byte(anyKey.Draw(t, "upper"))}); w.span.Empty() {
					w.span.Upper = nil
				}
				m.DeleteRange(seq+1, w.span.Lower, w.span.Upper)
			}
			writes, views = append(writes, w), append(views, m.View())
		}
		for i, v := range views {
			checkView(t, v, writes[:i+1], keys)
		}
	})
}

func checkView(t *rapid.T, v View, writes []write, keys []string) {
	seq := uint64(len(writes))
	it := v.NewIter(seq)
	for _, key := range keys {
		want := history(writes, key)
		if got := describe(get(v, seq, key)); got != want {
			t.Fatalf("at %d, Get(%q) = %s, want %s", seq, key, got, want)
		}
		written := slices.ContainsFunc(writes, func(w write) bool { return w.span == nil && w.key == key })
		if found := it.SeekGE([]byte(key)) && string(it.Key()) == key; written && (!found || describe(it.Parts(nil)) != want) {
			t.Fatalf("at %d, a seek misses %q, or its parts are not %s", seq, key, want)
		}
		deleted := slices.ContainsFunc(writes, func(w write) bool { return w.span != nil && w.span.Contains([]byte(key)) })
		_, listed := base.FindSpan(base.AppendSpans(nil, v.DeletedRanges(nil)), []byte(key))
		first, some := base.FirstSpan(v.DeletedRanges([]byte(key)))
		if covered := some && first.Contains([]byte(key)); covered != deleted || listed != deleted {
			t.Fatalf("at %d, %q is deleted: %v, covered: %v, listed: %v", seq, key, deleted, covered, listed)
		}
		if parts, _ := get(v, seq, key); len(parts) > 0 && (!walkFinds(it, it.SeekGE(nil), it.Next, key) || !walkFinds(it, it.Last(), it.Prev, key)) {
			t.Fatalf("at %d, a walk jumps over %q", seq, key)
		}
	}
}

func walkFinds(it *Iter, found bool, step func() bool, key string) bool {
	for found && string(it.Key()) != key {
		found = step()
	}
	return found
}

func TestAWalkJumpsBetweenThePlacesWhereARangeIsRefilled(t *testing.T) {
	const dead, fresh, prefixes = 1000, 3 * maxRefillSpans, "abc"
	m, seq := New(nil), uint64(0)
	write := func(from, to int) (keys []string) {
		for n := from; n < to; n++ {
			for _, prefix := range prefixes {
				seq++
				keys = append(keys, fmt.Sprintf("%c%04d", prefix, n))
				m.Add(seq, Write{Kind: sstable.KindSet, Key: []byte(keys[len(keys)-1]), Value: []byte("v")})
			}
		}
		return keys
	}
	write(0, dead)
	seq++
	m.DeleteRange(seq, nil, nil)
	want := slices.Sorted(slices.Values(write(dead, dead+fresh)))

	it := m.View().NewIter(seq)
	walk := func(found bool, step func() bool) (live []string) {
		moves := 0
		for ; found; found = step() {
			moves++
			if parts, _ := it.Parts(nil); len(parts) > 0 {
				live = append(live, string(it.Key()))
			}
		}
		if moves > len(want)+len(prefixes) {
			t.Errorf("a walk over %d live keys took %d moves", len(want), moves)
		}
		return live
	}
	forward, backward := walk(it.SeekGE(nil), it.Next), walk(it.Last(), it.Prev)
	slices.Reverse(backward)
	if !slices.Equal(forward, want) || !slices.Equal(backward, want) {
		t.Errorf("forward %q, backward %q", forward, backward)
	}
}

func TestAWalkJumpsOverADeletedRange(t *testing.T) {
	m := New(&Options{OffHeap: true})
	defer m.Free()
	for seq := range uint64(1000) {
		m.Add(seq+1, Write{Kind: sstable.KindSet, Key: fmt.Appendf(nil, "%04d", seq)})
	}
	m.DeleteRange(1001, []byte("0001"), []byte("0999"))
	it, moves := m.View().NewIter(1001), 0
	for found := it.SeekGE(nil); found; found = it.Next() {
		moves++
	}
	for found := it.Last(); found; found = it.Prev() {
		moves++
	}
	if moves != 6 {
		t.Errorf("two walks over two live keys took %d moves", moves)
	}
}

func TestOperandsAreJoinedWhereThatShrinksThem(t *testing.T) {
	const operands = 5000
	count := func(parts [][]byte) (sum int) {
		for _, part := range parts {
			n, _ := strconv.Atoi(strings.TrimSpace(string(part)))
			sum += n
		}
		return sum
	}
	for _, shrinks := range []bool{true, false} {
		offered := 0
		m := New(&Options{Join: func(_ []byte, parts [][]byte, _ sstable.Kind) ([]byte, bool) {
			offered += len(parts)
			if shrinks {
				return []byte(strconv.Itoa(count(parts))), true
			}
			return fmt.Appendf(nil, "%*d", 30*len(parts), count(parts)), true
		}})
		for seq := range uint64(operands) {
			m.Add(seq+1, Write{sstable.KindMerge, []byte("k"), []byte("1")})
		}
		for _, seq := range []uint64{1, minJoinOperands - 1, minJoinOperands, 1000, operands} {
			parts, kind := get(m.View(), seq, "k")
			if count(parts) != int(seq) || kind != sstable.KindMerge || shrinks && len(parts) > minJoinOperands || offered > 2*operands {
				t.Errorf("at %d: %d parts add up to %d, of kind %d; %d were offered", seq, len(parts), count(parts), kind, offered)
			}
		}
	}
}

func TestKeepSortedLeavesAnIteratorLittleToDo(t *testing.T) {
	m := New(nil)
	for seq := range uint64(10_000) {
		m.Add(seq+1, Write{Kind: sstable.KindSet, Key: fmt.Append(nil, seq*7919%10_000)})
		m.KeepSorted()
	}
	if left := m.Keys() - m.order.tree.Len(); left >= maxUnsortedKeys {
		t.Errorf("%d keys are unsorted", left)
	}
}

// Keys are sorted 16 bytes at a time, padded with zeros, so long ties and trailing zeros are the hard cases.
func TestKeysAreOrderedWhateverTheyShare(t *testing.T) {
	for _, shared := range []int{0, 15, 16, 32, 127, 200} {
		random, m := rand.New(rand.NewPCG(uint64(shared), 0)), New(nil)
		var keys []string
		for seq := range uint64(1500) {
			key := strings.Repeat("p", shared)
			for range 4 {
				key += []string{"", "\x00", "a", "\xff", "0123456789abcdef", strings.Repeat("\x00", random.IntN(40))}[random.IntN(6)]
			}
			m.Add(seq+1, Write{sstable.KindSet, []byte(key), []byte(key)})
			if keys = append(keys, key); seq%500 == 499 { // The tree catches up in several steps.
				slices.Sort(keys)
				keys = slices.Compact(keys)
				checkOrder(t, m, seq+1, keys)
			}
		}
	}
}

func checkOrder(t *testing.T, m *Memtable, seq uint64, keys []string) {
	var each, forward, backward []string
	err := m.View().Each(func(_ []byte, parts [][]byte, _ sstable.Kind) error {
		each = append(each, string(parts[0]))
		return nil
	})
	it := m.View().NewIter(seq)
	for found := it.SeekGE(nil); found; found = it.Next() {
		forward = append(forward, string(it.Key()))
	}
	for found := it.Last(); found; found = it.Prev() {
		backward = append(backward, string(it.Key()))
	}
	slices.Reverse(backward)
	for name, got := range map[string][]string{"Each": each, "Next": forward, "Prev": backward} {
		if err != nil || !slices.Equal(got, keys) || m.Keys() != len(keys) {
			t.Fatalf("%s gives %d keys of %d, or in another order; %v", name, len(got), len(keys), err)
		}
	}
	for i, key := range keys[1:] {
		if !it.SeekLT([]byte(key)) || string(it.Key()) != keys[i] || !it.SeekGE([]byte(keys[i]+"\x00")) || string(it.Key()) != key {
			t.Fatalf("seeks between %q and %q go wrong", keys[i], key)
		}
	}
}

func TestTrimmingAgainAndAgainKeepsOneFragment(t *testing.T) {
	m := New(nil)
	for seq := range uint64(100) {
		m.DeleteRange(seq+1, nil, []byte{byte(seq)})
	}
	if got := base.AppendSpans(nil, m.View().DeletedRanges(nil)); len(got) != 1 {
		t.Errorf("the fragments are %q", got)
	}
}

func TestReadersKeepUpWithAGrowingIndex(t *testing.T) {
	const keys = 20_000
	m := New(&Options{OffHeap: true})
	view := m.View()
	var visible atomic.Uint64
	go func() {
		for seq := uint64(1); seq <= 2*keys; seq++ {
			m.Add(seq, Write{sstable.KindSet, []byte(fmt.Sprint("key number ", (seq+1)/2)), []byte(strconv.FormatUint(seq, 10))})
			visible.Store(seq)
		}
	}()
	for seq := uint64(0); seq < 2*keys; {
		if seq = visible.Load(); seq == 0 {
			continue
		}
		key, it := fmt.Sprint("key number ", (seq+1)/2), view.NewIter(seq)
		want := describe([][]byte{[]byte(fmt.Sprint(seq))}, sstable.KindSet)
		if got := describe(get(view, seq, key)); got != want || !it.SeekGE([]byte(key)) || describe(it.Parts(nil)) != want {
			t.Fatalf("at %d, %q has %s", seq, key, got)
		}
	}
}
