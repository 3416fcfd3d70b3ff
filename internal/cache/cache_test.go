package cache

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark/tidemark/internal/offheap"
)

func TestCacheCountsWhatItHoldsAndStaysWithinItsCapacity(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const capacity = 100
		c, slots, anySlot := New(capacity), make([]Slot[int64], 8), rapid.IntRange(0, 7)
		t.Repeat(map[string]func(*rapid.T){
			"put": func(t *rapid.T) {
				size, slot := rapid.Int64Range(1, capacity+10).Draw(t, "size"), &slots[anySlot.Draw(t, "slot")]
				e := NewEntry[int64](nil)
				e.Value = size
				slot.Put(c, e, size)
				if e.Value <= capacity && slot.entry.Load() == nil {
					t.Fatal("a value that fits was not kept")
				}
			},
			"get": func(t *rapid.T) { slots[anySlot.Draw(t, "slot")].Get() },
			"": func(t *rapid.T) {
				var held int64
				for i := range slots {
					if e := slots[i].entry.Load(); e != nil {
						held += e.Value
					}
				}
				if held != c.Bytes() || held > capacity {
					t.Fatalf("it holds %d bytes, and counts %d", held, c.Bytes())
				}
			},
		})
	})
}

func TestAValueInUseOutlastsAScan(t *testing.T) {
	c, slots := New(3), make([]Slot[int], 100)
	for i := range slots {
		slots[i].Put(c, NewEntry[int](nil), 1)
		if slots[0].Get() == nil {
			t.Fatalf("it was evicted by value %d", i)
		}
	}
}

func TestAPinKeepsMemoryPastEviction(t *testing.T) {
	const pageBytes = 4096
	c, slots := New(2*pageBytes), make([]Slot[int], 50)
	var first *Entry[int]
	for i := range slots {
		e := NewEntry[int](offheap.Alloc(pageBytes))
		e.Memory[0] = byte(i)
		slots[i].Put(c, e, 0)
		e.Unpin()
		if i == 0 {
			first = slots[0].Pin()
		}
	}
	if first.Memory[0] != 0 || slots[0].Pin() != nil {
		t.Errorf("the first page holds %d, or is still cached", first.Memory[0])
	}
	first.Unpin()
	c.Close()
	if first.pins.Load() != 0 || c.Bytes() != 0 || slots[len(slots)-1].Pin() != nil {
		t.Errorf("after Close, %d pins and %d bytes are left", first.pins.Load(), c.Bytes())
	}
}

func TestAValueOfMoreWorthLastsLongerBetweenReads(t *testing.T) {
	c, slots := New(4), make([]Slot[int], 10)
	for i := range slots {
		e := NewEntry[int](nil)
		if i == 0 {
			e.Worth = 4
		}
		slots[i].Put(c, e, 1)
		if i < 2 {
			slots[i].Get()
		}
	}
	if slots[0].Get() == nil || slots[1].Get() != nil {
		t.Error("the value of more worth was evicted, or the other was kept")
	}
}

func TestMuchMemoryOnTheHeapCountsTwice(t *testing.T) {
	c, slots := New(3*heapAllowanceBytes), make([]Slot[int], 3)
	for i := range slots {
		slots[i].Put(c, NewEntry[int](nil), heapAllowanceBytes)
	}
	if slots[0].Get() != nil || slots[1].Get() == nil || c.Bytes() != 3*heapAllowanceBytes {
		t.Errorf("it counts %d bytes, or holds other than the last two values", c.Bytes())
	}
}

func TestCopyLineGivesTheBytesOfACachedPage(t *testing.T) {
	c, slots := New(offheap.PageBytes), make([]Slot[int], 2)
	defer c.Close()
	var line [lineBytes]byte
	var first *Entry[int]
	var firstPage *page
	for i := range slots {
		e := NewEntry[int](offheap.Alloc(offheap.PageBytes))
		for at := range e.Memory {
			e.Memory[at] = byte(at + i)
		}
		slots[i].Put(c, e, 0)
		if !slots[i].CopyLine(&line, lineBytes) || !bytes.Equal(line[:], e.Memory[lineBytes:][:lineBytes]) {
			t.Errorf("slot %d gave %x", i, line)
		}
		if i == 0 {
			first, firstPage = e, slots[0].firstPage.Load()
		}
		e.Unpin()
	}
	if slots[0].copyLineOf(first, firstPage, &line, lineBytes) {
		t.Error("a page that was evicted during the read counted")
	}
	if slots[0].CopyLine(&line, lineBytes) {
		t.Error("an evicted page was read")
	}
}
