package views

import (
	"io"
	"log/slog"
	"testing"

	"github.com/tidemark/tidemark/internal/files"
	"github.com/tidemark/tidemark/internal/manifest"
	"github.com/tidemark/tidemark/internal/runs"
	"github.com/tidemark/tidemark/memtable"
	"github.com/tidemark/tidemark/sstable"
	"github.com/tidemark/tidemark/vfs"
)

type fixture struct {
	Set
	noRuns *runs.Pinned
}

func newFixture(t *testing.T) *fixture {
	dir, err := files.Open(".", files.Options{FS: vfs.NewMem(), Logger: slog.New(slog.NewTextHandler(io.Discard, nil))})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = dir.Close() })
	return &fixture{noRuns: runs.NewLibrary(dir, 0).Pin(nil)}
}

func (f *fixture) add(id uint32) *Slot {
	f.Add(Contents{Info: manifest.Info{ID: id}, Runs: f.noRuns})
	return f.Slot(id)
}

// advance gives the slots a new view, whose epoch is the sequence number that comes with it.
func (f *fixture) advance(seq uint64, slots ...*Slot) {
	f.Change(slots, seq, func(_ int, c *Contents) { c.Epoch = seq })
}

func TestAMemtableIsFreedWithItsLastView(t *testing.T) {
	f := newFixture(t)
	slot, m := f.add(1), f.NewMemtable(memtable.Options{})
	m.Add(1, memtable.Write{Kind: sstable.KindSet, Key: []byte("k"), Value: []byte("v")})
	f.Change([]*Slot{slot}, 1, func(_ int, c *Contents) { c.Active = m.Layer() })
	reader, _ := f.Now(slot)
	var pin Pin
	f.Pin(&pin)
	m.Retire()

	for _, letGo := range []func(){func() { f.Remove(1) }, reader.Release, func() { f.Unpin(&pin) }} {
		if f.RetiredBytes() != m.Bytes() {
			t.Fatalf("%d bytes are retired while a view holds %d", f.RetiredBytes(), m.Bytes())
		}
		var value string
		reader.GetInMemory([]byte("k"), func(part []byte) bool {
			value = string(part)
			return true
		})
		if value != "v" || !reader.Active.NewIter(1).Last() {
			t.Fatalf("the held memtable shows %q", value)
		}
		letGo()
	}
	if f.RetiredBytes() != 0 {
		t.Errorf("%d bytes are retired after the last view has gone", f.RetiredBytes())
	}
}

func TestViewsAndTheirSequenceNumberChangeInOneStep(t *testing.T) {
	const changes = 20_000
	f := newFixture(t)
	slots := []*Slot{f.add(2), f.add(1)}
	go func() {
		for seq := range uint64(changes) {
			f.advance(seq+1, slots...)
		}
	}()
	for seq := uint64(0); seq < changes; {
		var pin Pin
		f.Pin(&pin)
		moments := f.Together(nil)
		if moments[0].Info.ID != 1 || moments[0].Seq != moments[1].Seq {
			t.Fatalf("Together = %+v", moments)
		}
		now, _ := f.Now(slots[0])
		pinned, _ := f.At(&pin, slots[1])
		for _, m := range append(moments, now, pinned) {
			if m.Epoch != m.Seq {
				t.Fatalf("the view of %d came with the sequence number %d", m.Epoch, m.Seq)
			}
			m.Release()
		}
		f.Unpin(&pin)
		seq = now.Seq
	}
}

func TestAPinTakesOnlyTheViewsThatAreReplaced(t *testing.T) {
	f := newFixture(t)
	busy, idle := f.add(1), f.add(2)
	pins := make([]Pin, 3)
	for i := range pins {
		f.Pin(&pins[i])
		f.advance(uint64(i+1), busy)
	}
	f.Unpin(&pins[1])
	late := f.add(3)
	f.advance(4, busy, late)
	f.Remove(1)

	for _, i := range []int{0, 2} {
		for slot, want := range map[*Slot]int{busy: i, idle: 0, late: 0} {
			m, exists := f.At(&pins[i], slot)
			if !exists || m.Epoch != uint64(want) || m.Seq != uint64(i) {
				t.Fatalf("pin %d shows %+v, want the view of %d", i, m, want)
			}
			m.Release()
		}
		if len(pins[i].replaced) != 2 {
			t.Errorf("pin %d holds %d views", i, len(pins[i].replaced))
		}
	}
	if _, exists := f.At(&pins[1], idle); exists {
		t.Error("a released pin still shows a family")
	}
	f.Pin(&pins[1])
	if _, exists := f.At(&pins[1], busy); exists || !busy.IsRemoved() {
		t.Error("a new pin shows a family that was removed")
	}
}
