package cq

import (
	"io/fs"
	"math"
	"testing"
)

// A chunkWatcher runs a function before each read of a chunk.
type chunkWatcher struct {
	partVisitor
	before func()
}

func (w chunkWatcher) VisitParts(key []byte, visit func([]byte) bool) error {
	w.before()
	return w.partVisitor.VisitParts(key, visit)
}

func (f *fixture) countChunkReads(during func()) (reads int) {
	parts := f.parts
	f.parts = chunkWatcher{parts, func() { reads++ }}
	during()
	f.parts = parts
	return reads
}

// beforeSecondChunk makes event happen in the middle of the next read.
func (f *fixture) beforeSecondChunk(event func()) {
	reads := 0
	f.parts = chunkWatcher{f.parts, func() {
		if reads++; reads == 2 {
			event()
		}
	}}
}

func TestPullAppendsToDst(t *testing.T) {
	f := newFixture(t)
	entries := entriesOf(f.fill(orders, 300))
	for _, c := range []struct {
		offset       int64
		limit, count int
		err          error
	}{
		{120, 20, 20, nil}, {5, 0, 0, nil}, {5, -1, 295, nil}, {5, math.MaxInt, 295, nil}, {300, 9, 0, nil},
		{301, 9, 0, ErrOutOfRange}, {math.MaxInt64, 9, 0, ErrOutOfRange}, {-1, 9, 0, ErrExpired}, {math.MinInt64, 9, 0, ErrExpired},
	} {
		want := []Entry{{Size: 1}}
		if c.count > 0 {
			want = append(want, entries[c.offset:][:c.count]...)
		}
		got, err := f.Pull([]Entry{{Size: 1}}, orders, c.offset, c.limit)
		wantError(t, err, c.err)
		wantSlice(t, "entries", got, want)
	}
}

func TestPullNeverMixesTwoHistories(t *testing.T) {
	f := newFixture(t)
	records := f.fill(orders, 300)
	rewritten := run(orders, 100, records[100].Entry.PhyOffset+7, 200)
	f.beforeSecondChunk(func() {
		must(t, f.Truncate(records[100].Entry.PhyOffset))
		f.append(rewritten...)
	})
	got, err := f.Pull(nil, orders, 0, -1)
	must(t, err)
	wantSlice(t, "entries", got, entriesOf(append(records[:100], rewritten...)))
}

func TestOvertakenPullIsNotDamage(t *testing.T) {
	for want, event := range map[error]func(*fixture) error{
		ErrExpired:    func(f *fixture) error { return f.Expire(1000 + 100*280) },
		ErrOutOfRange: func(f *fixture) error { return f.DeleteTopic(orders.Topic) },
	} {
		f := newFixture(t)
		f.fill(orders, 300)
		f.beforeSecondChunk(func() {
			must(t, event(f))
			f.compact()
		})
		_, err := f.Pull(nil, orders, 1, -1)
		wantError(t, err, want)
	}
}

func TestSlowSearchLeavesARestartedQueueAlone(t *testing.T) {
	f, restarted := newFixture(t), run(orders, 5, 1e6, 3)
	f.fill(orders, 300)
	must(t, f.Expire(1000+100*150))
	f.beforeSecondChunk(func() {
		must(t, f.Expire(1e6))
		f.append(restarted...)
	})
	f.wantBounds(orders, 150, 300) // As it was when the call began.
	f.wantRecords(restarted...)
}

func TestEntriesYieldsToTheEnd(t *testing.T) {
	f := newFixture(t)
	entries := entriesOf(f.fill(orders, 3*chunkEntries))
	for _, from := range []int64{0, 1, chunkEntries, 3*chunkEntries - 1, 3 * chunkEntries} {
		var got []Entry
		for e, err := range f.Entries(orders, from) {
			must(t, err)
			got = append(got, e)
		}
		wantSlice(t, "entries", got, entries[from:])
	}
}

// fillTagged gives entry i the tag i%period.
func (f *fixture) fillTagged(count, period int64) {
	records := run(orders, 0, 1000, count)
	for i := range count {
		records[i].Entry.TagsCode = i % period
	}
	f.appendInBatches(records)
}

