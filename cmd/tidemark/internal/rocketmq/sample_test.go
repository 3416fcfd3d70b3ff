package rocketmq_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/cmd/tidemark/internal/rocketmq"
	"github.com/tidemark/tidemark/cq"
	"github.com/tidemark/tidemark/lsm"
)

// The sample was written by RocketMQ, and its answers read back through RocketMQ.
const (
	sampleDir       = "../../../../../shared/testdata/rocketmq-store"
	sampleFileBytes = 65536
	sampleEnd       = 291170
)

func readSample(t *testing.T, name string) []byte {
	t.Helper()
	if _, err := os.Stat(sampleDir); err != nil {
		t.Skip(err)
	}
	data, err := os.ReadFile(filepath.Join(sampleDir, name))
	must(t, err)
	return data
}

func sampleLines[T any](t *testing.T, name string) (lines []T) {
	for decoder := json.NewDecoder(bytes.NewReader(readSample(t, name))); decoder.More(); {
		var line T
		must(t, decoder.Decode(&line))
		lines = append(lines, line)
	}
	return lines
}

// sampleIndex returns RocketMQ's entries for the messages in [from, to).
func sampleIndex(t *testing.T, from, to int64) (records []cq.Record) {
	type line struct {
		Topic     string
		Queue     int32
		Offset    int64
		PhyOffset int64 `json:"phy_offset"`
		Size      int32
		TagsCode  int64 `json:"tags_code"`
		StoreTime int64 `json:"store_time"`
	}
	for _, l := range sampleLines[line](t, "expected-index.jsonl") {
		if from <= l.PhyOffset && l.PhyOffset+int64(l.Size) <= to {
			records = append(records, cq.Record{Queue: cq.Queue{Topic: l.Topic, ID: l.Queue}, Entry: cq.Entry{
				Offset: l.Offset, PhyOffset: l.PhyOffset, Size: l.Size, TagsCode: l.TagsCode, StoreTime: l.StoreTime,
			}})
		}
	}
	return records
}

// sampleLog copies the files of the sample from the one at from, as they were when the log ended at to.
func sampleLog(t *testing.T, from, to int64) string {
	dir := t.TempDir()
	for start := from; start < to; start += sampleFileBytes {
		data := readSample(t, filepath.Join("commitlog", offsetName(start)))
		clear(data[min(to-start, sampleFileBytes):])
		must(t, os.WriteFile(filepath.Join(dir, offsetName(start)), data, 0o644))
	}
	return dir
}

func TestSampleGivesRocketMQsIndex(t *testing.T) {
	want, ix := sampleIndex(t, 0, sampleEnd), newIndex(t)
	if stats := ix.mustIndex(sampleDir); stats.Entries != 1323 || stats.Messages != 1203-25-33 {
		t.Errorf("stats = %+v", stats)
	}
	ix.wantRecords(want)
	if stats := ix.mustIndex(filepath.Join(sampleDir, "commitlog")); stats != (rocketmq.Stats{}) {
		t.Errorf("a second run did %+v", stats)
	}
	ix.wantRecords(want)
	ix.wantWarnings()
}

func TestSampleInTwoGoes(t *testing.T) {
	all := sampleIndex(t, 0, sampleEnd)
	cuts := []int64{sampleFileBytes, 3 * sampleFileBytes}
	for i := 0; i < len(all); i += 97 {
		// Between records, and inside the header and the properties of one.
		cuts = append(cuts, all[i].Entry.PhyOffset+[]int64{int64(all[i].Entry.Size), 40, int64(all[i].Entry.Size) - 3}[i%3])
	}
	for _, cut := range cuts {
		ix := newIndex(t)
		if _, err := ix.index(sampleLog(t, 0, cut)); err != nil && !errors.Is(err, rocketmq.ErrUnfinished) {
			t.Fatalf("cut at %d: %v", cut, err)
		}
		ix.wantRecords(sampleIndex(t, 0, cut))
		ix.reopen()
		ix.mustIndex(sampleDir)
		ix.wantRecords(all)
		ix.warnings = slices.DeleteFunc(ix.warnings, func(w string) bool { return strings.Contains(w, "last file is full") })
		ix.wantWarnings()
	}
}

func TestSampleLosesItsTail(t *testing.T) {
	all := sampleIndex(t, 0, sampleEnd)
	for i := 5; i < len(all); i += 250 {
		ix, cut := newIndex(t), all[i].Entry.PhyOffset
		ix.mustIndex(sampleDir)
		ix.mustIndex(sampleLog(t, 0, cut))
		ix.wantRecords(sampleIndex(t, 0, cut))
		ix.wantWarnings("lost its tail")
		ix.mustIndex(sampleDir)
		ix.wantRecords(all)
	}
}

