package commit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"runtime"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/batch"
	"github.com/tidemark/tidemark/internal/budget"
	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/internal/files"
	"github.com/tidemark/tidemark/internal/manifest"
	"github.com/tidemark/tidemark/internal/runs"
	"github.com/tidemark/tidemark/internal/views"
	"github.com/tidemark/tidemark/internal/walchain"
	"github.com/tidemark/tidemark/sstable"
	"github.com/tidemark/tidemark/vfs"
)

// fixture is a committer with two families, f and g, and no background work.
type fixture struct {
	*Committer
	t        *testing.T
	disk     *faultfs.FS
	f, g     *Target
	firstWAL uint64
}

func newFixture(t *testing.T) *fixture {
	disk := faultfs.New(vfs.NewMem())
	dir, err := files.Open(".", files.Options{FS: disk, Logger: slog.New(slog.NewTextHandler(io.Discard, nil))})
	want(t, err, nil)
	set := new(views.Set)
	x := &fixture{Committer: New(set, budget.New(context.Background(), 1<<30, dir), dir.Err), t: t, disk: disk}
	x.WAL = walchain.New(dir, walchain.Anchor{}, walchain.Replayed{})
	add := func(id uint32) *Target {
		set.Add(views.Contents{Info: manifest.Info{ID: id}, Runs: runs.NewLibrary(dir, 0).Pin(nil)})
		return &Target{ID: id, Name: fmt.Sprint(id), Slot: set.Slot(id)}
	}
	x.f, x.g = add(1), add(2)
	x.firstWAL = x.freeze().NextWAL
	t.Cleanup(func() {
		x.Close()
		_ = errors.Join(x.WAL.Close(), dir.Close()) // Some tests break the disk.
	})
	return x
}

func want(t *testing.T, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("error = %v, want %v", err, target)
	}
}

// setting returns a batch that sets each of some keys to its own name.
func setting(t *Target, keys ...string) *Batch {
	b := &Batch{Writes: len(keys), Targets: []*Target{t}}
	for _, key := range keys {
		b.Data = batch.Append(b.Data, sstable.KindSet, t.ID, []byte(key), []byte(key))
	}
	return b
}

// reading makes b the batch of a new transaction that has read a key of f.
func (x *fixture) reading(key string, b *Batch) *Batch {
	b.Txn = new(Txn)
	x.Begin(b.Txn)
	b.Txn.ReadsOf(x.f).AddKey([]byte(key))
	want(x.t, b.Txn.Validate(), nil)
	return b
}

func (x *fixture) commit(b *Batch) error {
	_, err := x.Commit(b)
	return err
}

// commitTogether queues batches in order while the lock is taken, and returns how each fared.
func (x *fixture) commitTogether(batches ...*Batch) []error {
	errs, done := make([]error, len(batches)), make(chan struct{})
	x.mu.Lock()
	for i, b := range batches {
		go func() {
			errs[i] = x.commit(b)
			done <- struct{}{}
		}()
		for x.queued() <= i {
			runtime.Gosched()
		}
	}
	x.mu.Unlock()
	for range batches {
		<-done
	}
	return errs
}

func (x *fixture) queued() int {
	x.queueMu.Lock()
	defer x.queueMu.Unlock()
	return len(x.queue)
}

func (x *fixture) freeze() *Generation {
	g, err := x.Freeze()
	want(x.t, err, nil)
	return g
}

func (x *fixture) now(t *Target) views.Moment {
	m, _ := x.views.Now(t.Slot)
	x.t.Cleanup(m.Release)
	return m
}

// shown returns those of the keys a to e that have a value at a moment.
func shown(m views.Moment) string {
	var keys strings.Builder
	for _, key := range "abcde" {
		m.GetInMemory([]byte{byte(key)}, func(part []byte) bool {
			keys.Write(part)
			return true
		})
	}
	return keys.String()
}

func (x *fixture) expect(t *Target, keys string) {
	x.t.Helper()
	if got := shown(x.now(t)); got != keys {
		x.t.Fatalf("family %s shows %q, want %q", t.Name, got, keys)
	}
}

// records returns the keys of each record in the WAL's first file.
func (x *fixture) records() (records []string) {
	anchor := walchain.Anchor{First: x.firstWAL}
	_, err := walchain.Replay(x.disk, ".", anchor, []uint64{x.firstWAL}, func(record []byte) error {
		records = append(records, "")
		return batch.Each(record, func(op *batch.Op) { records[len(records)-1] += string(op.Key[:1]) })
	})
	want(x.t, err, nil)
	return records
}

func span(lower, upper string) base.Span {
	return base.Span{Lower: []byte(lower), Upper: []byte(upper)}
}
