package lifetime

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/tidemark/tidemark/internal/base"
)

func TestEndCancelsWorkAndWaitWaitsForIt(t *testing.T) {
	l := New()
	task, done, err := l.Task(context.Background())
	if err != nil {
		t.Fatal(err)
	}
	var finished atomic.Bool
	go func() {
		<-task.Done()
		finished.Store(true)
		done()
	}()
	if !l.End() || l.End() {
		t.Error("only the first End should report true")
	}
	l.Wait()
	if !finished.Load() || !errors.Is(context.Cause(task), base.ErrClosed) {
		t.Errorf("finished = %v, with the cause %v", finished.Load(), context.Cause(task))
	}
	if l.Go(func() { t.Error("work ran after End") }) || !errors.Is(l.Enter(), base.ErrClosed) {
		t.Error("new work was accepted after End")
	}
}
