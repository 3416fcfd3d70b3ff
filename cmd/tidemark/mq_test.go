package main

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/mq"
)

func TestPublishTailAndLag(t *testing.T) {
	skipInShort(t)
	t.Parallel()
	db := newPath(t, "messages.db")
	publish := func(lines string, flags ...string) *process {
		return call(t, append([]string{"mq", "publish", db, "orders"}, flags...)...).withStdin(strings.NewReader(lines))
	}
	tail := func(flags ...string) *process {
		return call(t, append([]string{"mq", "tail", db, "orders"}, flags...)...)
	}
	call(t, "mq", "publish", db, "orders", "typo.txt").exits(exitFailure, "does not exist")
	call(t, "mq", "publish", db, "").exits(exitFailure, "the topic has 0 bytes")
	wantAbsent(t, db)
	wantText(t, publish("a\r\n\n\"b\\\"\"\nc\x1b\xff").succeeds(), "Published 4 messages")
	publish("d\n", "--tag", "paid").succeeds()
	publish("later\n", "--delay", "1d").succeeds()
	publish("other\n", "--queue", "3").succeeds()
	publish("long\n", "--tag", strings.Repeat("t", 2000)).exits(exitFailure, "too large")

	wantEqual(t, tail().succeeds(), "a\n\n\"b\\\"\"\nc\\x1b\\xff\nd\n")
	wantEqual(t, tail("--last", "1").succeeds()+tail("--tag", "paid").succeeds()+tail("--queue", "3").succeeds(), "d\nd\nother\n")
	wantText(t, tail("--json", "--offset", "3", "--limit", "1").succeeds(), `"offset":3`, `"body_base64":"Yxv/"`)
	tail("--offset", "6").exits(exitFailure, "next is 5")
	tail("--queue", "1").exits(exitFailure, "no queue 1", "mq queues")
	tail("--group", "billing").exits(exitFailure, `no group "billing"`)
	tail("--last", "1", "--offset", "1").exits(exitUsage, "not both")
	wantEqual(t, fmt.Sprint(jsonLines[boundsLine](t, call(t, "mq", "queues", "--json", db).succeeds())), "[{orders 0 0 5} {orders 3 0 1}]")

	store, err := mq.Open(db, nil)
	must(t, err)
	must(t, errors.Join(store.Commit(mq.Position{Group: "billing", Queue: mq.Queue{Topic: "orders"}, Next: 4}), store.Close()))
	wantEqual(t, tail("--group", "billing").succeeds(), "d\n")
	type lagLine struct {
		Group                string
		Queue, Position, Lag int
	}
	wantEqual(t, fmt.Sprint(jsonLines[lagLine](t, call(t, "mq", "lag", "--json", db).succeeds())), "[{billing 0 4 1} {billing 3 0 1}]")
	call(t, "mq", "lag", db, "biling").exits(exitFailure, "billing")
}
