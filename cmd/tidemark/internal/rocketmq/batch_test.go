package rocketmq_test

import (
	"errors"
	"maps"
	"testing"

	"github.com/tidemark/tidemark/cmd/tidemark/internal/rocketmq/logtest"
)

// Stored databases have this name, so it is not taken from the package.
const storedBatchTopics = "rocketmq batch topics"

func TestBatchTopicBytesAreFixed(t *testing.T) {
	log, ix := logtest.New(t, 4096), newIndex(t)
	log.Fill("t", 0, 0, 1)
	log.Append(logtest.Message{Topic: "Batches", Flags: logtest.InnerBatch})
	ix.mustIndex(log.Dir)
	family, err := ix.store.Family(storedBatchTopics)
	must(t, err)
	it, err := family.NewIter(nil, nil)
	must(t, err)
	got := map[string]string{}
	for ok := it.First(); ok; ok = it.Next() {
		got[string(it.Key())] = string(it.Value())
	}
	must(t, errors.Join(it.Err(), it.Close()))
	if want := map[string]string{"Batches": ""}; !maps.Equal(got, want) {
		t.Errorf("stored %q, want %q", got, want)
	}
}

func TestAStoredBatchTopicIsSkipped(t *testing.T) {
	log, ix := logtest.New(t, 4096), newIndex(t)
	records := log.Fill("t", 0, 0, 1)
	ix.mustIndex(log.Dir)
	family, err := ix.store.Family(storedBatchTopics)
	must(t, err)
	must(t, family.Set([]byte("Batches"), nil))
	ix.reopen()
	log.Fill("Batches", 0, 0, 2)
	later := log.Fill("t", 0, 1, 2)
	ix.mustIndex(log.Dir)
	ix.wantRecords(records, later)
	ix.wantWarnings(`"Batches" has inner batches`)
}
