package shape

import (
	"math"
	"slices"
	"testing"

	"github.com/tidemark/tidemark/internal/base"
)

func table(lower, upper []byte) *SSTable {
	return &SSTable{Place: Place{FileBytes: 1}, Bytes: 1, Bounds: base.Span{Lower: lower, Upper: upper}}
}

func TestSearchesAgreeWithAScan(t *testing.T) {
	run := Run{ID: 1, SSTables: []*SSTable{table([]byte{1}, []byte{3}), table([]byte{3}, []byte{4}), table([]byte{6}, nil)}}
	for lower := range byte(8) {
		for _, upper := range [][]byte{{lower + 1}, {lower + 2}, {lower + 4}, nil} {
			span := base.Span{Lower: []byte{lower}, Upper: upper}
			want := slices.DeleteFunc(slices.Clone(run.SSTables), func(t *SSTable) bool { return !t.Bounds.Overlaps(span) })
			if from, to := run.Within(span); !slices.Equal(run.SSTables[from:to], want) || Overlaps([]Run{{}, run}, span) != (len(want) > 0) {
				t.Errorf("%v is within sstables [%d, %d)", span, from, to)
			}
		}
		if got := MayHold([]Run{{}, run}, []byte{lower}); got == slices.Contains([]byte{0, 4, 5}, lower) {
			t.Errorf("MayHold(%d) = %v", lower, got)
		}
	}
}

func TestCheck(t *testing.T) {
	a, b := table([]byte("a"), []byte("b")), table([]byte("b"), nil)
	if err := (Run{ID: 1, SSTables: []*SSTable{a, b}}).Check(); err != nil {
		t.Errorf("sstables that touch: %v", err)
	}
	for name, run := range map[string]Run{
		"no ID":          {SSTables: []*SSTable{a}},
		"negative level": {ID: 1, Level: -1, SSTables: []*SSTable{a}},
		"no sstable":     {ID: 1},
		"no bytes":       {ID: 1, SSTables: []*SSTable{{}}},
		"no keys":        {ID: 1, SSTables: []*SSTable{table([]byte("a"), []byte("a"))}},
		"past its file":  {ID: 1, SSTables: []*SSTable{{Place: Place{Offset: 1, FileBytes: 1}, Bytes: 1}}},
		"out of order":   {ID: 1, SSTables: []*SSTable{b, a}},
	} {
		if run.Check() == nil {
			t.Errorf("a run with %s passes", name)
		}
	}
}

func TestStampsGiveTheShareBelowAMark(t *testing.T) {
	stamps := Stamps{0, 100, 200, 300, 400, 500, 600, 700, 800}
	for mark := uint64(0); mark <= 800; mark += 50 {
		if got := stamps.ShareBelow(mark); math.Abs(got-float64(mark)/800) > 0.01 {
			t.Errorf("the share below %d is %v", mark, got)
		}
	}
	if !stamps.Sound() || stamps[1:].Sound() || stamps.AllBelow(800) || !stamps.AllBelow(801) {
		t.Error("the stamps are misjudged")
	}
	run := Run{SSTables: []*SSTable{{Stamps: Stamps{2, 4}}, {Stamps: Stamps{5, 9}}}}
	if run.FirstPosition() != 2 || run.LastPosition() != 9 {
		t.Errorf("the run has the positions %d to %d", run.FirstPosition(), run.LastPosition())
	}
}
