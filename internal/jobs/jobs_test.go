package jobs

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/shape"
)

// parseRuns reads runs, oldest first, as "L2 a-c d-f | L0 b-e". an sstable has both of its letters,
// 100 bytes and stamps from 100 to 180, unless a word after a colon says otherwise.
func parseRuns(text string) (runs []shape.Run) {
	for i, words := range strings.Split(text, "|") {
		fields := strings.Fields(words)
		level, _ := strconv.Atoi(fields[0][1:])
		run := shape.Run{ID: uint64(i + 1), Level: level}
		for _, word := range fields[1:] {
			t := &shape.SSTable{
				ID: uint64(100*i + len(run.SSTables)), Bytes: 100, Entries: 10,
				Bounds: base.Span{Lower: []byte{word[0]}, Upper: []byte{word[2], 0}},
				Stamps: shape.Stamps{100, 110, 120, 130, 140, 150, 160, 170, 180},
			}
			switch strings.TrimPrefix(word[3:], ":") {
			case "small":
				t.Bytes = 1
			case "deletes":
				t.Deletes = 1
			case "erases":
				t.DeletedRanges, t.Erases = 1, []base.Span{t.Bounds}
			case "old":
				t.Stamps = shape.Stamps{1, 2, 3, 4, 5, 6, 7, 8, 9}
			case "swept":
				t.SweptMark = 140
			}
			run.SSTables = append(run.SSTables, t)
		}
		runs = append(runs, run)
	}
	return runs
}

func spell(sstables []*shape.SSTable) (text string) {
	for _, t := range sstables {
		text += fmt.Sprintf(" %c-%c", t.Bounds.Lower[0], t.Bounds.Upper[0])
	}
	return text
}

// outcome describes a job, and the runs after it if each merge wrote one sstable.
func outcome(job *Job, runs []shape.Run) string {
	if job == nil {
		return "nothing"
	}
	text := string(job.Reason)
	var outputs []*shape.SSTable
	for _, inputs := range job.Merges {
		output := *inputs[0].SSTables[0]
		for _, run := range inputs {
			output.Bounds = output.Bounds.Union(run.Bounds())
		}
		text, outputs = text+", merge"+spell(shape.SSTables(inputs)), append(outputs, &output)
	}
	if len(job.Merges) > 0 && job.Bottommost() {
		text += ", bottommost"
	}
	var after []string
	for _, run := range job.Apply(runs, outputs) {
		after = append(after, fmt.Sprintf("L%d%s", run.Level, spell(run.SSTables)))
	}
	return text + " => " + strings.Join(after, " | ")
}

