package main

import (
	"fmt"
	"strings"
	"testing"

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