type query struct {
	Op, Topic, Status             string
	MinPhy                        int64 `json:"min_phy"`
	Queue                         int32
	Min, Max, Offset, Next, Lower int64
	Time                          int64
	Upper                         *int64
	Count                         int
	Offsets                       []int64
}

// askAll checks every answer that RocketMQ gave at the store's mark.
func askAll(t *testing.T, store *cq.Store) {
	t.Helper()
	asked := map[string]int{}
	for _, q := range sampleLines[query](t, "expected-queries.jsonl") {
		if q.MinPhy == store.MinPhyOffset() {
			asked[q.Op]++
			if !q.holds(t, store) {
				t.Errorf("the store disagrees with %+v", q)
			}
		}
	}
	if asked["bounds"] != 37 || asked["pull"] == 0 || asked["time"] == 0 || len(asked) != 3 {
		t.Errorf("asked %v", asked)
	}
}

func (q query) holds(t *testing.T, store *cq.Store) bool {
	queue := cq.Queue{Topic: q.Topic, ID: q.Queue}
	switch q.Op {
	case "bounds":
		first, next, err := store.Bounds(queue)
		return err == nil && first == q.Min && next == q.Max
	case "time":
		lower, err := store.SeekTime(queue, q.Time, cq.Lower)
		must(t, err)
		upper, err := store.SeekTime(queue, q.Time, cq.Upper)
		if q.Upper == nil {
			return lower == q.Lower && errors.Is(err, lsm.ErrNotFound)
		}
		return lower == q.Lower && err == nil && upper == *q.Upper
	}
	wantErr := map[string]error{"OFFSET_TOO_SMALL": cq.ErrExpired, "OFFSET_OVERFLOW_BADLY": cq.ErrOutOfRange}[q.Status]
	entries, err := store.Pull(nil, queue, q.Offset, q.Count)
	tagged, next, taggedErr := store.PullTags(nil, queue, q.Offset, &cq.PullOptions{Limit: q.Count})
	return errors.Is(err, wantErr) && errors.Is(taggedErr, wantErr) && next == q.Next && slices.Equal(entries, tagged) &&
		slices.EqualFunc(entries, q.Offsets, func(e cq.Entry, offset int64) bool { return e.Offset == offset })
}

func TestSampleAnswersQueriesAsRocketMQDoes(t *testing.T) {
	ix := newIndex(t)
	for _, start := range []int64{0, 2 * sampleFileBytes} {
		ix.mustIndex(sampleLog(t, start, sampleEnd))
		if mark := ix.store.MinPhyOffset(); mark != start {
			t.Fatalf("the mark is %d, want %d", mark, start)
		}
		askAll(t, ix.store)
		must(t, ix.store.Compact(context.Background()))
		ix.reopen()
		askAll(t, ix.store)
	}
}

func unpackClassicQueues(t *testing.T) string {
	dir := t.TempDir()
	unzipped, err := gzip.NewReader(bytes.NewReader(readSample(t, "classic-queues.tar.gz")))
	must(t, err)
	for archive := tar.NewReader(unzipped); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return dir
		}
		must(t, err)
		if header.Typeflag == tar.TypeReg && filepath.IsLocal(header.Name) {
			data, err := io.ReadAll(archive)
			must(t, err)
			writeFile(t, filepath.Join(dir, header.Name), data)
		}
	}
}

func TestClassicQueuesGiveTheEndsThatATrimmedLogLacks(t *testing.T) {
	const start = 2 * sampleFileBytes
	classic, log := unpackClassicQueues(t), sampleLog(t, start, sampleEnd)
	ends, err := rocketmq.ReadExpiredEnds(context.Background(), classic, start)
	must(t, err)
	for _, indexedBefore := range []bool{false, true} {
		ix := newIndex(t)
		if indexedBefore {
			ix.mustIndex(log)
			ix.wantBounds("early_only", 0, 0, 0)
		}
		ix.options.ExpiredEnds = ends
		for range 2 {
			ix.mustIndex(log)
			ix.wantRecords(sampleIndex(t, start, sampleEnd))
			askAll(t, ix.store)
		}
	}

	// Queues that were rebuilt from this log start with filler, and none of them has expired.
	ends, err = rocketmq.ReadExpiredEnds(context.Background(), filepath.Join(classic, "consumequeue-rebuilt"), start)
	if err != nil || len(ends) != 0 {
		t.Errorf("the rebuilt queues gave %v, %v", ends, err)
	}
}
