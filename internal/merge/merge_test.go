package merge

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/sstable"
)

type entry struct {
	key  []byte
	kind sstable.Kind
}

// list is a source whose every part is its name.
type list struct {
	name      []byte
	entries   []entry
	tombstone base.Span
	at, moves int
	err       error // It is reported at the end.
}

func (l *list) search(key []byte) int {
	i, _ := slices.BinarySearchFunc(l.entries, key, func(e entry, key []byte) int { return bytes.Compare(e.key, key) })
	return i
}

func (l *list) moveTo(i int) bool {
	l.at, l.moves = i, l.moves+1
	return i >= 0 && i < len(l.entries)
}

func (l *list) SeekGE(key []byte) bool { return l.moveTo(l.search(key)) }
func (l *list) SeekLT(key []byte) bool { return l.moveTo(l.search(key) - 1) }
func (l *list) Last() bool             { return l.moveTo(len(l.entries) - 1) }
func (l *list) Next() bool             { return l.moveTo(l.at + 1) }
func (l *list) Prev() bool             { return l.moveTo(l.at - 1) }
func (l *list) Key() []byte            { return l.entries[l.at].key }
func (l *list) Close()                 {}
func (l *list) Err() error             { return l.err }

func (l *list) Parts(dst [][]byte) ([][]byte, sstable.Kind) {
	if kind := l.entries[l.at].kind; kind != sstable.KindDelete {
		return append(dst, l.name), kind
	}
	return dst, sstable.KindDelete
}

func iterOver(lists ...*list) *Iter {
	var sources []Source
	for _, l := range lists {
		source := Source{Cursor: l}
		if l.tombstone.Lower != nil {
			source.Cover = func(key []byte) (base.Span, bool, error) { return l.tombstone, l.tombstone.Contains(key), nil }
		}
		sources = append(sources, source)
	}
	var it Iter
	it.Init(sources)
	return &it
}

func describe(key []byte, parts [][]byte, kind sstable.Kind) string {
	return fmt.Sprintf("%d: %s kind %d", key, parts, kind)
}

// lookUp reads one key the slow way.
func lookUp(lists []*list, key []byte) (parts [][]byte, kind sstable.Kind) {
	for _, l := range lists {
		if probe := *l; probe.SeekGE(key) && bytes.Equal(probe.Key(), key) {
			if parts, kind = probe.Parts(parts); kind != sstable.KindMerge {
				return parts, kind
			}
		}
		if l.tombstone.Lower != nil && l.tombstone.Contains(key) {
			return parts, sstable.KindDelete
		}
	}
	return parts, sstable.KindMerge
}

const keyCount = 8

func drawList(t *rapid.T, name byte) *list {
	l := &list{name: []byte{name}}
	for key := range byte(keyCount) {
		if kind := rapid.IntRange(-2, 2).Draw(t, "kind"); kind >= 0 {
			l.entries = append(l.entries, entry{[]byte{key}, sstable.Kind(kind)})
		}
	}
	if lower := rapid.ByteRange(0, 2*keyCount).Draw(t, "lower"); rapid.Bool().Draw(t, "tombstone") {
		if l.tombstone.Lower = []byte{lower}; rapid.Bool().Draw(t, "bounded") {
			l.tombstone.Upper = []byte{lower + rapid.ByteRange(1, 4).Draw(t, "width")}
		}
	}
	return l
}

// The iterator may pass over keys that have no parts, and must stop at every other.
func TestIterAgreesWithPointReads(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lists := []*list{drawList(t, 'a'), drawList(t, 'b'), drawList(t, 'c'), drawList(t, 'd')}
		it, at, found := iterOver(lists...), 0, false
		for range 40 {
			from, step := rapid.IntRange(0, keyCount).Draw(t, "key"), rapid.SampledFrom([]int{1, -1}).Draw(t, "direction")
			switch stepping := found && rapid.IntRange(0, 4).Draw(t, "seek") < 4; {
			case stepping && step > 0:
				from, found = at+1, it.Next()
			case stepping:
				from, found = at-1, it.Prev()
			case step > 0:
				found = it.SeekGE([]byte{byte(from)})
			case from == keyCount:
				from, found = from-1, it.Last()
			default:
				from, found = from-1, it.SeekLT([]byte{byte(from)})
			}
			for at = from; at >= 0 && at < keyCount && (!found || at != int(it.Key()[0])); at += step {
				if parts, _ := lookUp(lists, []byte{byte(at)}); len(parts) > 0 {
					t.Fatalf("going by %d from %d, it missed %d", step, from, at)
				}
			}
			if !found {
				continue
			}
			parts, kind := lookUp(lists, []byte{byte(at)})
			if got, want := describe(it.Key(), it.Parts, it.Kind), describe([]byte{byte(at)}, parts, kind); got != want {
				t.Fatalf("it is at %s, want %s", got, want)
			}
		}
	})
}

func TestADeletedRangeIsSkippedInOneSeek(t *testing.T) {
	older := &list{}
	for key := range byte(200) {
		older.entries = append(older.entries, entry{[]byte{key}, sstable.KindSet})
	}
	it := iterOver(&list{tombstone: base.Span{Lower: []byte{1}, Upper: []byte{199}}}, older)
	for found := it.SeekGE(nil); found; {
		found = it.Next()
	}
	for found := it.Last(); found; {
		found = it.Prev()
	}
	if older.moves > 8 {
		t.Errorf("two scans of two live keys took %d moves", older.moves)
	}
}

func TestAFailedSourceEndsTheWalk(t *testing.T) {
	failure := errors.New("unreadable")
	it := iterOver(&list{err: failure}, &list{entries: []entry{{[]byte("stale"), sstable.KindSet}}})
	if it.SeekGE(nil) || it.Last() || !errors.Is(it.Err(), failure) {
		t.Errorf("it went on, with the error %v", it.Err())
	}
}

type concat struct{}

func (concat) Merge(dst, _ []byte, oldestFirst [][]byte, _ bool) ([]byte, error) {
	return append(dst, bytes.Join(oldestFirst, nil)...), nil
}

func TestResolverLeavesOutTheDead(t *testing.T) {
	lastDigit := func(_, value []byte) (uint64, uint64) { return 0, uint64(value[len(value)-1] - '0') }
	for _, c := range []struct {
		newestFirst string
		kind, left  sstable.Kind
		want        string
	}{
		{"7 6 5", sstable.KindSet, sstable.KindSet, "567"},
		{"7 1 5", sstable.KindSet, sstable.KindSet, "57"},
		{"7 1", sstable.KindSet, sstable.KindDelete, "7"},
		{"7 1", sstable.KindMerge, sstable.KindMerge, "7"},
		{"1", sstable.KindSet, sstable.KindDelete, ""},
		{"2 1", sstable.KindMerge, sstable.KindMerge, ""},
		{"", sstable.KindDelete, sstable.KindDelete, ""},
	} {
		r := Resolver{Merger: concat{}, Stamp: lastDigit, TideMark: 5}
		_, left := r.Live(nil, bytes.Fields([]byte(c.newestFirst)), c.kind)
		value, found, err := r.Value(nil, bytes.Fields([]byte(c.newestFirst)), c.kind)
		if err != nil || left != c.left || string(value) != c.want || found != (c.want != "") {
			t.Errorf("%+v: kind %d, value %q, %v, %v", c, left, value, found, err)
		}
	}
}
