package budget

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"runtime"
	"sync"
	"testing"

	"github.com/tidemark/tidemark/internal/files"
	"github.com/tidemark/tidemark/vfs"
)

const limit = 1000

func newBudget(t *testing.T) *Budget {
	dir, err := files.Open("db", files.Options{FS: vfs.NewMem(), Logger: slog.New(slog.NewTextHandler(io.Discard, nil))})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = dir.Close() })
	return New(context.Background(), limit, dir)
}

func nothingBehind() *Work { return nil }

// stalled starts a writer, and returns once it has looked at the pressure and the last failure.
func stalled(t *testing.T, b *Budget, compaction *Work) <-chan error {
	t.Helper()
	result, looks := make(chan error, 1), make(chan struct{}, 100)
	go func() {
		result <- b.Admit(1, func() *Work {
			looks <- struct{}{}
			return compaction
		})
	}()
	for seen := 0; seen < 3; { // Once in Admit, and twice in the stall.
		b.wake()
		select {
		case err := <-result:
			t.Fatalf("the writer did not wait: %v", err)
		case <-looks:
			seen++
		default:
			runtime.Gosched()
		}
	}
	return result
}

func TestManyLargeWritersStayWithinTheBudget(t *testing.T) {
	const writers, batchBytes = 50, limit / 4
	b := newBudget(t)
	var committing sync.Mutex
	var peak int64
	done := make(chan error)
	for range writers {
		go func() {
			err := b.Admit(batchBytes, nothingBehind)
			runtime.Gosched()
			committing.Lock()
			b.Charge(batchBytes)
			peak = max(peak, b.Bytes())
			committing.Unlock()
			b.Return(batchBytes)
			done <- err
		}()
	}
	for left := writers; left > 0; {
		select {
		case err := <-done:
			if err != nil {
				t.Fatal(err)
			}
			left--
		case <-b.FlushDue:
			committing.Lock()
			b.Freeze()
			committing.Unlock()
			runtime.Gosched()
			b.FreeFrozen()
		}
	}
	if peak > limit+batchBytes || b.admitted.Load() != 0 {
		t.Errorf("the memtables reached %d bytes of %d, and %d stay set aside", peak, limit, b.admitted.Load())
	}
}

func TestABatchLargerThanTheBudgetGoesAlone(t *testing.T) {
	b := newBudget(t)
	if err := b.Admit(10*limit, nothingBehind); err != nil {
		t.Fatal(err)
	}
	second := stalled(t, b, nil)
	b.Return(10 * limit)
	if err := <-second; err != nil {
		t.Fatal(err)
	}
}

func TestWhatEndsAStall(t *testing.T) {
	cause := errors.New("the cause")
	for name, c := range map[string]struct {
		end  func(b *Budget, w *Work, drop context.CancelCauseFunc)
		want error
	}{
		"catching up":       {func(b *Budget, w *Work, _ context.CancelCauseFunc) { b.SetBacklog(w, 0.5) }, nil},
		"a new failure":     {func(b *Budget, w *Work, _ context.CancelCauseFunc) { b.NoteTry(w, cause) }, cause},
		"a failed database": {func(b *Budget, _ *Work, _ context.CancelCauseFunc) { _ = b.dir.Fail(cause) }, cause},
		"a dropped family":  {func(_ *Budget, _ *Work, drop context.CancelCauseFunc) { drop(cause) }, cause},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBudget(t)
			life, drop := context.WithCancelCause(context.Background())
			defer drop(nil)
			compaction := &Work{Life: life}
			b.SetBacklog(compaction, 1)
			b.NoteTry(compaction, errors.New("a failure from before the wait"))
			writer := stalled(t, b, compaction)
			if err := b.Admit(0, nothingBehind); err != nil { // Other families' writers go on.
				t.Fatal(err)
			}
			c.end(b, compaction, drop)
			if err := <-writer; !errors.Is(err, c.want) {
				t.Errorf("the writer gets %v, want %v", err, c.want)
			}
			if stalls, _ := b.Stalls(); stalls != 1 || c.want != nil && b.admitted.Load() != 0 {
				t.Errorf("%d stalls, and %d bytes set aside", stalls, b.admitted.Load())
			}
		})
	}
}

func TestFullMemoryWaitsForTheFlushAndNotForACompaction(t *testing.T) {
	b, compaction := newBudget(t), &Work{Life: context.Background()}
	b.Charge(limit)
	b.Freeze()
	writer := stalled(t, b, compaction)
	b.NoteTry(compaction, io.ErrUnexpectedEOF)
	b.NoteTry(&b.Flushing, io.ErrShortWrite)
	if err := <-writer; !errors.Is(err, io.ErrShortWrite) {
		t.Fatalf("the writer gets %v", err)
	}
	writer = stalled(t, b, compaction)
	b.FreeFrozen()
	if err := <-writer; err != nil {
		t.Fatal(err)
	}
}
