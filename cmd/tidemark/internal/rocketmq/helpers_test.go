package rocketmq_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/cmd/tidemark/internal/rocketmq"
	"github.com/tidemark/tidemark/cq"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

// An index is a store in memory, and the warnings that filling it gave.
type index struct {
	t        *testing.T
	fs       vfs.FS
	store    *cq.Store
	options  rocketmq.Options
	warnings []string
}

func newIndex(t *testing.T) *index {
	ix := &index{t: t, fs: vfs.NewMem()}
	ix.options.Warn = func(message string) { ix.warnings = append(ix.warnings, message) }
	ix.open()
	t.Cleanup(func() { must(t, ix.store.Close()) })
	return ix
}

func (ix *index) open() {
	var err error
	ix.store, err = cq.Open("db", &cq.Options{Engine: lsm.Options{FS: ix.fs}})
	must(ix.t, err)
}

func (ix *index) reopen() {
	must(ix.t, ix.store.Close())
	ix.open()
}

func (ix *index) index(dir string) (rocketmq.Stats, error) {
	log, err := rocketmq.OpenLog(dir)
	if err != nil {
		return rocketmq.Stats{}, err
	}
	return rocketmq.Index(context.Background(), ix.store, log, ix.options)
}

func (ix *index) mustIndex(dir string) rocketmq.Stats {
	ix.t.Helper()
	stats, err := ix.index(dir)
	must(ix.t, err)
	return stats
}

// mustFail indexes dir, and expects target with each text in its message.
func (ix *index) mustFail(dir string, target error, texts ...string) {
	ix.t.Helper()
	_, err := ix.index(dir)
	if !errors.Is(err, target) {
		ix.t.Fatalf("got %v, want %v", err, target)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			ix.t.Errorf("%q is missing from: %v", text, err)
		}
	}
}

func (ix *index) records() (records []cq.Record) {
	topics, err := ix.store.Topics()
	must(ix.t, err)
	for _, topic := range topics {
		queues, err := ix.store.Queues(topic)
		must(ix.t, err)
		for _, queue := range queues {
			first, _, err := ix.store.Bounds(queue)
			must(ix.t, err)
			for entry, err := range ix.store.Entries(queue, first) {
				must(ix.t, err)
				records = append(records, cq.Record{Queue: queue, Entry: entry})
			}
		}
	}
	return records
}

// wantRecords checks that the live entries are just these, given in any order.
func (ix *index) wantRecords(lists ...[]cq.Record) {
	ix.t.Helper()
	got, want := ix.records(), slices.Concat(lists...)
	slices.SortFunc(want, func(a, b cq.Record) int {
		return cmp.Or(cmp.Compare(a.Queue.Topic, b.Queue.Topic), cmp.Compare(a.Queue.ID, b.Queue.ID),
			cmp.Compare(a.Entry.Offset, b.Entry.Offset))
	})
	for i := range max(len(got), len(want)) {
		if i >= len(got) || i >= len(want) || got[i] != want[i] {
			ix.t.Fatalf("got %d entries and want %d; number %d is %v, want %v",
				len(got), len(want), i, got[i:min(i+1, len(got))], want[i:min(i+1, len(want))])
		}
	}
}

func (ix *index) wantBounds(topic string, id int32, first, next int64) {
	ix.t.Helper()
	gotFirst, gotNext, err := ix.store.Bounds(cq.Queue{Topic: topic, ID: id})
	if err != nil || gotFirst != first || gotNext != next {
		ix.t.Errorf("bounds of %s/%d = [%d, %d), %v; want [%d, %d)", topic, id, gotFirst, gotNext, err, first, next)
	}
}

// wantWarnings checks the warnings since its last call: one with each text.
func (ix *index) wantWarnings(texts ...string) {
	ix.t.Helper()
	if !slices.EqualFunc(ix.warnings, texts, strings.Contains) {
		ix.t.Errorf("warnings = %q, want %q", ix.warnings, texts)
	}
	ix.warnings = nil
}

func offsetName(offset int64) string { return fmt.Sprintf("%020d", offset) }

func writeFile(t *testing.T, path string, data []byte) {
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, data, 0o644))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