func smallLeveled(t *testing.T) Picker {
	p, err := NewPicker(compaction.Leveled{L0Runs: 2, L1Bytes: 350, TableBytes: 100}, 0, nil)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// next returns the first job that is due.
func next(p Picker, f Family) *Job {
	due, _ := p.Due(f)
	return cmp.Or(Drop(f), due, Sweep(f, p.Layout()))
}

func overlapping(span base.Span) func(*shape.SSTable) bool {
	return func(t *shape.SSTable) bool { return t.Bounds.Overlaps(span) }
}

func TestLeveledAndTideJobs(t *testing.T) {
	for _, c := range []struct {
		why, runs string
		shape     Family
		want      string
	}{
		{"nothing is due", "L1 a-c | L0 a-b", Family{}, "nothing"},
		{"inputs go oldest first", "L1 a-c x-z | L0 c-d | L0 b-c", Family{}, "level, merge a-c c-d b-c, bottommost => L1 a-d x-z"},
		{"level 1 is not jumped", "L3 a-z | L0 a-c | L0 b-d", Family{}, "level, merge a-c b-d => L3 a-z | L1 a-d"},
		{"disjoint sstables move", "L0 a-b | L0 c-d", Family{}, "level => L1 a-b c-d"},
		{"unless they must be filtered", "L0 a-b | L0 c-d", Family{MustFilter: true}, "level, merge a-b c-d, bottommost => L1 a-d"},
		{"or are small", "L1 a-a:small | L0 b-b:small | L0 c-d", Family{}, "level, merge a-a b-b, bottommost => L1 a-b c-d"},
		{"or have spent deletes", "L0 a-b:deletes | L0 c-d", Family{}, "level, merge a-b, bottommost => L1 a-b c-d"},
		{"deletes still needed move", "L2 a-a | L0 a-b:deletes | L0 c-d", Family{}, "level => L2 a-a | L1 a-b c-d"},
		{"no merge spans a link", "L1 m-n | L0 a-b x-y | L0 b-c y-z", Family{}, "level, merge a-b b-c, merge x-y y-z, bottommost => L1 a-c m-n x-z"},
		{"the cheapest sstable sinks", "L2 a-d g-h | L1 a-b c-d e-f g-h", Family{}, "level => L2 a-d e-f g-h | L1 a-b c-d g-h"},

		{"dead sstables go", "L1 a-b:old c-d | L0 a-b:old", Family{TideMark: 10}, "drop => L1 c-d"},
		{"the newest stamp is not yet dead", "L1 a-b:old", Family{TideMark: 9}, "sweep, merge a-b, bottommost => L1 a-b"},
		{"a dead sstable may hide another", "L1 a-z | L0 b-c:old", Family{TideMark: 10}, "sweep, merge b-c => L1 a-z | L0 b-c"},
		{"erased sstables go", "L1 a-b c-d e-g | L0 b-f:erases", Family{}, "drop => L1 a-b e-g | L0 b-f"},
		{"a quarter dead is too little", "L1 a-b", Family{TideMark: 120}, "nothing"},
		{"half dead is swept", "L1 a-b c-d e-f:swept", Family{TideMark: 141}, "sweep, merge a-b c-d, bottommost => L1 a-d e-f"},
	} {
		c.shape.Runs = parseRuns(c.runs)
		job := next(smallLeveled(t), c.shape)
		if got := outcome(job, c.shape.Runs); got != c.want {
			t.Errorf("%s: %s\n got %s\nwant %s", c.why, c.runs, got, c.want)
		}
	}
}

func TestManualJobTakesAllThatOverlapsItsInputs(t *testing.T) {
	runs := parseRuns("L2 a-c e-f x-z | L1 c-e | L0 f-g | L0 m-n")
	job := smallLeveled(t).Manual(Family{Runs: runs}, overlapping(base.Span{Upper: []byte("b")}))
	if got, want := outcome(job, runs), "manual, merge a-c e-f c-e f-g, bottommost => L2 a-g x-z | L0 m-n"; got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
	if job := smallLeveled(t).Manual(Family{Runs: runs}, overlapping(base.Span{Lower: []byte("p"), Upper: []byte("q")})); job != nil {
		t.Errorf("a range with no sstable gives %s", outcome(job, runs))
	}
}

func TestALinkedSSTableKeepsThePlaceThatItMovedToDuringTheJob(t *testing.T) {
	job := next(smallLeveled(t), Family{Runs: parseRuns("L0 a-b | L0 c-d")})
	moved := parseRuns("L0 a-b | L0 c-d")
	moved[1].SSTables[0].File = 7
	if after := job.Apply(moved, nil); len(after) != 1 || after[0].SSTables[1].File != 7 {
		t.Errorf("the runs are %+v", after)
	}
}

func TestErasAreSweptOnlyWhileMuchOfTheFamilyIsDead(t *testing.T) {
	for youngEras, swept := range map[int]bool{1: true, 8: false} {
		runs := parseRuns("L1 a-z:old" + strings.Repeat("| L1 a-z", youngEras))
		for i := range runs {
			runs[i].Era = uint64(i + 1)
		}
		if job := Sweep(Family{Runs: runs, TideMark: 7}, Layout{SSTableBytes: 100}); (job != nil) != swept {
			t.Errorf("with %d young eras: %s", youngEras, outcome(job, runs))
		}
	}
}

func TestRepackingTakesDeadAndScatteredFiles(t *testing.T) {
	in := func(file uint64, bytes, fileBytes int64) *shape.SSTable {
		return &shape.SSTable{ID: file, Place: shape.Place{File: file, FileBytes: fileBytes}, Bytes: bytes}
	}
	full, mostlyDead := in(1, 100_000, 100_000), in(2, 1000, 50_000)
	if got := Survivors([]*shape.SSTable{full, mostlyDead, in(3, 9000, 10_000)}, 1<<20); !slices.Equal(got, []*shape.SSTable{mostlyDead}) {
		t.Errorf("%d survivors would move, want one", len(got))
	}
	if got := Survivors([]*shape.SSTable{in(1, 1<<20, 1<<20), mostlyDead}, 1<<20); got != nil {
		t.Errorf("%d survivors would move for a twentieth of the space", len(got))
	}
	small := []*shape.SSTable{full, in(2, 9000, 9000)}
	for file := range uint64(maxSmallFiles) {
		if got := Scattered(small, 10_000, 1<<20); got != nil {
			t.Fatalf("%d of %d files would be gathered", len(got), len(small))
		}
		small = append(small, in(10+file, 10, 10))
	}
	if got := Scattered(small, 10_000, 1<<20); len(got) != maxSmallFiles {
		t.Errorf("%d files would be gathered, want the %d tiny ones", len(got), maxSmallFiles)
	}
}

func TestOutputGoesUnderRunsThatCameDuringTheJob(t *testing.T) {
	runs := parseRuns("L0 a-c | L0 b-d | L0 a-z")
	job := next(smallLeveled(t), Family{Runs: slices.Clone(runs[:2])})
	if got, want := outcome(job, runs), "level, merge a-c b-d, bottommost => L1 a-d | L0 a-z"; got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
}

func TestLeveledBacklogRunsFromThreeToSixTimesTheTrigger(t *testing.T) {
	for count, want := range map[int]float64{6: 0, 9: 0.5, 12: 1} {
		if got := smallLeveled(t).Backlog(parseRuns("L1 a-z" + strings.Repeat("| L0 a-z", count))); got != want {
			t.Errorf("%d runs at level 0 give %v, want %v", count, got, want)
		}
	}
}
