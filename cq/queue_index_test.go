package cq

import (
	"testing"

	"pgregory.net/rapid"
)

func TestTableMatchesMap(t *testing.T) {
	var names []Queue
	for i := range int32(40) {
		names = append(names, Queue{string('a' + i%5), i / 5})
	}
	rapid.Check(t, func(t *rapid.T) {
		got, want := queueIndex{}, map[Queue]*queue{}
		for _, name := range rapid.SliceOfN(rapid.SampledFrom(names), 50, 150).Draw(t, "toggled") {
			if q := want[name]; q != nil {
				got.remove(q)
				delete(want, name)
			} else {
				got, want[name] = got.withRoom(1), newQueue(name, extent{})
				got.put(want[name])
			}
			for _, name := range names {
				if got.find(name) != want[name] || got.count != len(want) {
					t.Fatalf("the index of %d differs from the map of %d at %v", got.count, len(want), name)
				}
			}
		}
	})
}

// With this many names, some differ only in topic or only in ID and yet meet with the same tag.
func TestFindAllAgreesWithFind(t *testing.T) {
	var records []Record
	for i := range 20_000 {
		records = append(records, Record{Queue: lightQueue(i)}, Record{Queue: Queue{"t", int32(i)}})
	}
	queues := new(queueIndex).withRoom(len(records) / 2)
	wantSlice(t, "queues of an empty index", new(queueIndex).findAll(nil, records[:99]), make([]*queue, 99))
	want := make([]*queue, len(records))
	for i, r := range records[:len(records)/2] {
		want[i] = newQueue(r.Queue, extent{})
		queues.put(want[i])
	}
	wantSlice(t, "queues", queues.findAll(nil, records), want)
}
