package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tidemark/tidemark/cq"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/mq"
)

func TestEachOrderIsBilledOnce(t *testing.T) {
	dir, out := t.TempDir(), new(strings.Builder)
	if err := run(out, dir); err != nil {
		t.Fatal(err)
	}
	want := "0 orders and retries handled, 0 invoices\n505 orders and retries handled, 500 invoices\n1010 orders and retries handled, 1000 invoices\n"
	if out.String() != want {
		t.Errorf("got:\n%swant:\n%s", out, want)
	}
	s, err := mq.Open(dir, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	billed := map[string]int{}
	for invoice, err := range s.Read(invoices, 0) {
		if err != nil {
			t.Fatal(err)
		}
		billed[string(invoice.Body)]++
	}
	for i := range orderCount {
		if n := billed[fmt.Sprint("invoice for order ", i)]; n != 1 {
			t.Errorf("order %d has %d invoices", i, n)
		}
	}
}

func TestTheWorkerWaitsAfterALostLastOrder(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	s, err := mq.Open(dir, nil)
	must(err)
	must(errors.Join(s.Publish([]mq.Message{{Queue: orders}}), s.Close()))
	index, err := cq.Open(dir, nil)
	must(err)
	bodies, err := index.Family("mq.bodies")
	must(err)
	var loss lsm.Batch
	loss.DeleteRange(bodies, nil, []byte{0xff})
	must(errors.Join(index.AppendWith(nil, &loss), index.Close()))
	s, err = mq.Open(dir, nil)
	must(err)
	defer s.Close()
	if lost, err := s.Mend(context.Background()); lost != 1 || err != nil {
		t.Fatalf("Mend found %d lost messages and %v", lost, err)
	}

	ctx, cancel := context.WithTimeout(context.Background(), 50*time.Millisecond)
	defer cancel()
	if err := bill(ctx, s, 1); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("the worker ended with %v", err)
	}
}