func TestPullTags(t *testing.T) {
	f := newFixture(t)
	f.fillTagged(2000, 500)
	for name, c := range map[string]struct {
		offset int64
		opts   PullOptions
		want   []int64
		next   int64
	}{
		"the default budget":           {0, PullOptions{Tags: []int64{3, 400}}, []int64{3, 400, 503}, 800},
		"no match makes progress":      {10, PullOptions{Tags: []int64{9999}, Budget: 1}, nil, 11},
		"no budget":                    {0, PullOptions{Tags: []int64{7}, Budget: -1}, []int64{7, 507, 1007, 1507}, 2000},
		"a limit above the budget":     {0, PullOptions{Tags: []int64{7}, Limit: 1008}, []int64{7, 507, 1007}, 1008},
		"the limit":                    {0, PullOptions{Tags: []int64{7, 8, 9}, Limit: 2}, []int64{7, 8}, 9},
		"bytes":                        {0, PullOptions{Tags: []int64{1, 3, 5}, MaxBytes: 200}, []int64{1, 3}, 5},
		"the first match is never cut": {4, PullOptions{MaxBytes: 1}, []int64{4}, 5},
		"the low 32 bits":              {0, PullOptions{Tags: []int64{1<<32 + 6}, Budget: 9}, []int64{6}, 9},
		"the end":                      {2000, PullOptions{}, nil, 2000},
	} {
		entries, next, err := f.PullTags(nil, orders, c.offset, &c.opts)
		must(t, err)
		var offsets []int64
		for _, e := range entries {
			offsets = append(offsets, e.Offset)
		}
		wantSlice(t, name, offsets, c.want)
		wantEqual(t, name+": next", next, c.next)
	}
	entries, _, err := f.PullTags(nil, orders, 0, nil)
	must(t, err)
	wantEqual(t, "entries by default", len(entries), 32)
}

func TestEstimate(t *testing.T) {
	f := newFixture(t)
	f.fillTagged(50_000, 10)
	for _, c := range []struct {
		from, to    int64
		tags        []int64
		want, slack int64
	}{
		{math.MinInt64, math.MaxInt64, nil, 50_000, 0}, {9, 3, nil, 0, 0}, {49_000, 90_000, []int64{1}, 100, 0},
		{127, 20_127, []int64{1, 2}, 4000, 0}, {0, 50_000, []int64{1}, 5000, 100}, {0, 50_000, []int64{11}, 0, 0},
	} {
		reads := f.countChunkReads(func() {
			got, err := f.Estimate(orders, c.from, c.to, c.tags...)
			if err != nil || got < c.want-c.slack || got > c.want+c.slack {
				t.Errorf("%+v gave %d, %v", c, got, err)
			}
		})
		if reads > estimateSamples {
			t.Errorf("%+v read %d chunks", c, reads)
		}
	}
}

func TestSeekThroughTiesIsLogarithmic(t *testing.T) {
	f := newFixture(t)
	f.fillWithTimes(make([]int64, 1<<14)...)
	reads := f.countChunkReads(func() {
		f.wantSeek(orders, 0, Lower, 0)
		f.wantSeek(orders, 0, Upper, 1<<14-1)
	})
	if reads > 2*15 {
		t.Errorf("two searches read %d chunks", reads)
	}
}

func TestSeekStaysWithinBoundsWhenTimesFall(t *testing.T) {
	f := newFixture(t)
	f.fillWithTimes(99, 10, 30, 20, 40, 5)
	must(t, f.Expire(1100))
	for unixMilli := range int64(100) {
		if got, err := f.SeekTime(orders, unixMilli, Lower); err != nil || got < 1 || got > 6 {
			t.Errorf("Lower(%d) = %d, %v", unixMilli, got, err)
		}
		if got, err := f.SeekTime(orders, unixMilli, Upper); err == nil && (got < 1 || got > 5) {
			t.Errorf("Upper(%d) = %d", unixMilli, got)
		}
	}
	wantError(t, errorOf(f.SeekTime(orders, 0, Upper+1)), fs.ErrInvalid)
}
