package tidemarkprom

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/mq"
	"github.com/tidemark/tidemark/vfs"
)

func TestDepthAndLagHaveABoundedNumberOfSeries(t *testing.T) {
	store, err := mq.Open("db", &mq.Options{Engine: lsm.Options{FS: vfs.NewMem()}})
	must(t, err)
	for i := range 3 * maxLabelled {
		q := mq.Queue{Topic: fmt.Sprint("device ", i)}
		must(t, store.Publish([]mq.Message{{Queue: q}}, mq.Position{Group: q.Topic, Queue: q}))
	}
	first, second := mq.Queue{Topic: "\xff"}, mq.Queue{Topic: "\xff", ID: 1}
	forged := mq.Position{Group: "a\"} 1\nforged 1", Queue: first, Next: 3}
	must(t, store.Publish(slices.Repeat([]mq.Message{{Queue: first}, {Queue: second}}, 5), forged))

	page := scrapeOne(t, store)
	wantLines(t, page, "tidemark_mq_read_failed 0\n", "tidemark_mq_topics 301\n", "tidemark_mq_groups 301\n",
		"tidemark_mq_depth_messages 310\n", "tidemark_mq_lag_messages 307\n", `tidemark_mq_topic_depth_messages{topic="\"\\xff\""} 10`,
		`tidemark_mq_group_lag_messages{group="a\"} 1\nforged 1",topic="\"\\xff\""} 7`)
	for _, name := range []string{"topic_depth_messages", "group_lag_messages"} {
		if got := strings.Count(page, "\ntidemark_mq_"+name+"{"); got != maxLabelled {
			t.Errorf("%d series of %s, want %d", got, name, maxLabelled)
		}
	}
	if problems, err := testutil.CollectAndLint(NewCollector(store)); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v, %v", problems, err)
	}
	must(t, store.Close())
	wantLines(t, scrapeOne(t, store), "tidemark_mq_read_failed 1\n")
}
