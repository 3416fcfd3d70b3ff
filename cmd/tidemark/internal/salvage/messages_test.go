package salvage_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/tidemark/tidemark/cmd/tidemark/internal/salvage"
	"github.com/tidemark/tidemark/mq"
)

func body(queue int32, offset int64) []byte {
	sum := sha256.Sum256(fmt.Append(nil, queue, offset))
	return sum[:]
}

func TestASalvagedMessageStoreHasNoWrongMessageAndGoesOn(t *testing.T) {
	const queues, perQueue = 3, 1500
	dir := t.TempDir()
	store, err := mq.Open(dir, nil)
	must(t, err)
	for offset := range int64(perQueue) {
		for id := range int32(queues) {
			q := mq.Queue{Topic: "t", ID: id}
			must(t, store.Publish([]mq.Message{{Queue: q, Tag: fmt.Sprint(offset), Body: body(id, offset)}}, mq.Position{Group: "g", Queue: q, Next: offset + 1}))
		}
		if offset == perQueue-20 {
			must(t, store.Publish([]mq.Message{{Queue: mq.Queue{Topic: "t"}, DeliverAt: time.Now().Add(time.Hour)}}))
			must(t, store.Flush())
		}
	}
	must(t, store.Close())

	eachDamage(t, dir, func(t *testing.T, dir string, report *salvage.Report) {
		store, err := mq.Open(dir, nil)
		must(t, err)
		defer store.Close()
		var offsets, read int64
		for id := range int32(queues) {
			q := mq.Queue{Topic: "t", ID: id}
			first, next, err := store.Bounds(q)
			must(t, errors.Join(err, store.Publish([]mq.Message{{Queue: q, Body: body(id, next)}})))
			offsets += next + 1 - first
			for m, err := range store.Read(q, first) {
				if err != nil || !bytes.Equal(m.Body, body(id, m.Offset)) {
					t.Fatalf("got %+v and %v", m, err)
				}
				read++
			}
		}
		if read != offsets-report.LostMessages || report.Complete() && read != queues*(perQueue+1) {
			t.Errorf("read %d messages at %d offsets, and the report is %+v", read, offsets, report)
		}
		must(t, store.Verify(context.Background()))
	})
}
