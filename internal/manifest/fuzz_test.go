package manifest

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/internal/alloctest"
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/jobs"
	"github.com/tidemark/tidemark/internal/shape"
	"github.com/tidemark/tidemark/vfs"
)

// Each line is a record. A manifest that loads can be written again, and every policy can work on it.
func FuzzManifest(f *testing.F) {
	f.Add(sampleRecords(f))
	for _, payload := range impossible {
		f.Add(payload)
	}
	f.Fuzz(func(t *testing.T, lines []byte) {
		mem := vfs.NewMem()
		writeRecords(t, mem, 1, bytes.Split(lines, []byte("\n"))...)
		var state *State
		var err error
		if used := alloctest.Bytes(func() { state, err = Load(mem, ".") }); used > alloctest.SlackBytes+1000*int64(len(lines)) {
			t.Fatalf("%d bytes made it allocate %d", len(lines), used)
		}
		if err != nil {
			if !errors.Is(err, base.ErrCorrupt) && !errors.Is(err, ErrNoDatabase) {
				t.Fatal(err)
			}
			return
		}
		must(t, Write(mem, base.ManifestFile.Name(2), state))
		if again, err := Load(mem, "."); err != nil || !again.Equal(state) {
			t.Fatalf("%+v became %+v, %v", state, again, err)
		}
		for _, family := range state.Families {
			pickJobs(t, family)
		}
	})
}

func pickJobs(t *testing.T, family Family) {
	described := jobs.Family{Runs: family.Runs, TideMark: family.TideMark, SinceLast: func(int) time.Duration { return time.Hour }}
	for i, policy := range []compaction.Policy{compaction.Tiered{}, compaction.Tiered{}, compaction.Leveled{L0Runs: 1}, compaction.Leveled{Eras: true}} {
		var needsFilter func(first, last uint64) bool
		if i == 0 {
			needsFilter = func(_, _ uint64) bool { return true }
		}
		p, err := jobs.NewPicker(policy, 1, needsFilter)
		must(t, err)
		due, _ := p.Due(described)
		manual := p.Manual(described, func(*shape.SSTable) bool { return true })
		for _, job := range []*jobs.Job{due, manual, jobs.Drop(described), jobs.Sweep(described, p.Layout())} {
			if job != nil {
				p.Arrange(job.Apply(family.Runs, nil))
			}
		}
	}
}

func sampleRecords(t testing.TB) (lines []byte) {
	state, header, eraser := &State{Families: map[uint32]Family{}}, Header{Application: "app", NextFamily: 2}, table(3)
	eraser.Erases = []base.Span{eraser.Bounds}
	info, kept := Info{Name: "a", Policy: "leveled", TideMark: 3}, table(2)
	for _, edit := range []Edit{
		{header, []Family{{info, []shape.Run{{ID: 1, Level: 1, SSTables: []*shape.SSTable{table(1), kept}}}}, {Info: Info{ID: 1}}}, nil},
		{header, []Family{{info, []shape.Run{{ID: 1, Level: 1, Era: 1, SSTables: []*shape.SSTable{kept}}, {ID: 2, SSTables: []*shape.SSTable{eraser}}}}}, []uint32{1}},
	} {
		payload, err := state.encode(edit)
		must(t, err)
		state.apply(edit)
		lines = append(append(lines, payload...), '\n')
	}
	return lines
}
